//! Room that is reserved for replicas which their clusters' published capacity does not show yet.
//!
//! A decision that adds replicas records that as its [`Growth`]. Later decisions take those pods
//! off the clusters' room, until the clusters have counted them themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    AggregatedStatus, Cluster, Component, Growth, Health, ReplicaRequirements, ResourceBinding,
    TargetCluster, conditions,
};
use jiff::Timestamp;

use crate::notes::after;
use crate::spec::Shape;

/// No reservation lasts longer, so pods that never come hold no room for good.
pub(crate) const LONGEST_SECONDS: i64 = 300;
/// From a copy's apply until its pods are taken to exist. Both times are cut to whole seconds.
const CREATION_SECONDS: i64 = 2;
/// By then a cluster has published twice, so figures that have not changed include the pods.
const PUBLICATION_SECONDS: i64 = 25;

/// The pods to take off each cluster's published room.
#[derive(Clone, Debug, Default)]
pub struct Reservations(BTreeMap<String, Vec<(ReplicaRequirements, i64)>>);

impl Reservations {
    /// What these bindings hold at `now`.
    pub fn of<'a>(
        bindings: impl IntoIterator<Item = &'a ResourceBinding>,
        clusters: &[Arc<Cluster>],
        now: Timestamp,
    ) -> Self {
        let all: Vec<_> = bindings.into_iter().map(Reserved::of).collect();
        Self::default().with(all.iter().map(|it| (it, 1)), clusters, now)
    }

    /// Adds what each binding holds or, where its factor is -1, takes that away.
    pub(crate) fn with<'a>(
        mut self,
        bindings: impl IntoIterator<Item = (&'a Reserved, i64)>,
        clusters: &[Arc<Cluster>],
        now: Timestamp,
    ) -> Self {
        let clusters: BTreeMap<_, _> = clusters.iter().map(|it| (it.name(), it)).collect();
        for (reserved, factor) in bindings {
            let is_pending = |part: &&Part| {
                (clusters.get(&*part.cluster)).is_some_and(|it| part.is_pending(it, now))
            };
            for part in reserved.parts.iter().filter(is_pending) {
                for (pod, each) in &reserved.pods {
                    self.add(&part.cluster, pod, factor * each * i64::from(part.replicas));
                }
            }
        }
        self
    }

    fn add(&mut self, cluster: &str, pod: &ReplicaRequirements, count: i64) {
        let pods = self.0.entry(cluster.to_owned()).or_default();
        let is_alike = |known: &ReplicaRequirements| {
            known.resource_request == pod.resource_request && known.node_claim == pod.node_claim
        };
        match pods.iter_mut().find(|(known, _)| is_alike(known)) {
            Some((_, sum)) => *sum = sum.saturating_add(count).max(0),
            None => pods.push((pod.clone(), count.max(0))),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn in_cluster(&self, cluster: &str) -> &[(ReplicaRequirements, i64)] {
        self.0.get(cluster).map_or(&[], Vec::as_slice)
    }
}

/// The latest growth of one binding, and what its status says has come of it.
#[derive(Debug, Default)]
pub(crate) struct Reserved {
    /// The pods of one replica, or of one set of components.
    pods: Vec<(ReplicaRequirements, i64)>,
    parts: Vec<Part>,
}

/// The replicas that were added in one cluster.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) cluster: String,
    pub(crate) replicas: i32,
    reserved_at: Timestamp,
    /// When the copy was applied, once it has reported its pods.
    applied_at: Option<Timestamp>,
}

impl Reserved {
    pub(crate) fn of(binding: &ResourceBinding) -> Self {
        let growth = binding.decision().and_then(|decision| decision.growth);
        let Some(growth) = growth.filter(|_| !binding.is_terminating()) else {
            return Self::default();
        };
        let pod = |needs: &Option<ReplicaRequirements>, count: i32| {
            (needs.clone().unwrap_or_default(), i64::from(count.max(0)))
        };
        let of_component = |it: &Component| pod(&it.replica_requirements, it.replicas);
        let pods = match binding.spec.components.as_slice() {
            [] => vec![pod(&binding.spec.replica_requirements, 1)],
            all => all.iter().map(of_component).collect(),
        };
        let parts = parts(binding, &growth);
        Self { pods, parts }
    }
}

pub(crate) fn parts(binding: &ResourceBinding, growth: &Growth) -> Vec<Part> {
    let reports: BTreeMap<&str, &AggregatedStatus> = (binding.reports().iter())
        .map(|report| (report.cluster_name.as_str(), report))
        .collect();
    let applied = conditions::find(binding.conditions(), conditions::FULLY_APPLIED);
    let applied_at = applied.map_or(growth.at, |it| it.last_transition_time.0.max(growth.at));
    let shape = Shape::of(&binding.spec);
    let part = |target: &TargetCluster| {
        let added = *growth.replicas.get(&target.name)?;
        let report = reports.get(target.name.as_str());
        Some(Part {
            cluster: target.name.clone(),
            replicas: added.min(shape.units(target.replicas)).max(0),
            reserved_at: growth.at,
            applied_at: (report.filter(|it| has_pods(it, target.replicas))).map(|_| applied_at),
        })
    };
    binding.spec.clusters.iter().filter_map(part).collect()
}

fn has_pods(report: &AggregatedStatus, share: i32) -> bool {
    let created = (report.status.as_ref()).and_then(|status| status["replicas"].as_i64());
    report.applied && created.map_or(report.health == Health::Healthy, |it| it >= share.into())
}

impl Part {
    /// Whether the cluster's published room has yet to show these replicas.
    pub(crate) fn is_pending(&self, cluster: &Cluster, now: Timestamp) -> bool {
        let has_passed = |start, seconds, by| after(start, seconds).is_none_or(|end| end <= by);
        let measured_at = cluster.record().and_then(|it| it.free_room_at.as_ref());
        let is_published = self.applied_at.is_some_and(|applied_at| {
            has_passed(applied_at, PUBLICATION_SECONDS, now)
                || measured_at.is_some_and(|it| has_passed(applied_at, CREATION_SECONDS, it.0))
        });
        self.replicas > 0 && !is_published && !has_passed(self.reserved_at, LONGEST_SECONDS, now)
    }
}
