//! Everything that a decision depends on, as plain values.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, Hold, ResourceBinding, TargetCluster};
use jiff::Timestamp;
use serde_json::Value;

use crate::reservation::{Reservations, Reserved};
use crate::spec;

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub binding: Arc<ResourceBinding>,
    /// Every Cluster on the hub, in any order.
    pub clusters: Vec<Arc<Cluster>>,
    /// The labels of the template's namespace, if they are known.
    pub namespace_labels: Option<BTreeMap<String, String>>,
    /// The other bindings in its workload affinity and anti-affinity groups.
    pub peers: Vec<Arc<ResourceBinding>>,
    /// For an object without replicas, the clusters with a workload of its policy, as far as they matter.
    pub workloads_in: Vec<String>,
    pub template: TemplateFacts,
    /// By cluster, one for each Work of the template.
    pub copies: BTreeMap<String, CopyReport>,
    /// For a workload that starts again, the shares that its data stands for, by name.
    pub former_shares: Vec<TargetCluster>,
    pub reservations: Reservations,
    pub now: Timestamp,
}

impl Inputs {
    /// The inputs of the next decision, once this one has changed the binding to `binding`.
    pub(crate) fn with_binding(&self, binding: ResourceBinding) -> Self {
        let mut next = self.clone();
        let (old, new) = (Reserved::of(&self.binding), Reserved::of(&binding));
        next.reservations =
            (next.reservations).with([(&old, -1), (&new, 1)], &self.clusters, self.now);
        (next.former_shares).retain(|_| spec::is_starting(&binding.spec));
        next.binding = Arc::new(binding);
        next
    }
}

/// What the binding does not say about its template.
#[derive(Clone, Debug, Default)]
pub struct TemplateFacts {
    /// A Job or Pod that has run to its end.
    pub is_finished: bool,
    pub mounts_claim: bool,
    /// A copy cannot rest at 0 replicas: it would run on.
    pub cannot_idle: bool,
    /// Its kind comes from a CustomResourceDefinition. Known only where that matters.
    pub is_custom: bool,
    /// A Job's `completions`.
    pub completions: Option<i32>,
    /// A digest of its content apart from the replica count, if that is known.
    pub revision: Option<String>,
}

/// What a Work says about the copy in its cluster.
#[derive(Clone, Debug, Default)]
pub struct CopyReport {
    pub phase: CopyPhase,
    /// Its share, if a policy placed it and a rebuilt binding is to take it over.
    pub inheritable: Option<i32>,
    /// It waits for its turn to start.
    pub is_standby: bool,
    /// What keeps it there, if it was to leave.
    pub hold: Option<Hold>,
    /// A Job's `completions` in this cluster.
    pub completions: Option<i32>,
    /// Its reflected status.
    pub status: Option<Value>,
}

/// How a copy is doing at the template's present revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CopyPhase {
    #[default]
    Unknown,
    Healthy,
    /// Not healthy yet, and within the deadline of its rollout.
    RollingOut,
    /// Unhealthy, or refused by its cluster.
    Failing,
    Finished,
}
