//! All that the rules of a rollout are told.

use flotilla_api::{Cluster, ObjectId, Rollout, RolloutRequests};
use jiff::Timestamp;

/// For a copy of which nothing more is known.
pub(crate) const NOT_HEALTHY: &str = "the copy is not healthy";

pub(crate) struct Facts<'a> {
    /// What the commands in messages name.
    pub(crate) subject: &'a ObjectId,
    pub(crate) policy: &'a Rollout,
    /// The policy has no `rollout` any more, and only a failure keeps the status.
    pub(crate) is_removed_from_policy: bool,
    /// The revision of the inputs as they are now. `None` if the hub could not store it.
    pub(crate) latest: Option<&'a str>,
    /// How that differs from the revision in the status.
    pub(crate) change: String,
    /// The latest revision still has what the one in the status failed with.
    pub(crate) repeats_a_failure: bool,
    /// The hub has the last good revision.
    pub(crate) can_go_back: bool,
    /// In some cluster it is the dependency of a workload, whose stages try it.
    pub(crate) follows_a_workload: bool,
    /// How many stages, from the first, name no cluster of the fleet.
    pub(crate) vacant_stages: usize,
    /// In the order of their names.
    pub(crate) clusters: &'a [ClusterFacts<'a>],
    /// Whether there is anything to protect. Until then, a change is part of the first placement.
    pub(crate) has_run: bool,
    pub(crate) requests: RolloutRequests,
    pub(crate) now: Timestamp,
    /// When this process began to lead.
    pub(crate) started: Timestamp,
}

/// A cluster that the rollout governs.
pub(crate) struct ClusterFacts<'a> {
    pub(crate) name: &'a str,
    /// An index into the policy's stages, or one past them.
    pub(crate) stage: usize,
    pub(crate) is_ready: bool,
    pub(crate) is_suspended: bool,
    /// Why it is not healthy at the revision that it is due.
    pub(crate) unhealthy: Option<String>,
    /// Why it has run no pod of that revision, if there are pods to run. It follows the name.
    pub(crate) no_pod: Option<&'static str>,
    /// Grows whenever its copy is changed.
    pub(crate) changes: i64,
}

/// The index of the first stage that matches a cluster, or one past the last.
pub(crate) fn stage_of(policy: &Rollout, cluster: &Cluster) -> usize {
    let mut affinities = policy.stages.iter().map(|it| it.target_cluster.as_ref());
    let first = affinities.position(|affinity| affinity.is_none_or(|it| it.matches(cluster)));
    first.unwrap_or(policy.stages.len())
}
