//! Room that is promised to replicas which their clusters' published capacity does not show yet.

use std::collections::BTreeMap;

use flotilla_api::{
    AggregatedStatus, Cluster, Growth, Health, ReplicaRequirements, ResourceBinding, TargetCluster,
    conditions,
};
use jiff::Timestamp;

use crate::case::{Case, Shape, after};

/// No reservation lasts longer, whatever becomes of its pods.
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
        clusters: &[std::sync::Arc<Cluster>],
        now: Timestamp,
    ) -> Self {
        let promises: Vec<Promise> = bindings.into_iter().map(Promise::of).collect();
        Self::gather(&promises, clusters, now)
    }

    pub(crate) fn gather<'a>(
        promises: impl IntoIterator<Item = &'a Promise>,
        clusters: &[std::sync::Arc<Cluster>],
        now: Timestamp,
    ) -> Self {
        let clusters: BTreeMap<&str, &Cluster> =
            clusters.iter().map(|it| (it.name(), &**it)).collect();
        let mut reservations = Self::default();
        for promise in promises {
            let is_pending = |part: &&Part| {
                clusters
                    .get(part.cluster.as_str())
                    .is_some_and(|cluster| part.is_pending(cluster, now))
            };
            for part in promise.parts.iter().filter(is_pending) {
                for (pod, each) in &promise.pods {
                    reservations.add(&part.cluster, pod, each * i64::from(part.replicas));
                }
            }
        }
        reservations
    }

    fn add(&mut self, cluster: &str, pod: &ReplicaRequirements, count: i64) {
        let pods = self.0.entry(cluster.to_owned()).or_default();
        let is_alike = |known: &ReplicaRequirements| {
            known.resource_request == pod.resource_request && known.node_claim == pod.node_claim
        };
        match pods.iter_mut().find(|(known, _)| is_alike(known)) {
            Some((_, sum)) => *sum = sum.saturating_add(count),
            None => pods.push((pod.clone(), count)),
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
pub(crate) struct Promise {
    /// The pods of one replica, or of one set of components.
    pods: Vec<(ReplicaRequirements, i64)>,
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    cluster: String,
    replicas: i32,
    promised_at: Timestamp,
    /// When the copy was applied, once it has reported its pods.
    applied_at: Option<Timestamp>,
}

impl Promise {
    pub(crate) fn of(binding: &ResourceBinding) -> Self {
        let spec = &binding.spec;
        let growth = binding.decision().and_then(|decision| decision.growth);
        let Some(growth) = growth.filter(|_| binding.metadata.deletion_timestamp.is_none()) else {
            return Self::default();
        };
        let pod = |requirements: &Option<ReplicaRequirements>, count: i32| {
            (
                requirements.clone().unwrap_or_default(),
                i64::from(count.max(0)),
            )
        };
        let pods = match spec.components.as_slice() {
            [] => vec![pod(&spec.replica_requirements, 1)],
            parts => parts
                .iter()
                .map(|part| pod(&part.replica_requirements, part.replicas))
                .collect(),
        };
        Self {
            pods,
            parts: parts(binding, &growth),
        }
    }
}

fn parts(binding: &ResourceBinding, growth: &Growth) -> Vec<Part> {
    let status = binding.status.as_ref();
    let reports: BTreeMap<&str, &AggregatedStatus> = (status.iter())
        .flat_map(|status| &status.aggregated_status)
        .map(|report| (report.cluster_name.as_str(), report))
        .collect();
    let applied =
        status.and_then(|status| conditions::find(&status.conditions, conditions::FULLY_APPLIED));
    let applied_at = applied.map_or(growth.at, |applied| {
        applied.last_transition_time.0.max(growth.at)
    });
    let shape = Shape::of(&binding.spec);
    let part = |target: &TargetCluster| {
        let has_pods = reports
            .get(target.name.as_str())
            .is_some_and(|it| has_pods(it, target.replicas));
        Some(Part {
            replicas: (*growth.replicas.get(&target.name)?)
                .min(units(shape, target.replicas))
                .max(0),
            cluster: target.name.clone(),
            promised_at: growth.at,
            applied_at: has_pods.then_some(applied_at),
        })
    };
    binding.spec.clusters.iter().filter_map(part).collect()
}

fn has_pods(report: &AggregatedStatus, share: i32) -> bool {
    let created = report
        .status
        .as_ref()
        .and_then(|status| status["replicas"].as_i64());
    report.applied
        && created.map_or(report.health == Health::Healthy, |count| {
            count >= share.into()
        })
}

/// What a target takes of its cluster: its replicas, or one set of components.
fn units(shape: Shape, share: i32) -> i32 {
    match shape {
        Shape::Object => 0,
        Shape::Components => 1,
        Shape::Replicas(_) => share,
    }
}

impl Part {
    fn is_pending(&self, cluster: &Cluster, now: Timestamp) -> bool {
        let has_passed =
            |start, seconds, moment| after(start, seconds).is_none_or(|end| end <= moment);
        let measured_at = cluster
            .record()
            .and_then(|record| record.free_room_at.as_ref());
        let is_published = self.applied_at.is_some_and(|applied_at| {
            has_passed(applied_at, PUBLICATION_SECONDS, now)
                || measured_at
                    .is_some_and(|measured| has_passed(applied_at, CREATION_SECONDS, measured.0))
        });
        self.replicas > 0 && !is_published && !has_passed(self.promised_at, LONGEST_SECONDS, now)
    }
}

/// The growth to record with these shares. It takes in what is still pending of the last one.
pub(crate) fn growth(case: &Case, shares: &[(usize, i32)]) -> Option<Growth> {
    let added = |&(cluster, share): &(usize, i32)| {
        let before = case.shares[cluster].map_or(0, |before| units(case.shape, before));
        let added = units(case.shape, share) - before;
        (added > 0).then(|| (case.name(cluster).to_owned(), added))
    };
    let mut replicas: BTreeMap<String, i32> = shares.iter().filter_map(added).collect();
    if replicas.is_empty() {
        return case.previous.growth.clone();
    }
    let now = case.inputs.now;
    for part in case
        .previous
        .growth
        .iter()
        .flat_map(|last| parts(&case.inputs.binding, last))
    {
        if case
            .find(&part.cluster)
            .is_some_and(|cluster| part.is_pending(case.clusters[cluster], now))
        {
            let sum = replicas.entry(part.cluster).or_default();
            *sum = sum.saturating_add(part.replicas);
        }
    }
    Some(Growth { at: now, replicas })
}
