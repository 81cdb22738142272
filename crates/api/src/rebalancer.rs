//! WorkloadRebalancer: a request to schedule some workloads afresh.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ObjectId, Time};

/// The workloads to schedule afresh.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "apps.karmada.io",
    version = "v1alpha1",
    kind = "WorkloadRebalancer",
    status = "RebalancerStatus",
    doc = "Schedules workloads afresh, disregarding where they run now.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerSpec {
    /// Their templates.
    pub workloads: Vec<WorkloadRef>,
    /// Delete this object so long after it has finished; never if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<i32>,
}

/// Names a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped template.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl WorkloadRef {
    pub fn id(&self) -> ObjectId {
        ObjectId::versioned(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

/// How far the request has come.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerStatus {
    /// One result for each workload.
    pub observed_workloads: Vec<ObservedWorkload>,
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// When the last workload got its result.
    pub finish_time: Option<Time>,
}

/// The result for one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedWorkload {
    pub workload: WorkloadRef,
    /// Absent while it is being tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<RebalanceResult>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<RebalanceFailure>,
}

/// Whether it was scheduled afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RebalanceResult {
    Successful,
    Failed,
}

/// Why it was not scheduled afresh. For NotScheduled, see the conditions of its binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RebalanceFailure {
    ReferencedBindingNotFound,
    NotScheduled,
}
