//! Cluster taints, their tolerations, and the ClusterTaintPolicy that sets them from conditions.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{ClusterAffinity, ReadyStatus, SetOperator, Time};

/// Keeps workloads that do not tolerate it away from a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule stops new placements; NoExecute also evicts.
    pub effect: TaintEffect,
    /// When it was added. Filled in for NoExecute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

/// What a taint does to workloads that do not tolerate it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
pub enum TaintEffect {
    #[default]
    NoSchedule,
    NoExecute,
    /// Any other text, which Karmada admits here. It matches nothing.
    #[serde(other)]
    Unknown,
}

/// Lets a workload use a cluster in spite of a taint.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The key of the taint. Empty matches every key.
    pub key: String,
    /// Equal (the default) compares the value; Exists accepts any.
    pub operator: TolerationOperator,
    /// The value of the taint.
    pub value: String,
    /// The effect of the taint. Empty matches every effect.
    #[serde(deserialize_with = "effect_or_any")]
    pub effect: Option<TaintEffect>,
    /// How long a running copy may stay; for ever if unset.
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    /// Kubernetes' rule, in which `toleration_seconds` plays no part.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator {
                TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Exists => true,
                TolerationOperator::Unknown => false,
            }
    }
}

fn effect_or_any<'de, D: Deserializer<'de>>(input: D) -> Result<Option<TaintEffect>, D::Error> {
    let text = Option::<String>::deserialize(input)?.filter(|text| !text.is_empty());
    text.map(|text| TaintEffect::deserialize(text.into_deserializer()))
        .transpose()
}

/// How a toleration compares a taint's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
pub enum TolerationOperator {
    #[default]
    #[serde(alias = "")]
    Equal,
    Exists,
    /// Any other text, which Karmada admits here. It matches nothing.
    #[serde(other)]
    Unknown,
}

/// The taints, and when they come and go.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "policy.karmada.io",
    version = "v1alpha1",
    kind = "ClusterTaintPolicy",
    plural = "clustertaintpolicies",
    status = "ReadyStatus",
    doc = "Adds and removes cluster taints as the clusters' conditions change.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTaintPolicySpec {
    /// The clusters to watch; all if unset.
    pub target_clusters: Option<ClusterAffinity>,
    /// The taints are added when all of these hold.
    pub add_on_conditions: Vec<MatchCondition>,
    /// The taints are removed when all of these hold.
    pub remove_on_conditions: Vec<MatchCondition>,
    /// The taints.
    #[serde_with(skip_apply)]
    pub taints: Vec<PolicyTaint>,
}

/// A requirement on one condition of a Cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MatchCondition {
    /// The type of the condition, such as Ready.
    pub condition_type: String,
    /// In or NotIn.
    pub operator: SetOperator,
    /// Some of True, False and Unknown.
    pub status_values: Vec<String>,
}

/// A taint that a policy manages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTaint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule stops new placements; NoExecute also evicts.
    pub effect: TaintEffect,
}
