//! A cluster's free room as groups of equal nodes, from which pods can be taken off.

use std::collections::BTreeMap;

use flotilla_api::{Cluster, NodeRoom, ResourceList, ResourceSummary};

use super::node_claim;
use super::pod::{Pod, thousandths};

#[derive(Clone)]
pub(super) struct Nodes<'a>(Vec<Group<'a>>);

#[derive(Clone)]
struct Group<'a> {
    count: i64,
    free: BTreeMap<&'a str, i64>,
    /// `None` for a whole cluster taken as one node, of which no labels or taints are known.
    source: Option<&'a NodeRoom>,
}

/// The best that a cluster has published.
enum Published<'a> {
    Nodes(&'a [NodeRoom]),
    Sums(&'a ResourceSummary),
}

fn published(cluster: &Cluster) -> Published<'_> {
    let record = cluster.record();
    let measured = record.filter(|it| it.free_room_at.is_some() || !it.free_room.is_empty());
    let sums = (cluster.status.as_ref()).and_then(|it| it.resource_summary.as_ref());
    match (measured, sums) {
        (Some(record), _) => Published::Nodes(&record.free_room),
        (None, Some(sums)) => Published::Sums(sums),
        (None, None) => Published::Nodes(&[]),
    }
}

fn amount(list: &ResourceList, name: &str) -> i64 {
    list.get(name).map_or(0, thousandths)
}

fn left(sums: &ResourceSummary, name: &str) -> i64 {
    let taken = amount(&sums.allocated, name).saturating_add(amount(&sums.allocating, name));
    amount(&sums.allocatable, name) - taken
}

/// Like [`Nodes::fit`], without building anything.
pub(super) fn fit_unreserved(cluster: &Cluster, pod: &Pod) -> i64 {
    match published(cluster) {
        Published::Sums(sums) => pod.fit(|name| left(sums, name)),
        Published::Nodes(groups) => (groups.iter())
            .filter(|group| node_claim::admits(pod.claim, group))
            .map(|group| {
                pod.fit(|name| amount(&group.free, name))
                    .saturating_mul(group.count.max(0).into())
            })
            .fold(0, i64::saturating_add),
    }
}

impl<'a> Nodes<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        let group = |source: &'a NodeRoom| Group {
            count: source.count.max(0).into(),
            free: (source.free.iter())
                .map(|(name, free)| (name.as_str(), thousandths(free)))
                .collect(),
            source: Some(source),
        };
        Self(match published(cluster) {
            Published::Nodes(groups) => groups.iter().map(group).collect(),
            Published::Sums(sums) => {
                let free = sums.allocatable.keys().map(|it| (&**it, left(sums, it)));
                vec![Group {
                    count: 1,
                    free: free.collect(),
                    source: None,
                }]
            }
        })
    }

    pub(super) fn fit(&self, pod: &Pod) -> i64 {
        let fits = (self.0.iter()).map(|it| it.fit_each(pod).saturating_mul(it.count));
        fits.fold(0, i64::saturating_add)
    }

    /// Fills one node after another with `count` pods, and says whether all found a place.
    pub(super) fn take(&mut self, pod: &Pod, mut count: i64) -> bool {
        let mut used = Vec::new();
        for group in &mut self.0 {
            while count > 0 && group.count > 0 {
                let each = group.fit_each(pod).min(count);
                if each == 0 {
                    break;
                }
                let nodes = (count / each).min(group.count);
                used.push(group.split_off(nodes, pod, each));
                count -= nodes * each;
            }
        }
        self.0.retain(|group| group.count > 0);
        self.0.append(&mut used);
        count == 0
    }
}

impl Group<'_> {
    fn fit_each(&self, pod: &Pod) -> i64 {
        if (self.source).is_some_and(|it| !node_claim::admits(pod.claim, it)) {
            return 0;
        }
        pod.fit(|name| self.free.get(name).copied().unwrap_or(0))
    }

    /// Makes a group of their own of `nodes` nodes that each get `each` pods.
    fn split_off(&mut self, nodes: i64, pod: &Pod, each: i64) -> Self {
        self.count -= nodes;
        let mut used = Self {
            count: nodes,
            ..self.clone()
        };
        for (name, amount) in &pod.requests {
            if let Some(free) = used.free.get_mut(*name) {
                *free -= amount * each;
            }
        }
        used
    }
}
