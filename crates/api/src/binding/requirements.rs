//! What the replicas of a workload need from a cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelector, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ResourceList;

/// What one replica needs.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRequirements {
    /// The nodes that it can run on.
    pub node_claim: Option<NodeClaim>,
    /// The resources that it requests.
    pub resource_request: ResourceList,
    /// The namespace that it runs in.
    pub namespace: String,
    /// The priority class of its pod.
    pub priority_class_name: String,
}

/// The nodes that a replica can run on.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaim {
    /// Its required node affinity.
    pub hard_node_affinity: Option<NodeSelector>,
    /// Labels that a node must have.
    pub node_selector: BTreeMap<String, String>,
    /// The node taints that it tolerates.
    pub tolerations: Vec<Toleration>,
}

/// One pod template of a workload that has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// Unique in the workload.
    pub name: String,
    /// The replicas of this component.
    pub replicas: i32,
    /// What one of them needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_requirements: Option<ReplicaRequirements>,
}
