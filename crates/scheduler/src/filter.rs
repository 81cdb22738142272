//! Which clusters a binding may use, and which it may keep but not grow in.

use flotilla_api::{
    Cluster, ClusterAffinity, ResourceBinding, Taint, TaintEffect, Toleration,
    WorkloadAffinityGroups, keys,
};

use crate::case::Case;
use crate::limits::{self, Limit};
use crate::{Rejection, spread, tasks};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Open,
    /// A current target whose share may fall but not grow.
    Frozen(Rejection),
    Out(Rejection),
}

impl Standing {
    /// The standing of a cluster that gets nothing new.
    pub(crate) fn closed(share: Option<i32>, why: Rejection) -> Self {
        if share.is_some() {
            Self::Frozen(why)
        } else {
            Self::Out(why)
        }
    }

    pub(crate) fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Open => None,
            Self::Frozen(why) | Self::Out(why) => Some(why),
        }
    }
}

/// What the policy makes of each cluster.
pub(crate) struct Survey {
    /// For each term, the overflow tier of each cluster that it matches.
    pub(crate) terms: Vec<Vec<Option<usize>>>,
    /// Static weights; all 1 where the policy has none.
    pub(crate) weights: Vec<i64>,
    pub(crate) limits: Vec<Limit>,
    pub(crate) standings: Vec<Standing>,
}

pub(crate) fn survey(case: &Case) -> Survey {
    let (terms, weights, peers) = (terms(case), weights(case), Peers::new(case));
    let standing = |cluster: usize| {
        if case.is_terminating(cluster) {
            Standing::Out(Rejection::Terminating)
        } else if terms.iter().all(|tiers| tiers[cluster].is_none()) {
            Standing::Out(Rejection::Affinity)
        } else if weights[cluster] < 1 {
            Standing::Out(Rejection::NoWeight)
        } else {
            standing(case, &peers, cluster)
        }
    };
    let standings = (0..case.clusters.len()).map(standing).collect();
    Survey {
        terms,
        weights,
        limits: limits::of_each(case),
        standings,
    }
}

fn standing(case: &Case, peers: &Peers, index: usize) -> Standing {
    let (cluster, share) = (case.clusters[index], case.shares[index]);
    let admitted = admits(case, cluster);
    if admitted == Some(false) {
        return Standing::Out(Rejection::NamespaceNotAdmitted);
    }
    if let Some(what) = spread::missing_group(case.placement, cluster) {
        return Standing::Out(Rejection::NoGroup(what));
    }
    if tasks::is_evicted_by_another(case.spec, cluster.name()) {
        return Standing::Out(Rejection::Evicting);
    }
    if let Some(why) = trouble(&case.placement.cluster_tolerations, cluster) {
        return Standing::closed(share, why);
    }
    if admitted.is_none() {
        return Standing::closed(share, Rejection::NamespaceUndecided);
    }
    // What is placed is moved neither by a gap in discovery nor by another workload.
    if share.is_some() {
        return Standing::Open;
    }
    if !case.inputs.binding.is_served_by(cluster) {
        return Standing::Out(Rejection::ApiMissing);
    }
    peers.objection(index).map_or(Standing::Open, Standing::Out)
}

/// `None` when it cannot be told.
fn admits(case: &Case, cluster: &Cluster) -> Option<bool> {
    if case.spec.resource.namespace.is_empty() || !limits_namespaces(cluster) {
        return Some(true);
    }
    cluster
        .admits_namespace(case.inputs.namespace_labels.as_ref()?)
        .ok()
}

pub(crate) fn limits_namespaces(cluster: &Cluster) -> bool {
    (cluster.metadata.annotations.as_ref()).is_some_and(|all| all.contains_key(keys::NAMESPACES))
}

/// What keeps a cluster from being Ready and untainted, as far as these tolerations go.
pub(crate) fn trouble(tolerations: &[Toleration], cluster: &Cluster) -> Option<Rejection> {
    if !cluster.is_ready() {
        return Some(Rejection::NotReady);
    }
    // A toleration with a limit lets a copy stay. It invites none that would be evicted again.
    let repels = |taint: &&Taint| match (taint.effect, toleration_of(tolerations, taint)) {
        (TaintEffect::NoSchedule, toleration) => toleration.is_none(),
        (TaintEffect::NoExecute, toleration) => {
            toleration.is_none_or(|toleration| toleration.toleration_seconds.is_some())
        }
        _ => false,
    };
    let taint = cluster.spec.taints.iter().find(repels)?;
    Some(Rejection::Taint(format!(
        "{}:{:?}",
        taint.key, taint.effect
    )))
}

pub(crate) fn toleration_of<'a>(
    tolerations: &'a [Toleration],
    taint: &Taint,
) -> Option<&'a Toleration> {
    tolerations
        .iter()
        .find(|toleration| toleration.tolerates(taint))
}

fn terms(case: &Case) -> Vec<Vec<Option<usize>>> {
    let tiers = |affinities: &mut dyn Iterator<Item = &ClusterAffinity>| {
        let mut tiers = vec![None; case.clusters.len()];
        for (tier, affinity) in affinities.enumerate() {
            for_each_match(case, affinity, |cluster| {
                tiers[cluster].get_or_insert(tier);
            });
        }
        tiers
    };
    if case.placement.cluster_affinities.is_empty() {
        return vec![match &case.placement.cluster_affinity {
            Some(affinity) => tiers(&mut std::iter::once(affinity)),
            None => vec![Some(0); case.clusters.len()],
        }];
    }
    let terms = case.placement.cluster_affinities.iter().map(|term| {
        let overflow = term
            .overflow_affinities
            .iter()
            .filter(|_| case.shape.is_divided_by_room());
        tiers(&mut std::iter::once(&term.affinity).chain(overflow.map(|tier| &tier.affinity)))
    });
    terms.collect()
}

