//! ResourceBinding and ClusterResourceBinding: one template, its clusters and their reports.

mod requirements;
mod rollout;
mod status;

use std::collections::{BTreeMap, BTreeSet};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use requirements::*;
pub use rollout::*;
pub use status::*;

use crate::policy::scheduler_or_default;
use crate::{
    Cluster, ConflictResolution, Extensions, Failover, ObjectId, Placement, PurgeMode, Reason,
    Strategy, Suspension, Time, Uid, conditions,
};

/// A template, what its policy asks for, and the clusters chosen.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "work.karmada.io",
    version = "v1alpha2",
    kind = "ResourceBinding",
    namespaced,
    shortname = "rb",
    category = "karmada-io",
    status = "BindingStatus",
    doc = "Binds one template to the clusters that get a copy of it.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct BindingSpec {
    /// The template.
    #[serde_with(skip_apply)]
    pub resource: ResourceRef,
    /// Whether the objects that the template refers to follow it.
    pub propagate_deps: bool,
    /// The template's replicas.
    pub replicas: i32,
    /// What one replica needs.
    pub replica_requirements: Option<ReplicaRequirements>,
    /// The parts of a workload that has several pod templates.
    pub components: Vec<Component>,
    /// The clusters chosen, and their shares.
    pub clusters: Vec<TargetCluster>,
    /// The policy's placement. Absent when only other bindings need the template.
    pub placement: Option<Placement>,
    /// Clusters that the workload is leaving.
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    /// The bindings that depend on this template.
    pub required_by: Vec<RequiredBy>,
    /// The scheduler that places it.
    pub scheduler_name: String,
    /// The policy's failover settings.
    pub failover: Option<Failover>,
    /// What to do when a member already has an object of the same name.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub conflict_resolution: ConflictResolution,
    /// Each new value has the binding scheduled afresh, once, whatever time it names.
    pub reschedule_triggered_at: Option<Time>,
    /// Stops scheduling, or writes to members.
    pub suspension: Option<Suspension>,
    /// Leave copies running where they would be deleted.
    #[serde(default)]
    #[serde_with(skip_apply)]
    pub preserve_resources_on_deletion: bool,
    /// The value of the policy's priority class.
    pub schedule_priority: Option<BindingPriority>,
    /// The groups that the template's labels put it in.
    pub workload_affinity_groups: Option<WorkloadAffinityGroups>,
    /// The policy's settings that Karmada does not have.
    pub flotilla: Option<Extensions>,
}

impl ResourceBinding {
    /// How a `kubectl` command names it.
    pub fn as_arguments(&self) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        match &self.metadata.namespace {
            Some(namespace) => format!("rb {name} -n {namespace}"),
            None => format!("crb {name}"),
        }
    }

    pub fn conditions(&self) -> &[crate::Condition] {
        self.status.as_ref().map_or(&[], |it| &it.conditions)
    }

    /// What its clusters report of their copies.
    pub fn reports(&self) -> &[AggregatedStatus] {
        self.status.as_ref().map_or(&[], |it| &it.aggregated_status)
    }

    /// Whether every cluster that is to have a copy reports it applied and healthy.
    pub fn is_healthy_everywhere(&self) -> bool {
        let is_healthy_in = |cluster: &str| {
            let mut reports = self.reports().iter();
            reports.any(|it| it.cluster_name == cluster && it.health == Health::Healthy)
        };
        conditions::is_true(self.conditions(), conditions::FULLY_APPLIED)
            && self.spec.targets().into_iter().all(is_healthy_in)
    }

    /// Whether a copy is serving although it is not up to date.
    pub fn serves_previous_version(&self, report: &AggregatedStatus) -> bool {
        let count = |field: &str| report.status.as_ref()?[field].as_i64();
        let wanted = ["desiredReplicas", "desiredNumberScheduled", "replicas"];
        let is_serving = match wanted.into_iter().find_map(count) {
            Some(_) => count("readyReplicas").or(count("numberReady")) > Some(0),
            // An object without pods serves by being there, as it is if a rollout keeps it back.
            None => {
                let wait = conditions::find(self.conditions(), conditions::UNDERWAY);
                !self.spec.has_replicas() && wait.is_some_and(|it| it.reason == Reason::Waiting)
            }
        };
        !report.applied && is_serving
    }
}

