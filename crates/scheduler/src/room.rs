//! How many more replicas fit in a cluster, counted node by node.

mod claim;
mod nodes;

use std::cell::{Cell, OnceCell};

use flotilla_api::{BindingSpec, Cluster, NodeClaim, Quantity, ReplicaRequirements, quantity};

use crate::Reservations;
use nodes::Nodes;

const PODS: &str = "pods";
/// Amounts are in thousandths.
const ONE: i64 = 1000;
/// Sets of components are counted only so far, which is enough to rank clusters by.
const MOST_SETS: i64 = 64;

/// Estimates each cluster once, and only if it is asked to.
#[derive(Clone)]
pub(crate) struct Room<'a> {
    need: Need<'a>,
    reservations: &'a Reservations,
    estimates: Vec<OnceCell<i64>>,
    was_used: Cell<bool>,
}

#[derive(Clone)]
enum Need<'a> {
    Replica(Pod<'a>),
    /// Each component, and its replicas.
    Set(Vec<(Pod<'a>, i64)>),
}

impl<'a> Room<'a> {
    pub(crate) fn new(
        spec: &'a BindingSpec,
        reservations: &'a Reservations,
        clusters: usize,
    ) -> Self {
        let need = if spec.components.is_empty() {
            Need::Replica(Pod::new(spec.replica_requirements.as_ref()))
        } else {
            let parts = spec.components.iter();
            Need::Set(
                parts
                    .map(|part| {
                        (
                            Pod::new(part.replica_requirements.as_ref()),
                            part.replicas.max(0).into(),
                        )
                    })
                    .collect(),
            )
        };
        Self {
            need,
            reservations,
            estimates: vec![OnceCell::new(); clusters],
            was_used: Cell::new(false),
        }
    }

    pub(crate) fn was_used(&self) -> bool {
        self.was_used.get()
    }

    pub(crate) fn free(&self, index: usize, cluster: &Cluster) -> i64 {
        self.was_used.set(true);
        *self.estimates[index].get_or_init(|| self.estimate(cluster).min(i32::MAX.into()))
    }

    fn estimate(&self, cluster: &Cluster) -> i64 {
        let reserved = self.reservations.in_cluster(cluster.name());
        if let (Need::Replica(pod), []) = (&self.need, reserved) {
            return nodes::fit_unreserved(cluster, pod);
        }
        let mut nodes = Nodes::of(cluster);
        for (requirements, count) in reserved {
            nodes.take(&Pod::new(Some(requirements)), *count);
        }
        match &self.need {
            Need::Replica(pod) => nodes.fit(pod),
            Need::Set(parts) => {
                let hold = |sets: &i64| {
                    let mut nodes = nodes.clone();
                    parts
                        .iter()
                        .all(|(pod, replicas)| nodes.take(pod, replicas * sets))
                };
                let counts: Vec<i64> = (1..=MOST_SETS).collect();
                counts[..counts.partition_point(hold)]
                    .last()
                    .copied()
                    .unwrap_or(0)
            }
        }
    }
}

/// What one pod asks of a node.
#[derive(Clone)]
struct Pod<'a> {
    /// Every amount is above 0, and one is its slot in `pods`.
    requests: Vec<(&'a str, i64)>,
    claim: Option<&'a NodeClaim>,
}

impl<'a> Pod<'a> {
    fn new(requirements: Option<&'a ReplicaRequirements>) -> Self {
        let written = requirements
            .into_iter()
            .flat_map(|all| &all.resource_request);
        let requests = written
            .map(|(name, amount)| (name.as_str(), thousandths(amount)))
            .filter(|(name, amount)| *amount > 0 && *name != PODS)
            .chain([(PODS, ONE)]);
        Self {
            requests: requests.collect(),
            claim: requirements.and_then(|all| all.node_claim.as_ref()),
        }
    }

    /// How many of it fit on a node that has these amounts free.
    fn fit(&self, free: impl Fn(&str) -> i64) -> i64 {
        let fits = self
            .requests
            .iter()
            .map(|(name, amount)| free(name).max(0) / amount);
        fits.min().unwrap_or(0)
    }
}

/// An amount that is not a quantity counts as none.
fn thousandths(Quantity(text): &Quantity) -> i64 {
    let milli = quantity::parse_milli(text).unwrap_or(0).max(0);
    i64::try_from(milli).unwrap_or(i64::MAX)
}
