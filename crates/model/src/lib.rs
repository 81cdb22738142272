//! API servers in memory, and the driver that runs planners on them with a virtual clock.
//!
//! A [`Model`] is a hub and its members. It keeps resource versions, UIDs, generations, finalizers
//! and `managedFields` as a real server does, which `tests/contract.rs` checks. It fills in no
//! defaults, validates no object, and runs none of Kubernetes' controllers.
//!
//! | To | Use |
//! |---|---|
//! | See what a planner asks for | [`Model::plan`] |
//! | Have its writes for one key made | [`Model::settle`] |
//! | Run controllers until nothing is left to do | [`Process::run`] |
//! | Let time pass, so that timers fire | [`Process::run_for`] |
//! | Choose the order of events, lose requests, crash | [`Process::steps`] |

mod fields;
mod managers;
mod metadata;
mod one_key;
mod process;
mod schema;
mod servers;
mod stored;
mod watches;
mod writes;

pub use managers::Conflicts;
pub use metadata::{
    Cascade, FOREGROUND, ORPHAN, add_finalizer, finalizers, is_terminating, remove_finalizer,
};
pub use one_key::Settled;
pub use process::{Host, Process, Request, Restless, Step};
pub use schema::Position;
pub use servers::{Backup, Change, Event, Model, Response};
pub use stored::Stored;
