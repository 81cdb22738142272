//! What a decision comes to.

use flotilla_api::{Decision, EvictionTask, ResourceBinding, TargetCluster};
use jiff::Timestamp;

use crate::rejection::Rejection;

/// What the scheduler wants a binding to say, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// In the order of their names.
    pub clusters: Vec<TargetCluster>,
    pub tasks: Vec<EvictionTask>,
    pub decision: Decision,
    /// Whether `clusters` follow from the present placement, as opposed to being held.
    pub follows_placement: bool,
    /// Each cluster that gets nothing, or may not grow, in the order of their names.
    pub rejected: Vec<(String, Rejection)>,
    /// The clusters that this decision evicts, with the cause of each; empty if none.
    pub evicted: String,
    /// The clusters with data of an earlier template of its name, in which it does not start again.
    pub abandoned: Vec<String>,
    /// When a timer runs out.
    pub recheck: Option<Timestamp>,
    /// Whether the clusters' capacity and the reservations played a part.
    pub used_capacity: bool,
}

impl Outcome {
    /// The binding with this outcome written into it.
    pub fn applied_to(&self, binding: &ResourceBinding) -> ResourceBinding {
        let mut binding = binding.clone();
        binding.spec.clusters.clone_from(&self.clusters);
        binding.spec.graceful_eviction_tasks.clone_from(&self.tasks);
        binding.set_decision(Some(&self.decision));
        if self.follows_placement {
            binding.record_applied_placement();
        }
        binding
    }

    /// This outcome and the one that was decided on its result, as one.
    pub(crate) fn followed_by(self, next: Self) -> Self {
        let mut evicted = vec![self.evicted, next.evicted];
        evicted.retain(|it| !it.is_empty());
        Self {
            evicted: evicted.join("; "),
            follows_placement: self.follows_placement || next.follows_placement,
            used_capacity: self.used_capacity || next.used_capacity,
            abandoned: self.abandoned,
            ..next
        }
    }
}
