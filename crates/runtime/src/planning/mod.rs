//! What a planner is given, what it returns, and the loop between the two.

mod controller;
mod fixture;
mod hub;
mod plan;
mod policies;
mod round;
mod tenants;
mod unwind;
mod versions;
mod view;
mod write;

pub use controller::{Controller, Lane, Memo};
pub use fixture::Fixture;
pub use hub::{Hub, Template};
pub use plan::{Event, Plan, Unknown};
pub use round::{Answer, Outcome, Read, Rest, Round, Selection, Step};
pub use unwind::Unwind;
pub use view::{Live, Load, View};
pub use write::{Action, Attempt, Propagation, Write};
