//! The inputs of one decision, arranged for looking up. Clusters are known by their index here.

use std::collections::BTreeMap;

use flotilla_api::{
    BindingSpec, Cluster, Decision, Failback, Placement, ReplicaLimit, Strategy, TargetCluster,
    keys,
};
use jiff::{SignedDuration, Timestamp};

use crate::room::Room;
use crate::{Inputs, tasks};

/// What is being placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Something without replicas, such as a ConfigMap.
    Object,
    /// A workload with several pod templates, which is never divided.
    Components,
    Replicas(Strategy),
}

impl Shape {
    pub(crate) fn of(spec: &BindingSpec) -> Self {
        if !spec.components.is_empty() {
            Self::Components
        } else if spec.has_replicas() {
            let strategy = spec.placement.as_ref().map(Placement::strategy);
            Self::Replicas(strategy.unwrap_or(Strategy::Duplicated))
        } else {
            Self::Object
        }
    }

    pub(crate) fn is_static(self) -> bool {
        self == Self::Replicas(Strategy::Static)
    }

    pub(crate) fn is_divided_by_room(self) -> bool {
        matches!(
            self,
            Self::Replicas(Strategy::Dynamic | Strategy::Aggregated)
        )
    }

    pub(crate) fn is_divided(self) -> bool {
        self.is_static() || self.is_divided_by_room()
    }
}

#[derive(Clone)]
pub(crate) struct Case<'a> {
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

impl<'a> Case<'a> {
    pub(crate) fn new(inputs: &'a Inputs, placement: &'a Placement) -> Self {
        let binding = &*inputs.binding;
        let previous = binding.decision();
        let mut clusters: Vec<&Cluster> = inputs.clusters.iter().map(|shared| &**shared).collect();
        clusters.sort_by_key(|cluster| cluster.name());
        let targets = current_targets(inputs, previous.is_some());
        let applied = (binding.metadata.annotations.as_ref())
            .and_then(|annotations| annotations.get(keys::APPLIED_PLACEMENT))
            .and_then(|json| serde_json::from_str(json).ok());
        Self {
            inputs,
            spec: &binding.spec,
            placement,
            applied,
            previous: previous.unwrap_or_default(),
            shape: Shape::of(&binding.spec),
            replicas: binding.spec.replicas.max(0),
            shares: align(&clusters, &targets),
            room: Room::new(&binding.spec, &inputs.reservations, clusters.len()),
            clusters,
            targets,
        }
    }

    /// The same case, once the workload has these targets.
    pub(crate) fn moved_to(&self, targets: &'a [TargetCluster]) -> Self {
        let targets: Vec<_> = targets
            .iter()
            .map(|it| (it.name.as_str(), it.replicas))
            .collect();
        Self {
            shares: align(&self.clusters, &targets),
            targets,
            ..self.clone()
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.clusters
            .binary_search_by_key(&name, |cluster| cluster.name())
            .ok()
    }

    pub(crate) fn name(&self, cluster: usize) -> &'a str {
        self.clusters[cluster].name()
    }

    /// The current targets that still have a Cluster, with their shares.
    pub(crate) fn current(&self) -> impl Iterator<Item = (usize, i32)> {
        let shares = self.shares.iter().enumerate();
        shares.filter_map(|(cluster, share)| Some((cluster, (*share)?)))
    }

    pub(crate) fn named(&self, shares: &[(usize, i32)]) -> Vec<TargetCluster> {
        let target = |&(cluster, replicas): &(usize, i32)| TargetCluster {
            name: self.name(cluster).to_owned(),
            replicas,
        };
        shares.iter().map(target).collect()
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

    pub(crate) fn is_edited(&self) -> bool {
        self.applied.as_ref() != Some(self.placement)
    }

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
            None => !self.inputs.template.mounts_claim && tasks::handover(self.spec).is_none(),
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
    let mut targets: Vec<_> = listed
        .iter()
        .map(|target| (target.name.as_str(), target.replicas.max(0)))
        .collect();
    targets.sort_by_key(|(name, _)| *name);
    targets.dedup_by_key(|(name, _)| *name);
    targets
}

/// The share of each cluster, from two lists that are both in the order of their names.
fn align(clusters: &[&Cluster], targets: &[(&str, i32)]) -> Vec<Option<i32>> {
    let mut targets = targets.iter().peekable();
    let share = |cluster: &&Cluster| {
        while targets
            .next_if(|(name, _)| *name < cluster.name())
            .is_some()
        {}
        targets
            .next_if(|(name, _)| *name == cluster.name())
            .map(|(_, share)| *share)
    };
    clusters.iter().map(share).collect()
}

/// `None` when that is beyond the end of time.
pub(crate) fn after(start: Timestamp, seconds: i64) -> Option<Timestamp> {
    start
        .checked_add(SignedDuration::from_secs(seconds.max(0)))
        .ok()
}

/// What a decision waits for: in words, and when to look again.
#[derive(Default)]
pub(crate) struct Waits<'a> {
    /// The clusters of which each thing is to be said.
    pub(crate) notes: BTreeMap<String, Vec<&'a str>>,
    pub(crate) recheck: Option<Timestamp>,
}

impl<'a> Waits<'a> {
    pub(crate) fn note(&mut self, cluster: &'a str, what: impl Into<String>) {
        self.notes.entry(what.into()).or_default().push(cluster);
    }

    pub(crate) fn until(&mut self, time: Timestamp) {
        self.recheck = Some(self.recheck.map_or(time, |earlier| earlier.min(time)));
    }
}
