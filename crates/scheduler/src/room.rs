//! How many more replicas fit in a cluster, counted node by node.

mod node_claim;
mod nodes;
mod pod;

use std::cell::{Cell, OnceCell};

use flotilla_api::{BindingSpec, Cluster, Component};

use self::nodes::Nodes;
use self::pod::Pod;
use crate::reservation::Reservations;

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
        let component = |it: &'a Component| {
            let pod = Pod::new(it.replica_requirements.as_ref());
            (pod, it.replicas.max(0).into())
        };
        let need = match spec.components.as_slice() {
            [] => Need::Replica(Pod::new(spec.replica_requirements.as_ref())),
            components => Need::Set(components.iter().map(component).collect()),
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
        let mut nodes = Nodes::of(cluster);
        for (requirements, count) in self.reservations.in_cluster(cluster.name()) {
            nodes.take(&Pod::new(Some(requirements)), *count);
        }
        match &self.need {
            Need::Replica(pod) => nodes.fit(pod),
            Need::Set(parts) => {
                let hold = |sets: &i64| {
                    let mut nodes = nodes.clone();
                    (parts.iter()).all(|(pod, replicas)| nodes.take(pod, replicas * sets))
                };
                Vec::from_iter(1..=MOST_SETS).partition_point(hold) as i64
            }
        }
    }
}
