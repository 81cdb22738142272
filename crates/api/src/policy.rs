//! PropagationPolicy and ClusterPropagationPolicy: which templates go where.

mod extensions;
mod failover;
mod placement;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use extensions::*;
pub use failover::*;
pub use placement::*;

use crate::{Condition, PolicyRef, ResourceSelector, names};

/// The templates to propagate, and where to.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "policy.karmada.io",
    version = "v1alpha1",
    kind = "PropagationPolicy",
    plural = "propagationpolicies",
    namespaced,
    shortname = "pp",
    category = "karmada-io",
    status = "PolicyStatus",
    doc = "Selects templates and says which clusters get a copy of them.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// A template is selected if any of these matches it.
    #[serde_with(skip_apply)]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Deprecated, and has no effect: use propagateDeps.
    pub association: bool,
    /// Also propagate the ConfigMaps, Secrets and other objects that a template refers to.
    pub propagate_deps: bool,
    /// Where the copies go. Empty means a full copy in every cluster.
    pub placement: Placement,
    /// The highest priority claims a template that several policies match.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub priority: i32,
    /// Whether this policy takes templates from one of lower priority.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub preemption: Preemption,
    /// Override policies that must exist before anything is propagated.
    pub dependent_overrides: Vec<String>,
    /// The scheduler that places the templates. Cannot be changed.
    pub scheduler_name: String,
    /// When and how a workload leaves a cluster that fails it.
    pub failover: Option<Failover>,
    /// What to do when a member already has an object of the same name.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub conflict_resolution: ConflictResolution,
    /// Lazy holds back an edit of this policy until the template next changes.
    pub activation_preference: Option<ActivationPreference>,
    /// Stops writes to some or all members.
    pub suspension: Option<Suspension>,
    /// Leave copies running where they would be deleted.
    pub preserve_resources_on_deletion: bool,
    /// The order in which waiting workloads are scheduled.
    pub schedule_priority: Option<SchedulePriority>,
    /// Settings that Karmada does not have.
    pub flotilla: Option<Extensions>,
}

impl PropagationSpec {
    /// A ServiceImport is useless without what it refers to, so selecting one implies this.
    pub fn propagates_dependencies(&self) -> bool {
        let imports_service = |selector: &ResourceSelector| {
            selector.group() == "multicluster.x-k8s.io" && selector.kind == "ServiceImport"
        };
        self.propagate_deps || self.resource_selectors.iter().any(imports_service)
    }

    pub fn is_lazy(&self) -> bool {
        self.activation_preference == Some(ActivationPreference::Lazy)
    }

    pub fn scheduler(&self) -> &str {
        scheduler_or_default(&self.scheduler_name)
    }
}

pub(crate) fn scheduler_or_default(name: &str) -> &str {
    if name.is_empty() {
        names::DEFAULT_SCHEDULER
    } else {
        name
    }
}

impl PropagationPolicy {
    pub fn policy_ref(&self) -> PolicyRef {
        PolicyRef {
            namespace: self.metadata.namespace.clone().unwrap_or_default(),
            name: self.metadata.name.clone().unwrap_or_default(),
        }
    }

    /// The greater one has the first claim. Any PropagationPolicy stands above any
    /// ClusterPropagationPolicy.
    pub fn scope_and_priority(&self) -> (bool, i32) {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        (!namespace.is_empty(), self.spec.priority)
    }
}

/// What the policy selects at present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// Ready is False, with the reason, when the policy cannot do its job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    /// Templates that its selectors match.
    #[serde(default)]
    pub matched: i32,
    /// Templates that it propagates.
    #[serde(default)]
    pub claimed: i32,
    /// Templates that it matches and another policy has claimed.
    #[serde(default)]
    pub lost: i32,
    /// Claimed templates that are healthy in all of their clusters.
    #[serde(default)]
    pub healthy: i32,
}

/// Whether the object can be acted on as written.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadyStatus {
    /// Ready is False, with the reason, when it cannot.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: i64,
}

/// Whether a policy takes templates that another has claimed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Preemption {
    #[default]
    Never,
    Always,
}

/// What happens to an object in a member that the hub does not own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    #[default]
    Abort,
    Overwrite,
}

/// When an edit of a policy takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    Lazy,
}

/// Stops writes to members, deletions included.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Suspend every cluster.
    pub dispatching: bool,
    /// Suspend only some clusters.
    pub dispatching_on_clusters: Option<SuspendedClusters>,
    /// Keep the scheduler away from this binding. Set by outside tools.
    pub scheduling: bool,
}

impl Suspension {
    /// Whether dispatching to this cluster is suspended.
    pub fn covers(&self, cluster: &str) -> bool {
        let mut named = self
            .dispatching_on_clusters
            .iter()
            .flat_map(|on| &on.cluster_names);
        self.dispatching || named.any(|name| name == cluster)
    }
}

/// The clusters to which nothing is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendedClusters {
    /// Their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_names: Vec<String>,
}

/// Names the priority class of a policy's workloads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePriority {
    /// The kind of priority class.
    pub priority_class_source: PriorityClassSource,
    /// The name of a PriorityClass on the hub.
    pub priority_class_name: String,
}

/// A kind of priority class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassSource {
    #[default]
    KubePriorityClass,
}
