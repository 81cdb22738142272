//! Tells what applying or deleting manifests would do to a fleet, and does no I/O.
//!
//! The real planners run on a copy of the hub until they rest, once without the edits and once
//! with them. Where the two outcomes differ, the edits are the cause. `plan.rs` has those steps.

mod compare;
mod copies;
mod edit;
mod edits;
mod error;
mod hub;
mod input;
mod journal;
mod kinds;
mod members;
mod offline;
mod plan;
mod report;
mod request;
mod run;
mod schema;
mod snapshot;
mod stages;
#[cfg(test)]
mod tests;

pub use error::{Error, Problem};
pub use input::{MAX_BYTES, Manifest, Reader};
pub use offline::preview_offline;
pub use plan::preview;
pub use report::{Action, Change, HubChange, Preview, Replicas, Stage, Wait};
pub use request::{Namespace, Request, Verb};
pub use snapshot::Source;