fn weights(case: &Case) -> Vec<i64> {
    let rules = case.placement.static_weights();
    if rules.is_empty() || !case.shape.is_static() {
        return vec![1; case.clusters.len()];
    }
    let mut weights = vec![0; case.clusters.len()];
    for rule in rules {
        for_each_match(case, &rule.target_cluster, |cluster| {
            weights[cluster] = rule.weight.max(weights[cluster]);
        });
    }
    weights
}

/// Looks names up, since a policy may list every cluster of a large fleet, or have a rule for each.
pub(crate) fn for_each_match(case: &Case, affinity: &ClusterAffinity, visit: impl FnMut(usize)) {
    let selectors = ClusterAffinity {
        label_selector: affinity.label_selector.clone(),
        field_selector: affinity.field_selector.clone(),
        ..ClusterAffinity::default()
    };
    let mut excluded: Vec<usize> = affinity
        .exclude
        .iter()
        .filter_map(|name| case.find(name))
        .collect();
    excluded.sort_unstable();
    let matches = |cluster: &usize| {
        excluded.binary_search(cluster).is_err() && selectors.matches(case.clusters[*cluster])
    };
    if affinity.cluster_names.is_empty() {
        (0..case.clusters.len()).filter(matches).for_each(visit);
    } else {
        let named = affinity
            .cluster_names
            .iter()
            .filter_map(|name| case.find(name));
        named.filter(matches).for_each(visit);
    }
}

/// The names in `clusterNames` that are no cluster's, which are likely to be typos.
pub(crate) fn unknown_names<'a>(case: &Case<'a>) -> Vec<&'a str> {
    let placement = case.placement;
    let mut names: Vec<&str> = (placement.cluster_affinity.iter())
        .chain(
            placement
                .cluster_affinities
                .iter()
                .map(|term| &term.affinity),
        )
        .chain(
            placement
                .static_weights()
                .iter()
                .map(|rule| &rule.target_cluster),
        )
        .flat_map(|affinity| &affinity.cluster_names)
        .map(String::as_str)
        .filter(|name| case.find(name).is_none())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The other bindings of the workload's groups, each with its clusters in ascending order.
#[derive(Default)]
struct Peers<'a> {
    friends: Vec<(&'a str, Vec<usize>)>,
    rivals: Vec<(&'a str, Vec<usize>)>,
}

impl<'a> Peers<'a> {
    fn new(case: &Case<'a>) -> Self {
        let mut peers = Self::default();
        let Some(ours) = &case.spec.workload_affinity_groups else {
            return peers;
        };
        for peer in case
            .inputs
            .peers
            .iter()
            .filter(|peer| peer.metadata.deletion_timestamp.is_none())
        {
            let shares_group = |group: fn(&WorkloadAffinityGroups) -> &String| {
                let theirs = peer.spec.workload_affinity_groups.as_ref();
                !group(ours).is_empty() && theirs.map(group) == Some(group(ours))
            };
            let name = peer.metadata.name.as_deref().unwrap_or_default();
            let mut clusters: Vec<usize> = peer
                .spec
                .clusters
                .iter()
                .filter_map(|target| case.find(&target.name))
                .collect();
            clusters.sort_unstable();
            if shares_group(|groups| &groups.anti_affinity_group) {
                // A rival is no obstacle where it may not stay, or two could never swap clusters.
                let stays = |it: &usize| peer.spec.allows(case.clusters[*it]);
                peers
                    .rivals
                    .push((name, clusters.iter().copied().filter(stays).collect()));
            }
            // Otherwise the members of a group would hold each other in a cluster that all must leave.
            clusters.retain(|cluster| !is_lost(case, peer, *cluster));
            if shares_group(|groups| &groups.affinity_group) && !clusters.is_empty() {
                peers.friends.push((name, clusters));
            }
        }
        peers
    }

    fn objection(&self, cluster: usize) -> Option<Rejection> {
        let is_there =
            |(_, clusters): &&(&str, Vec<usize>)| clusters.binary_search(&cluster).is_ok();
        if let Some((friend, _)) = self.friends.iter().find(|friend| !is_there(friend)) {
            return Some(Rejection::AwayFromPeer((*friend).to_owned()));
        }
        let (rival, _) = self.rivals.iter().find(is_there)?;
        Some(Rejection::TakenByPeer((*rival).to_owned()))
    }
}

/// Whether a peer is on its way out of a cluster.
fn is_lost(case: &Case, peer: &ResourceBinding, index: usize) -> bool {
    let cluster = case.clusters[index];
    let tolerations = peer
        .spec
        .placement
        .as_ref()
        .map_or(&[][..], |all| &all.cluster_tolerations);
    let evicts = |taint: &Taint| {
        taint.effect == TaintEffect::NoExecute
            && toleration_of(tolerations, taint).is_none_or(|it| it.toleration_seconds.is_some())
    };
    let fails_over = peer
        .spec
        .failover
        .as_ref()
        .is_some_and(|failover| failover.cluster.is_some());
    case.is_terminating(index)
        || (fails_over && !cluster.is_ready())
        || cluster.spec.taints.iter().any(evicts)
        || !peer.spec.allows(cluster)
}
