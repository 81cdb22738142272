//! What is known of a member: its health, APIs and capacity.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, ResourceList, Time};

/// What was last seen of the member.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The version of its API server.
    pub kubernetes_version: String,
    /// The APIs that it serves.
    pub api_enablements: Vec<ApiEnablement>,
    /// Ready, CompleteAPIEnablements, and whatever needs attention.
    pub conditions: Vec<Condition>,
    pub node_summary: Option<NodeSummary>,
    pub resource_summary: Option<ResourceSummary>,
    /// Actions that an outside tool asks for.
    pub remedy_actions: Vec<String>,
    pub flotilla: Option<ClusterRecord>,
}

/// The kinds of one group and version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiEnablement {
    pub group_version: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ApiResource>,
}

/// A kind that a member serves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiResource {
    /// Its plural.
    pub name: String,
    pub kind: String,
}

/// The member's nodes, counted.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    /// All nodes.
    pub total_num: i32,
    /// Those that are Ready.
    pub ready_num: i32,
}

/// The member's resources, summed.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSummary {
    /// What its nodes offer.
    pub allocatable: ResourceList,
    /// What pods that wait for a node request.
    pub allocating: ResourceList,
    /// What pods on nodes request.
    pub allocated: ResourceList,
    /// Nodes by grade of spec.resourceModels.
    pub allocatable_modelings: Vec<AllocatableModeling>,
}

/// The nodes of one grade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllocatableModeling {
    pub grade: u32,
    pub count: i64,
}

/// What Flotilla records of a member beyond Karmada's fields.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRecord {
    /// The hub's count of changes to this cluster's Works.
    pub epoch: Option<Epoch>,
    /// For a Pull cluster's agent: the count that the hub has kept outside this status.
    pub kept_epoch: Option<i64>,
    /// The count that the member last recorded. A higher one means that the hub was restored.
    pub member_epoch: Option<i64>,
    /// Recent removals that the brake counts.
    pub removals: Vec<RecentRemovals>,
    /// How many of this hub's copies in the member have no Work.
    pub strays: i32,
    /// Free room on the Ready, schedulable nodes.
    pub free_room: Vec<NodeRoom>,
    /// When freeRoom was measured.
    pub free_room_at: Option<Time>,
}

/// One state of a cluster's Works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    /// Rises when the Works change.
    #[serde(default)]
    pub number: i64,
    /// A digest of the Works at that number.
    #[serde(default)]
    pub works: String,
}

/// Copies removed at about one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecentRemovals {
    pub at: Time,
    /// Those removed for indirect reasons.
    #[serde(default)]
    pub count: i32,
    /// Those that held data, and were deleted with their templates.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub with_data: i32,
}

/// Nodes that are alike to the scheduler.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRoom {
    /// How many there are.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub count: i32,
    /// What each has free.
    pub free: ResourceList,
    /// Labels that each has.
    pub labels: BTreeMap<String, String>,
    /// Taints that each has.
    pub taints: Vec<Taint>,
}
