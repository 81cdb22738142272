//! The groups into which one spread constraint sorts clusters.

use std::collections::BTreeMap;
use std::slice;

use flotilla_api::{Cluster, Placement, SpreadConstraint, SpreadField};

use crate::assignment::{Candidate, Unmet};
use crate::context::Context;

pub(super) struct Grouping {
    what: String,
    pub(super) is_by_cluster: bool,
    pub(super) min: usize,
    pub(super) max: usize,
    /// The group of each candidate, by its cluster. Groups are numbered in the order of their names.
    groups: Vec<usize>,
}

impl Grouping {
    pub(super) fn new(
        cx: &Context,
        constraint: &SpreadConstraint,
        candidates: &[Candidate],
    ) -> Self {
        let is_by_cluster = constraint.field() == Some(SpreadField::Cluster);
        let mut groups: Vec<usize> = (0..cx.clusters.len()).collect();
        if !is_by_cluster {
            // A cluster that spans several zones stands for the one with the fewest clusters so far.
            let values = |it: &Candidate| values(constraint, cx.clusters[it.cluster]);
            let mut order: Vec<_> =
                (candidates.iter().map(|it| (values(it), it.cluster))).collect();
            order.sort_by_key(|(values, _)| values.len());
            let mut members: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
            for (values, cluster) in order {
                let size = |value: &&String| members.get(value).map(Vec::len);
                if let Some(value) = values.iter().min_by_key(size) {
                    members.entry(value).or_default().push(cluster);
                }
            }
            for (group, clusters) in members.into_values().enumerate() {
                clusters.into_iter().for_each(|it| groups[it] = group);
            }
        }
        Self {
            what: what(constraint),
            is_by_cluster,
            min: constraint.min_groups(),
            max: constraint.max_groups().unwrap_or(usize::MAX),
            groups,
        }
    }

    pub(super) fn of(&self, candidate: &Candidate) -> usize {
        self.groups[candidate.cluster]
    }

    /// How many of these clusters each group has.
    pub(super) fn tally(&self, clusters: &[Candidate]) -> Vec<u32> {
        let mut tally = vec![0; self.groups.len()];
        clusters.iter().for_each(|it| tally[self.of(it)] += 1);
        tally
    }

    /// How many groups these clusters span.
    pub(super) fn count(&self, clusters: &[Candidate]) -> usize {
        if self.is_by_cluster {
            return clusters.len();
        }
        self.tally(clusters).iter().filter(|it| **it > 0).count()
    }

    /// The groups that must get some of so many replicas.
    pub(super) fn least_for(&self, replicas: i32) -> usize {
        self.min.min(usize::try_from(replicas).unwrap_or(0))
    }

    pub(super) fn too_few(&self, found: usize) -> Unmet {
        Unmet::Spread(format!(
            "the spread constraint by {} has minGroups {}, and only {found} can be used",
            self.what, self.min
        ))
    }

    pub(super) fn too_many(&self) -> Unmet {
        Unmet::Spread(format!(
            "the spread constraint by {} has maxGroups {}, which is too few to meet every minGroups",
            self.what, self.max
        ))
    }
}

/// What a constraint groups by and the cluster lacks, if anything.
pub(crate) fn missing_group(placement: &Placement, cluster: &Cluster) -> Option<String> {
    let mut constraints = placement.spread_constraints.iter();
    constraints
        .find(|constraint| values(constraint, cluster).is_empty())
        .map(what)
}

fn values<'a>(constraint: &SpreadConstraint, cluster: &'a Cluster) -> &'a [String] {
    let if_set = |value: &'a String| match value.is_empty() {
        true => &[][..],
        false => slice::from_ref(value),
    };
    match constraint.field() {
        Some(SpreadField::Cluster) => cluster.metadata.name.as_slice(),
        Some(SpreadField::Region) => if_set(&cluster.spec.region),
        Some(SpreadField::Provider) => if_set(&cluster.spec.provider),
        Some(SpreadField::Zone) => cluster.zones(),
        None => (cluster.metadata.labels.as_ref())
            .and_then(|labels| labels.get(&constraint.spread_by_label))
            .map_or(&[], slice::from_ref),
    }
}

fn what(constraint: &SpreadConstraint) -> String {
    match constraint.field() {
        Some(field) => format!("{field:?}").to_lowercase(),
        None => format!("label {}", constraint.spread_by_label),
    }
}
