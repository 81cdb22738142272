//! A policy's objects without replicas, its *companions*, are wherever its workloads are.

use serde::{Deserialize, Serialize};

use crate::{BindingSpec, Cluster, Placement, ResourceBinding, keys};

/// What the scheduler remembers of a companion whose placement chooses among clusters.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Following {
    /// The clusters in which the policy's workloads were last seen.
    pub workloads_in: Vec<String>,
    /// Clusters that it stays in without them.
    pub kept: Vec<String>,
}

impl Placement {
    /// Whether it may use only some of the clusters that it allows, for an object without replicas.
    pub fn chooses(&self) -> bool {
        !self.cluster_affinities.is_empty() || !self.spread_constraints.is_empty()
    }
}

impl BindingSpec {
    pub fn is_workload(&self) -> bool {
        self.has_replicas() || !self.components.is_empty()
    }

    pub fn is_companion(&self) -> bool {
        self.placement.is_some() && !self.is_workload()
    }
}

impl ResourceBinding {
    /// Whether a cluster serves one of the versions in which the template can be sent.
    pub fn is_served_by(&self, cluster: &Cluster) -> bool {
        let resource = &self.spec.resource;
        let others = (self.metadata.annotations.as_ref()).and_then(|all| all.get(keys::VERSIONS));
        let others = others.into_iter().flat_map(|list| list.split(','));
        let mut versions = [resource.api_version.as_str()].into_iter().chain(others);
        versions.any(|version| cluster.serves(version, &resource.kind))
    }

    /// Whether it can go to, or stay in, a cluster in which a workload of its policy is. A cordon or
    /// a wait for failback does not keep it from that workload.
    pub fn may_follow_into(&self, cluster: &Cluster) -> bool {
        let spec = &self.spec;
        let is_there = spec.clusters.iter().any(|it| it.name == cluster.name());
        spec.is_companion()
            && spec.workload_affinity_groups.is_none()
            && cluster.metadata.deletion_timestamp.is_none()
            && spec.allows(cluster)
            && (is_there || (cluster.is_ready() && self.is_served_by(cluster)))
    }
}