impl BindingSpec {
    /// The clusters that are to have a copy: by its placement, or for a workload that needs it.
    pub fn targets(&self) -> BTreeSet<&str> {
        let required = self.required_by.iter().flat_map(|it| &it.clusters);
        let all = self.clusters.iter().chain(required);
        all.map(|target| target.name.as_str()).collect()
    }

    pub fn extensions(&self) -> &Extensions {
        self.flotilla.as_ref().unwrap_or(Extensions::unset())
    }

    pub fn scheduler(&self) -> &str {
        scheduler_or_default(&self.scheduler_name)
    }

    /// Whether it has one count of replicas, which may be 0. A workload with components has none.
    pub fn has_replicas(&self) -> bool {
        (self.replica_requirements.is_some() || self.replicas > 0) && self.components.is_empty()
    }

    /// Whether the placement's affinities and static weights match a cluster.
    pub fn allows(&self, cluster: &Cluster) -> bool {
        let Some(placement) = &self.placement else {
            return true;
        };
        let (terms, weights) = (&placement.cluster_affinities, placement.static_weights());
        let needs_weight =
            self.has_replicas() && placement.strategy() == Strategy::Static && !weights.is_empty();
        (placement.cluster_affinity.iter()).all(|it| it.matches(cluster))
            && (terms.is_empty() || terms.iter().any(|term| term.matches(cluster)))
            && (!needs_weight || weights.iter().any(|it| it.target_cluster.matches(cluster)))
    }
}

/// Names a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped template.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Uid::is_empty")]
    pub uid: Uid,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
}

impl ResourceRef {
    /// The template that a ControllerRevision with this metadata is kept for.
    pub fn kept_for(meta: &kube::core::ObjectMeta) -> Option<Self> {
        let is_ours = meta.namespace.as_deref() == Some(crate::names::SYSTEM_NAMESPACE);
        crate::json_annotation::read(meta, crate::keys::KEPT_FOR).filter(|_| is_ours)
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::versioned(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

/// A cluster and its share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TargetCluster {
    pub name: String,
    /// The replicas that it runs.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replicas: i32,
}

/// A binding that depends on a template, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequiredBy {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// The clusters in which it needs the template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
}

/// A cluster that a workload is leaving.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionTask {
    /// The cluster.
    #[serde_with(skip_apply)]
    pub from_cluster: String,
    /// When the copy there is removed.
    pub purge_mode: Option<PurgeMode>,
    /// The share that it had.
    pub replicas: Option<i32>,
    /// Why, in one CamelCase word.
    #[serde_with(skip_apply)]
    pub reason: String,
    /// Why, for a person, in at most 1,024 characters.
    pub message: String,
    /// The controller that asked for the eviction.
    #[serde_with(skip_apply)]
    pub producer: String,
    /// How long to wait for the new copy.
    pub grace_period_seconds: Option<i32>,
    /// True keeps the copy until a person sets this to false.
    pub suppress_deletion: Option<bool>,
    /// Labels to hand to the new copy.
    pub preserved_label_state: BTreeMap<String, String>,
    /// When the eviction began.
    pub creation_timestamp: Option<Time>,
    /// The clusters that the workload was in then.
    pub clusters_before_failover: Vec<String>,
}

/// A resolved priority class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingPriority {
    /// Higher is scheduled first.
    #[serde(default)]
    pub priority: i32,
}

/// The groups of a workload, each as key=value.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityGroups {
    /// It joins the workloads of this group.
    pub affinity_group: String,
    /// It avoids the workloads of this group.
    pub anti_affinity_group: String,
}
