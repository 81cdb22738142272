//! What is known of a member: its health, APIs and capacity.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, ResourceList, Time};

/// What was last seen of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The version of its API server.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    /// The APIs that it serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_enablements: Vec<ApiEnablement>,
    /// Ready, CompleteAPIEnablements, and whatever needs attention.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_summary: Option<NodeSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_summary: Option<ResourceSummary>,
    /// Actions that an outside tool asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedy_actions: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    /// All nodes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub total_num: i32,
    /// Those that are Ready.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ready_num: i32,
}

/// The member's resources, summed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSummary {
    /// What its nodes offer.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub allocatable: ResourceList,
    /// What pods that wait for a node request.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub allocating: ResourceList,
    /// What pods on nodes request.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub allocated: ResourceList,
    /// Nodes by grade of spec.resourceModels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRecord {
    /// The hub's count of changes to this cluster's Works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
    /// For a Pull cluster's agent: the count that the hub has kept outside this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_epoch: Option<i64>,
    /// The count that the member last recorded. A higher one means that the hub was restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member_epoch: Option<i64>,
    /// Recent removals that the brake counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<RecentRemovals>,
    /// How many of this hub's copies in the member have no Work.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub strays: i32,
    /// Free room on the Ready, schedulable nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub free_room: Vec<NodeRoom>,
    /// When freeRoom was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRoom {
    /// How many there are.
    #[serde(default)]
    pub count: i32,
    /// What each has free.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub free: ResourceList,
    /// Labels that each has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints that each has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}
