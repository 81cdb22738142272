//! The inputs of one decision, arranged for looking up.
//!
//! From here on a cluster is known by its index in [`Context::clusters`]. A *target* is a cluster
//! in the binding's `spec.clusters`, and its *share* is the replicas that it has there.

use std::collections::BTreeSet;

use flotilla_api::{
    BindingSpec, Cluster, ClusterAffinity, Decision, Failback, Placement, ReplicaLimit,
    TargetCluster, conditions,
};
use jiff::Timestamp;

use crate::inputs::{CopyReport, Inputs};
use crate::room::Room;
use crate::spec::{self, Shape};

/// Clusters and their shares, in ascending order. An object without replicas has shares of 0.
pub(crate) type Shares = Vec<(usize, i32)>;

#[derive(Clone)]
pub(crate) struct Context<'a> {
    pub(crate) inputs: &'a Inputs,
    pub(crate) spec: &'a BindingSpec,
    pub(crate) placement: &'a Placement,
    /// The placement behind the current targets.
    pub(crate) applied: Option<Placement>,
    pub(crate) previous: Decision,
    pub(crate) shape: Shape,
    pub(crate) replicas: i32,
    /// In the order of their names.
    pub(crate) clusters: Vec<&'a Cluster>,
    /// The current targets in the order of their names, those whose Cluster is gone included.
    pub(crate) targets: Vec<(&'a str, i32)>,
    /// The current share of each cluster that is a target.
    pub(crate) shares: Vec<Option<i32>>,
    pub(crate) room: Room<'a>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(inputs: &'a Inputs, placement: &'a Placement) -> Self {
        let binding = &*inputs.binding;
        let previous = binding.decision();
        let mut clusters: Vec<&Cluster> = inputs.clusters.iter().map(|shared| &**shared).collect();
        clusters.sort_by_key(|cluster| cluster.name());
        let targets = current_targets(inputs, previous.is_some());
        Self {
            inputs,
            spec: &binding.spec,
            placement,
            applied: binding.applied_placement(),
            previous: previous.unwrap_or_default(),
            shape: Shape::of(&binding.spec),
            replicas: binding.spec.replicas.max(0),
            shares: align(&clusters, &targets),
            room: Room::new(&binding.spec, &inputs.reservations, clusters.len()),
            clusters,
            targets,
        }
    }

    /// The same inputs, once the workload has these targets.
    pub(crate) fn moved_to(&self, targets: &'a [TargetCluster]) -> Self {
        let targets: Vec<_> = targets.iter().map(|it| (&*it.name, it.replicas)).collect();
        Self {
            shares: align(&self.clusters, &targets),
            targets,
            ..self.clone()
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let found = self.clusters.binary_search_by_key(&name, |it| it.name());
        found.ok()
    }

    pub(crate) fn name(&self, cluster: usize) -> &'a str {
        self.clusters[cluster].name()
    }

    pub(crate) fn copy(&self, cluster: usize) -> Option<&'a CopyReport> {
        self.inputs.copies.get(self.name(cluster))
    }

    /// The present, in the whole seconds in which times are stored.
    pub(crate) fn this_second(&self) -> Timestamp {
        conditions::whole_seconds(self.inputs.now).0
    }

    /// Visits the clusters that an affinity matches. Names are looked up, since a policy may list
    /// every cluster of a large fleet, or have a rule for each.
    pub(crate) fn for_each_match(&self, affinity: &ClusterAffinity, visit: impl FnMut(usize)) {
        let selectors = ClusterAffinity {
            label_selector: affinity.label_selector.clone(),
            field_selector: affinity.field_selector.clone(),
            ..ClusterAffinity::default()
        };
        let find = |name: &String| self.find(name);
        let mut excluded: Vec<usize> = affinity.exclude.iter().filter_map(find).collect();
        excluded.sort_unstable();
        let matches = |cluster: &usize| {
            excluded.binary_search(cluster).is_err() && selectors.matches(self.clusters[*cluster])
        };
        match affinity.cluster_names.as_slice() {
            [] => (0..self.clusters.len()).filter(matches).for_each(visit),
            names => (names.iter().filter_map(find).filter(matches)).for_each(visit),
        }
    }

    /// The names in `clusterNames` that are no cluster's, which are likely to be typos.
    pub(crate) fn unknown_names(&self) -> BTreeSet<&'a str> {
        let placement = self.placement;
        let terms = placement.cluster_affinities.iter().map(|it| &it.affinity);
        let weights = (placement.static_weights().iter()).map(|it| &it.target_cluster);
        let all = placement.cluster_affinity.iter().chain(terms);
        (all.chain(weights))
            .flat_map(|affinity| affinity.cluster_names.iter().map(String::as_str))
            .filter(|name| self.find(name).is_none())
            .collect()
    }

    /// The current targets that still have a Cluster, with their shares.
    pub(crate) fn current(&self) -> impl Iterator<Item = (usize, i32)> {
        let shares = self.shares.iter().enumerate();
        shares.filter_map(|(cluster, share)| Some((cluster, (*share)?)))
    }

    /// How many more replicas, or whole sets of components, fit in a cluster.
    pub(crate) fn free(&self, cluster: usize) -> i64 {
        self.room.free(cluster, self.clusters[cluster])
    }

    pub(crate) fn is_terminating(&self, cluster: usize) -> bool {
        self.clusters[cluster].metadata.deletion_timestamp.is_some()
    }

    /// The replica limits, where they count.
    pub(crate) fn limits(&self) -> &'a [ReplicaLimit] {
        if self.shape.is_divided() {
            &self.spec.extensions().replica_limits
        } else {
            &[]
        }
    }

    /// Whether the placement differs from the one behind the current targets.
    pub(crate) fn is_edited(&self) -> bool {
        self.applied.as_ref() != Some(self.placement)
    }

    /// Whether a WorkloadRebalancer has asked for a fresh placement, and has yet to get it.
    pub(crate) fn is_triggered(&self) -> bool {
        let trigger = &self.spec.reschedule_triggered_at;
        trigger.is_some() && *trigger != self.previous.rescheduled_for
    }

    pub(crate) fn has_new_strategy(&self) -> bool {
        (self.applied.as_ref()).is_some_and(|old| old.strategy() != self.placement.strategy())
    }

    pub(crate) fn may_fail_back(&self) -> bool {
        match self.spec.extensions().failback {
            Some(failback) => failback == Failback::Automatic,
            None => !self.inputs.template.mounts_claim && spec::handover(self.spec).is_none(),
        }
    }

    /// The term of `clusterAffinities` that the current targets come from.
    pub(crate) fn active_term(&self) -> Option<usize> {
        let mut terms = self.placement.cluster_affinities.iter();
        terms.position(|term| term.affinity_name == self.previous.affinity_name)
    }
}

/// A binding that was deleted and rebuilt starts from the Works that exist.
fn current_targets(inputs: &Inputs, is_decided: bool) -> Vec<(&str, i32)> {
    let listed = &inputs.binding.spec.clusters;
    if listed.is_empty() && !is_decided {
        let copies = inputs.copies.iter();
        return copies
            .filter_map(|(name, copy)| Some((name.as_str(), copy.inheritable?)))
            .collect();
    }
    let targets = listed.iter().map(|it| (&*it.name, it.replicas.max(0)));
    let mut targets: Vec<_> = targets.collect();
    targets.sort_by_key(|(name, _)| *name);
    targets.dedup_by_key(|(name, _)| *name);
    targets
}

/// The share of each cluster, from two lists that are both in the order of their names.
fn align(clusters: &[&Cluster], targets: &[(&str, i32)]) -> Vec<Option<i32>> {
    let mut targets = targets.iter().peekable();
    let share = |cluster: &&Cluster| {
        while targets.next_if(|it| it.0 < cluster.name()).is_some() {}
        Some(targets.next_if(|it| it.0 == cluster.name())?.1)
    };
    clusters.iter().map(share).collect()
}
