//! ResourceBinding and ClusterResourceBinding: one template, its clusters and their reports.

mod progress;
mod requirements;
mod rollout;
mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use progress::*;
pub use requirements::*;
pub use rollout::*;
pub use status::*;

use crate::policy::scheduler_or_default;
use crate::{
    Cluster, ConflictResolution, Extensions, Failback, Failover, ObjectId, Placement, PurgeMode,
    Strategy, Suspension, Time, Uid, group_of,
};

/// A template, what its policy asks for, and the clusters chosen.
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
    pub resource: ResourceRef,
    /// Whether the objects that the template refers to follow it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub propagate_deps: bool,
    /// The template's replicas.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replicas: i32,
    /// What one replica needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_requirements: Option<ReplicaRequirements>,
    /// The parts of a workload that has several pod templates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
    /// The clusters chosen, and their shares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
    /// The policy's placement. Absent when only other bindings need the template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// Clusters that the workload is leaving.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    /// The bindings that depend on this template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<RequiredBy>,
    /// The scheduler that places it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scheduler_name: String,
    /// The policy's failover settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// What to do when a member already has an object of the same name.
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    /// Each new value has the binding scheduled afresh, once, whatever time it names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reschedule_triggered_at: Option<Time>,
    /// Stops scheduling, or writes to members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// Leave copies running where they would be deleted.
    #[serde(default)]
    pub preserve_resources_on_deletion: bool,
    /// The value of the policy's priority class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule_priority: Option<BindingPriority>,
    /// The groups that the template's labels put it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload_affinity_groups: Option<WorkloadAffinityGroups>,
    /// The policy's settings that Karmada does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flotilla: Option<Extensions>,
}

impl ResourceBinding {
    pub fn conditions(&self) -> &[crate::Condition] {
        self.status.as_ref().map_or(&[], |it| &it.conditions)
    }
}

impl BindingSpec {
    pub fn extensions(&self) -> &Extensions {
        self.flotilla.as_ref().unwrap_or(Extensions::DEFAULT)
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

impl ResourceBinding {
    /// Whether its policy asks for the move that takes it from a cluster, though its data stays
    /// there: by `flotilla.move`, or by the `failover` or `failback` that set the move off.
    pub fn may_leave_data_in(&self, cluster: &Cluster) -> bool {
        let (spec, name) = (&self.spec, cluster.name());
        let failover = spec.failover.as_ref();
        let mut tasks = spec.graceful_eviction_tasks.iter();
        let task = tasks.find(|task| task.from_cluster == name);
        let is_asked_for = match task.map(|task| task.reason.as_str()) {
            Some(EvictionTask::APPLICATION_FAILURE) => {
                failover.is_some_and(|it| it.application.is_some())
            }
            reason
                if cluster.is_draining()
                    || reason.is_some_and(|it| it != EvictionTask::FAILBACK) =>
            {
                failover.is_some_and(|it| it.cluster.is_some())
            }
            _ => {
                spec.extensions().failback == Some(Failback::Automatic)
                    && (self.decision()).is_some_and(|it| it.unbraked.iter().any(|it| it == name))
            }
        };
        is_asked_for || spec.extensions().move_kind.is_some()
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
        ObjectId::new(
            group_of(&self.api_version),
            &self.kind,
            &self.namespace,
            &self.name,
        )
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionTask {
    /// The cluster.
    pub from_cluster: String,
    /// When the copy there is removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purge_mode: Option<PurgeMode>,
    /// The share that it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Why, in one CamelCase word.
    pub reason: String,
    /// Why, for a person, in at most 1,024 characters.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The controller that asked for the eviction.
    pub producer: String,
    /// How long to wait for the new copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_period_seconds: Option<i32>,
    /// True keeps the copy until a person sets this to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suppress_deletion: Option<bool>,
    /// Labels to hand to the new copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub preserved_label_state: BTreeMap<String, String>,
    /// When the eviction began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Time>,
    /// The clusters that the workload was in then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters_before_failover: Vec<String>,
}

impl EvictionTask {
    pub const APPLICATION_FAILURE: &str = "ApplicationFailure";
    pub const FAILBACK: &str = "Failback";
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityGroups {
    /// It joins the workloads of this group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub affinity_group: String,
    /// It avoids the workloads of this group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub anti_affinity_group: String,
}
