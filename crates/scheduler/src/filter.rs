//! Which clusters a binding may use, and which it may keep but not grow in.

mod peers;

use flotilla_api::{Cluster, ClusterAffinity, keys};

use self::peers::Peers;
use crate::context::Context;
use crate::limits::{self, Limit};
use crate::rejection::Rejection;
use crate::{spec, spread, taints};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Eligibility {
    Open,
    /// A current target whose share may fall but not grow. Only an eviction takes it out.
    Frozen(Rejection),
    Out(Rejection),
}

impl Eligibility {
    pub(crate) fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Open => None,
            Self::Frozen(why) | Self::Out(why) => Some(why),
        }
    }
}

/// What the policy makes of each cluster. Every list has an entry for each.
pub(crate) struct Filtered {
    /// For each term of `clusterAffinities`, the overflow tier of each cluster that it matches, which
    /// is 0 for the term's own. A placement without terms counts as having one.
    pub(crate) terms: Vec<Vec<Option<usize>>>,
    /// Static weights; all 1 where the policy has none.
    pub(crate) weights: Vec<i64>,
    pub(crate) limits: Vec<Limit>,
    pub(crate) eligibility: Vec<Eligibility>,
}

pub(crate) fn filter(cx: &Context) -> Filtered {
    let (terms, weights, peers) = (terms(cx), weights(cx), Peers::new(cx));
    let eligibility = |cluster: usize| {
        if cx.is_terminating(cluster) {
            Eligibility::Out(Rejection::Terminating)
        } else if terms.iter().all(|tiers| tiers[cluster].is_none()) {
            Eligibility::Out(Rejection::Affinity)
        } else if weights[cluster] < 1 {
            Eligibility::Out(Rejection::NoWeight)
        } else {
            of_allowed_cluster(cx, &peers, cluster)
        }
    };
    let eligibility = (0..cx.clusters.len()).map(eligibility).collect();
    Filtered {
        terms,
        weights,
        limits: limits::of_each(cx),
        eligibility,
    }
}

fn of_allowed_cluster(cx: &Context, peers: &Peers, index: usize) -> Eligibility {
    let (cluster, share) = (cx.clusters[index], cx.shares[index]);
    let admitted = admits(cx, cluster);
    if admitted == Some(false) {
        return Eligibility::Out(Rejection::NamespaceNotAdmitted);
    }
    if let Some(what) = spread::missing_group(cx.placement, cluster) {
        return Eligibility::Out(Rejection::NoGroup(what));
    }
    if spec::is_evicted_by_another(cx.spec, cluster.name()) {
        return Eligibility::Out(Rejection::Evicting);
    }
    let closed = |why| match share {
        Some(_) => Eligibility::Frozen(why),
        None => Eligibility::Out(why),
    };
    if let Some(why) = taints::rejection(cx.spec, cluster) {
        return closed(why);
    }
    if admitted.is_none() {
        return closed(Rejection::NamespaceUndecided);
    }
    // What is placed is moved neither by a gap in discovery nor by another workload.
    if share.is_some() {
        return Eligibility::Open;
    }
    if !cx.inputs.binding.is_served_by(cluster) {
        return Eligibility::Out(Rejection::ApiMissing);
    }
    peers
        .rejection(index)
        .map_or(Eligibility::Open, Eligibility::Out)
}

/// Whether the cluster takes the template's namespace. `None` when that cannot be told.
fn admits(cx: &Context, cluster: &Cluster) -> Option<bool> {
    if cx.spec.resource.namespace.is_empty() || !limits_namespaces(cluster) {
        return Some(true);
    }
    let labels = cx.inputs.namespace_labels.as_ref()?;
    cluster.admits_namespace(labels).ok()
}

pub(crate) fn limits_namespaces(cluster: &Cluster) -> bool {
    (cluster.metadata.annotations.as_ref()).is_some_and(|all| all.contains_key(keys::NAMESPACES))
}

fn terms(cx: &Context) -> Vec<Vec<Option<usize>>> {
    let tiers = |affinities: &mut dyn Iterator<Item = &ClusterAffinity>| {
        let mut tiers = vec![None; cx.clusters.len()];
        for (tier, affinity) in affinities.enumerate() {
            cx.for_each_match(affinity, |cluster| {
                tiers[cluster].get_or_insert(tier);
            });
        }
        tiers
    };
    if cx.placement.cluster_affinities.is_empty() {
        return vec![match &cx.placement.cluster_affinity {
            Some(affinity) => tiers(&mut std::iter::once(affinity)),
            None => vec![Some(0); cx.clusters.len()],
        }];
    }
    let terms = cx.placement.cluster_affinities.iter().map(|term| {
        let overflow = (term.overflow_affinities.iter()).filter(|_| cx.shape.is_divided_by_room());
        tiers(&mut std::iter::once(&term.affinity).chain(overflow.map(|tier| &tier.affinity)))
    });
    terms.collect()
}

fn weights(cx: &Context) -> Vec<i64> {
    let rules = cx.placement.static_weights();
    if rules.is_empty() || !cx.shape.is_static() {
        return vec![1; cx.clusters.len()];
    }
    let mut weights = vec![0; cx.clusters.len()];
    for rule in rules {
        cx.for_each_match(&rule.target_cluster, |cluster| {
            weights[cluster] = rule.weight.max(weights[cluster]);
        });
    }
    weights
}
