//! When a workload leaves a failing cluster, and what becomes of the copy there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const DEFAULT_TOLERATION_SECONDS: i32 = 300;
const DEFAULT_GRACE_PERIOD_SECONDS: i32 = 600;

/// Moves a workload away from a failure.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    /// Leave a cluster in which the workload stays unhealthy.
    pub application: Option<ApplicationFailover>,
    /// Leave a cluster that stays not Ready.
    pub cluster: Option<ClusterFailover>,
}

/// Moves a workload that stays unhealthy. Needs propagateDeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationFailover {
    /// When the workload counts as failed.
    pub decision_conditions: DecisionConditions,
    /// When the failed copy is removed.
    #[serde(default)]
    pub purge_mode: PurgeMode,
    /// How long a graceful purge waits for the new copy; 600 if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<i32>,
    /// Status fields to hand to the new copy as labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_preservation: Option<StatePreservation>,
}

impl ApplicationFailover {
    pub fn toleration_seconds(&self) -> i32 {
        self.decision_conditions
            .toleration_seconds
            .unwrap_or(DEFAULT_TOLERATION_SECONDS)
    }

    /// The grace period in seconds, which only a graceful purge has.
    pub fn grace_period(&self) -> Option<i32> {
        (self.purge_mode.canonical() == PurgeMode::Gracefully).then(|| {
            self.grace_period_seconds
                .unwrap_or(DEFAULT_GRACE_PERIOD_SECONDS)
        })
    }
}

/// When a workload counts as failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionConditions {
    /// How long it may be unhealthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i32>,
}

/// Moves workloads out of a cluster that stays not Ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFailover {
    /// When the old copy is removed.
    #[serde(default)]
    pub purge_mode: PurgeMode,
    /// Status fields to hand to the new copy as labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_preservation: Option<StatePreservation>,
}

/// When an evicted copy is removed. Immediately and Graciously are old spellings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PurgeMode {
    #[default]
    Gracefully,
    Directly,
    Never,
    Immediately,
    Graciously,
}

impl PurgeMode {
    /// One of `Directly`, `Gracefully` and `Never`.
    pub fn canonical(self) -> Self {
        match self {
            Self::Immediately => Self::Directly,
            Self::Graciously => Self::Gracefully,
            current => current,
        }
    }
}

/// State that follows a workload to its next cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservation {
    /// One rule for each label.
    pub rules: Vec<StatePreservationRule>,
}

/// Copies one status field into a label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservationRule {
    /// The key of the label.
    pub alias_label_name: String,
    /// A JSONPath template into the old copy's status, such as {.jobID}.
    pub json_path: String,
}
