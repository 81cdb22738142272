//! Sums up the free room of any number of nodes in a bounded number of groups.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Amounts, NodeRoom};
use k8s_openapi::api::core::v1::Taint;

/// Bounds the size of a Cluster, which every scheduling pass reads.
const MAX_GROUPS: usize = 32;
/// Leading bits in which the nodes of a group agree, from exactly alike to within a factor of two.
const PRECISIONS: [u32; 4] = [i128::BITS, 4, 2, 1];

/// A taint's key, value and effect.
pub(super) type NodeTaint = (String, Option<String>, String);
type Labels<'a> = BTreeMap<&'a str, &'a str>;

pub(super) struct FreeNode<'a> {
    pub(super) free: Amounts,
    pub(super) labels: Labels<'a>,
    pub(super) taints: &'a [NodeTaint],
}

/// No group promises more than each of its nodes has. To stay within the bound it gives up the
/// labels that divide the nodes most, then precision, then the smallest groups.
pub(super) fn summarise(mut nodes: Vec<FreeNode<'_>>) -> Vec<NodeRoom> {
    while count_distinct(nodes.iter().map(|node| &node.labels)) > MAX_GROUPS
        && let Some(label) = most_varied_label(&nodes)
    {
        for node in &mut nodes {
            node.labels.remove(label);
        }
    }
    let mut groups = Vec::new();
    for bits in PRECISIONS {
        groups = group(&nodes, bits);
        if groups.len() <= MAX_GROUPS {
            return groups;
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups.truncate(MAX_GROUPS);
    groups
}

fn group(nodes: &[FreeNode<'_>], bits: u32) -> Vec<NodeRoom> {
    let mut groups = BTreeMap::new();
    for node in nodes {
        let class = (&node.labels, node.taints, node.free.rounded(bits));
        let (count, least) = groups
            .entry(class)
            .or_insert_with(|| (0_i32, node.free.clone()));
        *count = count.saturating_add(1);
        least.lower_to(&node.free);
    }
    let label = |(key, value): (&&str, &&str)| (key.to_string(), value.to_string());
    let taint = |(key, value, effect): NodeTaint| Taint {
        key,
        value,
        effect,
        time_added: None,
    };
    let mut rooms = Vec::new();
    for ((labels, taints, _), (count, least)) in groups {
        rooms.push(NodeRoom {
            count,
            free: least.to_list(),
            labels: labels.iter().map(label).collect(),
            taints: taints.iter().cloned().map(taint).collect(),
        });
    }
    rooms
}

fn most_varied_label<'a>(nodes: &[FreeNode<'a>]) -> Option<&'a str> {
    let keys = nodes.iter().flat_map(|node| node.labels.keys().copied());
    let variety = |key: &&str| count_distinct(nodes.iter().map(|node| node.labels.get(key)));
    BTreeSet::from_iter(keys).into_iter().max_by_key(variety)
}

fn count_distinct(items: impl Iterator<Item = impl Ord>) -> usize {
    BTreeSet::from_iter(items).len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn amounts(milli_cpu: u64, mebibytes: u64) -> Amounts {
        let list = json!({"cpu": format!("{milli_cpu}m"), "memory": format!("{mebibytes}Mi")});
        Amounts::of(&serde_json::from_value(list).unwrap())
    }

    #[test]
    fn a_large_and_varied_cluster_is_bounded_and_never_overstated() {
        let racks: Vec<String> = (0..200).map(|rack| format!("rack{rack}")).collect();
        for seed in 0..10 {
            let mut random = fastrand::Rng::with_seed(seed);
            let node = |index: usize| FreeNode {
                free: amounts(random.u64(..64_000), random.u64(..256_000)),
                labels: [
                    ("rack", racks[index % 200].as_str()),
                    ("zone", ["a", "b", "c"][index % 3]),
                ]
                .into(),
                taints: &[],
            };
            let nodes: Vec<_> = (0..1000).map(node).collect();
            let request = amounts(1000, 4000);
            let truth: i128 = nodes.iter().map(|node| node.free.fits(&request)).sum();

            let groups = summarise(nodes);
            let promised: i128 = groups
                .iter()
                .map(|group| i128::from(group.count) * Amounts::of(&group.free).fits(&request))
                .sum();
            assert!(groups.len() <= MAX_GROUPS);
            assert!(groups.iter().all(|group| group.labels.keys().eq(["zone"])));
            assert!(
                (truth / 2..=truth).contains(&promised),
                "seed {seed}: {promised} of {truth}"
            );
        }
    }
}
