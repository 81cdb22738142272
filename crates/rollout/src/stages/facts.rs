//! All that the rules of a rollout are told.

use std::fmt;

use flotilla_api::{Cluster, ObjectId, Rollout, RolloutRequests};
use jiff::Timestamp;

/// A cause is repeated for each cluster, and a thousand of them must fit the binding.
const LONGEST_CAUSE: usize = 256;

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
    /// `None` if it is healthy at the revision that it is due.
    pub(crate) unhealthy: Option<Unhealthy>,
    /// `None` if it has run a pod of that revision, or there are no pods to run.
    pub(crate) no_pod: Option<NoPod>,
    /// Grows whenever its copy is changed.
    pub(crate) changes: i64,
}

/// The index of the first stage that matches a cluster, or one past the last.
pub(crate) fn stage_of(policy: &Rollout, cluster: &Cluster) -> usize {
    let mut affinities = policy.stages.iter().map(|it| it.target_cluster.as_ref());
    let first = affinities.position(|affinity| affinity.is_none_or(|it| it.matches(cluster)));
    first.unwrap_or(policy.stages.len())
}

/// Why a cluster is not healthy at the revision that it is due.
pub(crate) enum Unhealthy {
    NotYet,
    ClusterNotReady,
    Suspended,
    /// In the words of a dependency's, a Work's or the binding's status.
    Because(String),
}

impl fmt::Display for Unhealthy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotYet => "the copy is not healthy",
            Self::ClusterNotReady => "the cluster is not Ready",
            Self::Suspended => "writes to the cluster are suspended",
            Self::Because(cause) => &cause[..cause.floor_char_boundary(LONGEST_CAUSE)],
        })
    }
}

/// Why a cluster has run no pod of a revision.
#[derive(Clone, Copy)]
pub(crate) enum NoPod {
    NoReplicas,
    NoNode,
    NoneReplaced,
    Suspended,
    NoRun,
}

/// It follows the cluster's name.
impl fmt::Display for NoPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoReplicas => "has 0 replicas",
            Self::NoNode => "has no node for it",
            Self::NoneReplaced => "has an updateStrategy that has replaced none",
            Self::Suspended => "has it suspended",
            Self::NoRun => "has finished no run of it",
        })
    }
}
