//! Runs pure planners against API servers: caches, queues and the planning loop.
//!
//! A [`Controller`] plans one key at a time from a [`View`] of the caches. Whatever it reads, it
//! is woken by, and the first read of a kind starts the watch on it. The [`Queue`] says which key
//! is next, and a [`Round`] plans it until it asks for nothing more. None of these does any I/O or
//! reads a clock, so the model runs them too. The [`Engine`] adds the servers and the time.
//!
//! It knows no kind of Karmada's. Controllers bring their own [`Index`]es, and [`Conventions`]
//! say what else sets a kind apart.

mod caches;
mod controller;
mod conventions;
mod election;
mod engine;
mod index;
mod lane;
mod memo;
mod metrics;
mod pacing;
mod per_object;
mod plan;
mod queue;
mod round;
mod sites;
mod store;
mod view;

// What planners meet of the client.
pub use flotilla_client::{
    Action, Answer, Attempt, Catalog, Cause, Change, Event, FIELD_MANAGER, Failure, Feed, Kind,
    Object, Propagation, Query, Read, Scope, Site, Target, Typed, Write,
};

pub use caches::{Caches, Demand, TaskId};
pub use controller::Controller;
pub use conventions::Conventions;
pub use election::Election;
pub use engine::Engine;
pub use index::{Index, Indexer, Keys};
pub use lane::Lane;
pub use memo::Memo;
pub use metrics::Metrics;
pub use pacing::{Load, News};
pub use per_object::PerObject;
pub use plan::{Outcome, Plan, Unknown};
pub use queue::{Queue, Turn};
pub use round::{Rest, Round, Step};
pub use sites::Sites;
pub use store::Store;
pub use view::{Live, View};
