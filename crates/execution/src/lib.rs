//! Applies Works to members and reports their status.
//!
//! Execution makes no choices. It deletes a copy only for a Work that carries the delete gate's
//! approval, or that a person wrote. Start at `works`, which leads to `sync`, `deletion` and `report`.

mod autoscaler;
mod data;
mod deletion;
mod diagnosis;
mod drift;
mod epoch;
mod lost_report;
mod markers;
mod member;
mod quota;
mod reach;
mod report;
mod successor;
mod sync;
#[cfg(test)]
mod tests;
mod wait;
mod works;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use data::{Inventory, MemberReader};
pub use diagnosis::{Ask, Depth, Diagnosis, diagnose};
pub use markers::{release, release_for_now};

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(works::Works),
        Arc::new(data::Questions),
        Arc::new(epoch::counter()),
        Arc::new(epoch::recorder()),
    ]
}
