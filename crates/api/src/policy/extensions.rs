//! The settings under `spec.flotilla`, which Karmada does not have.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ClusterAffinity;

const DEFAULT_FAILBACK_SECONDS: i32 = 300;
const DEFAULT_PROGRESS_DEADLINE_SECONDS: i32 = 600;

/// Settings that Karmada does not have.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extensions {
    /// When no cluster fits any more: Hold (the default) keeps what runs.
    pub on_no_fit: OnNoFit,
    /// When the template is deleted and created again: Replace (the default) or Adopt the copies.
    pub on_recreate: OnRecreate,
    /// The order of a move between clusters. The default depends on the kind.
    #[serde(rename = "move")]
    pub move_kind: Option<Move>,
    /// False limits preserveResourcesOnDeletion to deleting the template: a move removes the old copy.
    pub preserve_on_move: Option<bool>,
    /// Whether to return to a recovered cluster. Automatic if unset, but Never for a workload that mounts a claim, or whose failover purges Directly or preserves state.
    pub failback: Option<Failback>,
    /// How long a cluster must be Ready again before failback; 300 if unset.
    pub failback_after_seconds: Option<i32>,
    /// When a copy is changed in its member: Repair (the default) or Report.
    pub drift: Drift,
    /// JSON pointers to fields that the member may own.
    pub ignore_fields: Vec<String>,
    /// Bounds on the share of each cluster.
    pub replica_limits: Vec<ReplicaLimit>,
    /// Sends a change to the clusters in stages.
    pub rollout: Option<Rollout>,
}

impl Extensions {
    /// What a policy without the block gets.
    pub fn unset() -> &'static Self {
        static UNSET: LazyLock<Extensions> = LazyLock::new(Extensions::default);
        &UNSET
    }

    /// In seconds.
    pub fn failback_after(&self) -> i32 {
        self.failback_after_seconds
            .unwrap_or(DEFAULT_FAILBACK_SECONDS)
    }
}

/// Whether `ignoreFields` may hold a pointer: not to a copy's identity, or to the markers on it.
/// Admission has the same rule for policies, but none for bindings.
pub fn may_be_ignored(pointer: &str) -> bool {
    let is_marker = |key: &str| {
        key.split_once("~1").is_some_and(|(prefix, _)| {
            let prefix = format!(".{prefix}");
            prefix.ends_with(".karmada.io") || prefix.ends_with(".flotilla.dev")
        })
    };
    match pointer.split('/').collect::<Vec<_>>()[..] {
        ["", "metadata", "labels" | "annotations", key, ..] => !is_marker(key),
        ["", "apiVersion" | "kind" | "metadata", ..] => false,
        ["", _, ..] => true,
        _ => false,
    }
}

/// What becomes of running copies when no cluster fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnNoFit {
    #[default]
    Hold,
    Remove,
}

/// What becomes of copies whose template is deleted and created again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnRecreate {
    #[default]
    Replace,
    Adopt,
}

/// The order in which the old copy goes and the new one comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Move {
    #[default]
    MakeBeforeBreak,
    BreakBeforeMake,
    Immediate,
}

/// Whether a workload returns to a cluster that has recovered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Failback {
    #[default]
    Automatic,
    Never,
}

/// What is done about a change made in a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Drift {
    #[default]
    Repair,
    Report,
}

/// Bounds the share of each of some clusters.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaLimit {
    /// The clusters that the bounds apply to; all if unset.
    pub target_cluster: Option<ClusterAffinity>,
    /// The fewest replicas in each.
    pub min: Option<i32>,
    /// The most replicas in each.
    pub max: Option<i32>,
}

/// Sends a change to the clusters in stages.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// The stages in order. Clusters in none form a last one.
    pub stages: Vec<Stage>,
    /// How long a stage may take to become healthy after it last updated a cluster; 600 if unset.
    pub progress_deadline_seconds: Option<i32>,
    /// When the deadline passes: Halt (the default) or Rollback.
    pub on_failure: OnFailure,
}

impl Rollout {
    /// In seconds.
    pub fn progress_deadline(&self) -> i32 {
        self.progress_deadline_seconds
            .unwrap_or(DEFAULT_PROGRESS_DEADLINE_SECONDS)
    }
}

/// Clusters that get a change together.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// Unique among the stages.
    #[serde_with(skip_apply)]
    pub name: String,
    /// The clusters of this stage; all that remain if unset.
    pub target_cluster: Option<ClusterAffinity>,
    /// The most clusters updating at once; unlimited if unset.
    pub max_concurrent: Option<i32>,
    /// How long its clusters must be healthy before the next stage.
    pub soak_seconds: i32,
    /// Automatic (the default), or Manual to wait for a person.
    pub approval: Approval,
}

/// What lets a stage begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    #[default]
    Automatic,
    Manual,
}

/// What follows a failed stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    Rollback,
}
