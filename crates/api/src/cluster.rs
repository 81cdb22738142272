//! Cluster: a member of the fleet, and how to reach it.

mod kept;
mod status;

use std::collections::BTreeMap;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use kept::KeptRecord;
pub use status::*;

use crate::{Condition, Quantity, Reason, SelectorError, Taint, conditions, keys, selector};

/// How to reach a member, and where it is.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "cluster.karmada.io",
    version = "v1alpha1",
    kind = "Cluster",
    status = "ClusterStatus",
    doc = "A member cluster.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The UID of the member's kube-system namespace.
    pub id: String,
    /// Push: the hub writes to the member. Pull: an agent in the member does.
    #[serde_with(skip_apply)]
    pub sync_mode: SyncMode,
    /// The URL of the member's API server.
    pub api_endpoint: String,
    /// The Secret with the keys token and caBundle.
    pub secret_ref: Option<SecretRef>,
    /// The Secret with a token that may impersonate users.
    pub impersonator_secret_ref: Option<SecretRef>,
    /// Do not verify the member's certificate.
    #[serde(rename = "insecureSkipTLSVerification")]
    pub insecure_skip_tls_verification: bool,
    /// The http, https or socks5 proxy to connect through.
    #[serde(rename = "proxyURL")]
    pub proxy_url: String,
    /// Headers to send to the proxy.
    pub proxy_header: BTreeMap<String, String>,
    /// The cloud provider.
    pub provider: String,
    /// The region.
    pub region: String,
    /// Deprecated: use zones.
    pub zone: String,
    /// The zones that the cluster spans.
    pub zones: Vec<String>,
    /// Keep away the workloads that do not tolerate them.
    pub taints: Vec<Taint>,
    /// Grades of node, by free resources.
    pub resource_models: Vec<ResourceModel>,
}

impl Cluster {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }

    pub fn record(&self) -> Option<&ClusterRecord> {
        self.status.as_ref()?.flotilla.as_ref()
    }

    /// Such as `east is unreachable`, for a cluster that is not Ready.
    pub fn outage(&self) -> String {
        let ready = conditions::find(self.conditions(), conditions::READY);
        let state = match ready.map(Reason::of) {
            Some(Reason::ClusterNotReachable) => "is unreachable",
            Some(Reason::ClusterStatusUnknown) => "has stopped reporting",
            Some(Reason::ClusterStatusNeverUpdated) | None => "has never reported",
            Some(_) => "is not Ready",
        };
        format!("{} {state}", self.name())
    }

    pub fn is_ready(&self) -> bool {
        conditions::is_true(self.conditions(), conditions::READY)
    }

    pub fn is_draining(&self) -> bool {
        let mut taints = self.spec.taints.iter();
        taints
            .any(|it| it.key == keys::TAINT_DRAINING && it.effect == crate::TaintEffect::NoExecute)
    }

    /// `spec.zones`, or else the deprecated `spec.zone`.
    pub fn zones(&self) -> &[String] {
        if self.spec.zones.is_empty() && !self.spec.zone.is_empty() {
            std::slice::from_ref(&self.spec.zone)
        } else {
            &self.spec.zones
        }
    }

    /// Whether the member has reported this kind at this very version.
    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        self.status
            .iter()
            .flat_map(|status| &status.api_enablements)
            .filter(|api| api.group_version == api_version)
            .flat_map(|api| &api.resources)
            .any(|resource| resource.kind == kind)
    }

    /// Whether templates of a namespace with these labels may be placed here.
    pub fn admits_namespace(
        &self,
        namespace_labels: &BTreeMap<String, String>,
    ) -> Result<bool, SelectorError> {
        match self.annotations().get(keys::NAMESPACES) {
            Some(text) => selector::matches(&selector::parse(text)?, namespace_labels),
            None => Ok(true),
        }
    }
}

/// Who writes to a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    #[default]
    Push,
    Pull,
}

/// Names a Secret on the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    pub namespace: String,
    pub name: String,
}

/// One grade of node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceModel {
    /// Higher grades have more free resources.
    pub grade: u32,
    /// The free resources of a node of this grade.
    pub ranges: Vec<ResourceRange>,
}

/// A range of one resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRange {
    /// The resource, such as cpu.
    pub name: String,
    /// The lower bound, included.
    pub min: Quantity,
    /// The upper bound, excluded.
    pub max: Quantity,
}
