//! What the scheduler and the members report on a binding.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, RolloutStatus, Time};

/// How scheduling went, and how each copy is doing.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingStatus {
    /// The generation that the scheduler last saw.
    pub scheduler_observed_generation: i64,
    /// The term of clusterAffinities in use.
    pub scheduler_observing_affinity_name: String,
    /// When it was last scheduled.
    pub last_scheduled_time: Option<Time>,
    /// Scheduled, FullyApplied, and whatever it waits for.
    pub conditions: Vec<Condition>,
    /// One report for each cluster.
    pub aggregated_status: Vec<AggregatedStatus>,
    /// The sums of the counts that the copies report, such as readyReplicas.
    pub totals: BTreeMap<String, i64>,
    /// What is where, such as "cluster1=1 cluster2=1".
    pub summary: String,
    /// The progress of a staged rollout, under a policy that has one.
    pub rollout: Option<RolloutStatus>,
}

/// One cluster's report on its copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AggregatedStatus {
    pub cluster_name: String,
    /// The status of the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Value>,
    /// Whether the manifest was applied.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub applied: bool,
    /// Why it was not.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_message: String,
    #[serde(default)]
    pub health: Health,
}

/// Whether a copy is doing its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    #[default]
    Unknown,
    Healthy,
    Unhealthy,
}
