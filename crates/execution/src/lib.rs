//! Applies Works to members and reports their status.
//!
//! Execution has no choices. It deletes a copy only for a Work that carries the delete gate's
//! approval, or that a person wrote.

mod adoption;
mod autoscaler;
mod definition;
mod diagnosis;
mod disposal;
mod drift;
mod epoch;
mod erased;
mod inventory;
mod markers;
mod member;
mod namespace;
mod questions;
mod report;
mod spacing;
mod sync;
#[cfg(test)]
mod tests;
mod trial;
mod wait;
mod works;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use diagnosis::{Ailment, Ask, Depth, Diagnosis, diagnose};
pub use inventory::{Inventory, MemberReader};
pub use markers::{release, release_for_now};

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(works::Works),
        Arc::new(questions::Questions),
        Arc::new(epoch::Epochs::default()),
        Arc::new(epoch::Recorder),
    ]
}
