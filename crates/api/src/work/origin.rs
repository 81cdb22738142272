//! What a Work remembers of where it came from, so that the delete gate needs no binding.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Dependency, Drift, ObjectId, OnRecreate, Uid};

/// Written by Flotilla on the Works that it builds. A Work without it was written by a person.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The template that this is a copy of.
    #[serde_with(skip_apply)]
    pub template: TemplateRef,
    /// UID of `kube-system` on the API server that held the template.
    #[serde_with(skip_apply)]
    pub api_server_uid: Uid,
    /// Why the cluster has this copy.
    #[serde_with(skip_apply)]
    pub role: Role,
    /// The policy that placed it.
    pub policy: Option<PolicyRef>,
    /// What becomes of the copy when its template is deleted and created again.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub on_recreate: OnRecreate,
    /// What is done about a change made in the member.
    pub drift: Drift,
    /// JSON pointers to the fields that are left to the member once the copy exists.
    pub ignore_fields: Vec<String>,
    /// The replicas in the manifest, for a workload.
    pub share: Option<Share>,
    /// Digest of the overrides and scripts that shaped the manifest.
    pub rules: String,
    /// Dependencies that must stay in this cluster, those of a revision still running included.
    pub needs: Vec<Dependency>,
    /// What else the manifest refers to. It is not sent along, but stays if it is there.
    pub refers_to: Vec<Dependency>,
    /// For a copy that may hold data: the most replicas that it may be shrunk from.
    pub may_shrink_from: Option<i32>,
    /// For such a copy: the share that scaling has brought it to, while it waits to shrink.
    pub scaled_to: Option<i32>,
    /// For such a copy: the share that its data stands for, where that is not its present one. It
    /// is the last before a scale to 0, or one whose hold a scale-up has ended.
    pub data_share: Option<Share>,
    /// The replicas to run as the share grows, which an autoscaler had set where they come from.
    pub carried_replicas: Option<i32>,
    /// State carried over from the cluster that this copy replaced.
    pub preserved_labels: BTreeMap<String, String>,
    /// Only try the manifest in a dry run: the copy that it replaces must go first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde_with(skip_apply)]
    pub standby: bool,
    /// The copy was taken over from a template that was deleted and created again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde_with(skip_apply)]
    pub adopted: bool,
    /// The manifest of a template that was created again, to be tried before this copy goes.
    pub successor: Option<serde_json::Value>,
    /// Set while the template keeps being deleted and created again.
    pub flaps: Option<Flaps>,
    /// Set while a staged rollout decides when the manifest changes.
    pub staged: Option<Staged>,
}

impl Origin {
    /// The replicas that the copy runs or, at 0, ran last.
    pub fn last_replicas(&self) -> i32 {
        let running = self.share.filter(|share| share.replicas > 0);
        running.or(self.data_share).map_or(0, |it| it.replicas)
    }

    /// All that must stay in the cluster for as long as the copy does.
    pub fn references(&self) -> impl Iterator<Item = &Dependency> {
        self.needs.iter().chain(&self.refers_to)
    }
}

/// A copy's place in a staged rollout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Staged {
    /// The digest of the inputs that the manifest was rendered from.
    pub revision: String,
    /// The rollout is that of a workload which depends on the copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
}

/// One revision of one incarnation of a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRef {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
    pub revision: Revision,
    /// UID of the CustomResourceDefinition of its kind, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition_uid: Option<Uid>,
}

impl TemplateRef {
    /// Whether a CustomResourceDefinition defines its kind.
    pub fn is_custom(&self) -> bool {
        self.definition_uid.is_some()
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::versioned(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

/// The state of a template at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Digest of what its author wrote: no status, server-set metadata or claim markers.
    pub content: String,
    /// Its `metadata.generation`; 0 for a kind that has none.
    #[serde(default)]
    pub generation: i64,
}

/// Why a cluster has a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    #[default]
    Placed,
    Required,
    Namespace,
}

/// Names a PropagationPolicy or, without a namespace, a ClusterPropagationPolicy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct PolicyRef {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

/// One cluster's part of a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub replicas: i32,
    /// The template's replicas when this share was set.
    pub of: i32,
}

impl Share {
    /// What is left of it if the total falls to `total` and every share gives its part, rounded up.
    pub fn less_its_part_of_a_fall(self, total: i32) -> Self {
        let [replicas, before, now] =
            [self.replicas, self.of, total].map(|count| u64::try_from(count).unwrap_or_default());
        if now >= before {
            return self;
        }
        Self {
            replicas: i32::try_from((replicas * now).div_ceil(before)).unwrap_or(self.replicas),
            of: total,
        }
    }

    /// The replicas that are left of it if it bears that fall alone.
    pub fn less_the_whole_fall(self, total: i32) -> i32 {
        let fall = self.of.saturating_sub(total).max(0);
        self.replicas.saturating_sub(fall).max(0)
    }
}

/// Deletions of one template name, each within five minutes of the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Flaps {
    pub count: i32,
    pub last_at: Time,
    /// The field manager that created the template last.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manager: String,
}
