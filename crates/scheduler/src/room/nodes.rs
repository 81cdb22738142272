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
    published: Published<'a>,
    /// What has been taken off each of its nodes since.
    taken: BTreeMap<&'a str, i64>,
}

#[derive(Clone, Copy)]
enum Published<'a> {
    Nodes(&'a NodeRoom),
    /// A whole cluster taken as one node, of which no labels or taints are known.
    Sums(&'a ResourceSummary),
}

fn amount(list: &ResourceList, name: &str) -> i64 {
    list.get(name).map_or(0, thousandths)
}

impl<'a> Nodes<'a> {
    /// From the best that the cluster has published.
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        let group = |count: i32, published| Group {
            count: count.max(0).into(),
            published,
            taken: BTreeMap::new(),
        };
        let record = cluster.record();
        let measured = record.filter(|it| it.free_room_at.is_some() || !it.free_room.is_empty());
        let sums = (cluster.status.as_ref()).and_then(|it| it.resource_summary.as_ref());
        let of_nodes = |it: &'a NodeRoom| group(it.count, Published::Nodes(it));
        Self(match measured {
            Some(record) => record.free_room.iter().map(of_nodes).collect(),
            None => Vec::from_iter(sums.map(|it| group(1, Published::Sums(it)))),
        })
    }

    pub(super) fn fit(&self, pod: &Pod) -> i64 {
        let fits = (self.0.iter()).map(|it| it.fit_each(pod).saturating_mul(it.count));
        fits.fold(0, i64::saturating_add)
    }

    /// Fills one node after another with `count` pods, and says whether all found a place.
    pub(super) fn take(&mut self, pod: &Pod<'a>, mut count: i64) -> bool {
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

impl<'a> Group<'a> {
    fn fit_each(&self, pod: &Pod) -> i64 {
        let taken = |name: &str| self.taken.get(name).copied().unwrap_or(0);
        match self.published {
            Published::Nodes(nodes) if !node_claim::admits(pod.claim, nodes) => 0,
            Published::Nodes(nodes) => pod.fit(|name| amount(&nodes.free, name) - taken(name)),
            Published::Sums(sums) => pod.fit(|name| {
                let used = amount(&sums.allocated, name).saturating_add(taken(name));
                amount(&sums.allocatable, name)
                    - used.saturating_add(amount(&sums.allocating, name))
            }),
        }
    }

    /// Makes a group of their own of `nodes` nodes that each get `each` pods.
    fn split_off(&mut self, nodes: i64, pod: &Pod<'a>, each: i64) -> Self {
        self.count -= nodes;
        let mut used = Self {
            count: nodes,
            ..self.clone()
        };
        for (name, amount) in &pod.requests {
            *used.taken.entry(*name).or_default() += amount * each;
        }
        used
    }
}
