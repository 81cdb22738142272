//! Keeps a policy's *companions*, its objects without replicas, wherever its workloads are.
//!
//! Where the placement chooses among clusters, the workloads' choice is the object's. Otherwise the
//! object has every cluster that it can get, and a workload only adds those that it could not.

use std::collections::BTreeSet;

use flotilla_api::{Following, Placement, SpreadField};
use flotilla_interpreter::holds_data;

use crate::assignment::Assignment;
use crate::context::Context;
use crate::failover::cluster;
use crate::failover::eviction::{Cause, Eviction};
use crate::filter::{Eligibility, Filtered};
use crate::notes::Notes;
use crate::rejection::Rejection;
use crate::spec;

/// Whether a workload in a cluster could change what the object does about it.
pub(crate) fn depends_on_workloads(cx: &Context, filtered: &Filtered, cluster: usize) -> bool {
    let mut terms = cx.placement.cluster_affinities.iter();
    match filtered.eligibility[cluster] {
        Eligibility::Out(Rejection::Affinity) => terms.any(|it| !it.overflow_affinities.is_empty()),
        Eligibility::Out(_) | Eligibility::Frozen(_) => true,
        Eligibility::Open => {
            cx.placement.chooses()
                || cx.previous.avoided.contains_key(cx.name(cluster))
                || spec::application_failover(cx.spec).is_some()
        }
    }
}

/// The clusters in which the object is to be beside a workload, in ascending order.
pub(crate) fn hosts(cx: &Context, filtered: &Filtered) -> Vec<usize> {
    let is_open_to_it = |cluster: &usize| {
        let is_shut = matches!(
            filtered.eligibility[*cluster],
            Eligibility::Out(Rejection::NamespaceNotAdmitted | Rejection::Evicting)
        );
        !is_shut && cx.inputs.binding.may_follow_into(cx.clusters[*cluster])
    };
    let found = (cx.inputs.workloads_in.iter()).filter_map(|it| cx.find(it));
    let mut hosts: Vec<usize> = found.filter(is_open_to_it).collect();
    hosts.sort_unstable();
    hosts
}

/// A placement that follows from the workloads' alone.
pub(crate) struct Followed {
    pub(crate) placed: Assignment,
    pub(crate) evictions: Vec<Eviction>,
    pub(crate) record: Following,
}

/// `None` where the object is placed by itself.
pub(crate) fn follow(cx: &Context, filtered: &Filtered) -> Option<Followed> {
    if !cx.placement.chooses() || cx.placement.validate().is_err() {
        return None;
    }
    let mut hosts = hosts(cx, filtered);
    if hosts.is_empty() && !starts_afresh(cx) {
        // A workload that is being created again, or whose binding is, moves nothing.
        let before = (cx.previous.following.iter()).flat_map(|it| &it.workloads_in);
        let before = before.filter_map(|name| cx.find(name));
        hosts.extend(before.filter(|it| filtered.eligibility[*it] == Eligibility::Open));
    }
    let terms: BTreeSet<usize> = hosts.iter().map(|it| term_of(cx, *it)).collect();
    let term = *terms.first()?;

    let mut evictions = cluster::due(cx, filtered, &mut Notes::default());
    let cause = |cluster| (evictions.iter().find(|it| it.cluster == cluster)).map(|it| &it.cause);
    let is_usable = |cluster: usize| !matches!(filtered.eligibility[cluster], Eligibility::Out(_));
    let is_of_a_term = |cluster: usize| {
        cx.placement.spread_constraints.is_empty()
            && terms
                .iter()
                .any(|it| filtered.terms[*it][cluster].is_some())
            && is_usable(cluster)
            && !matches!(cause(cluster), Some(Cause::Taint(_)))
    };
    let (mut shares, mut kept) = (Vec::new(), Vec::new());
    for cluster in 0..cx.clusters.len() {
        if hosts.contains(&cluster) || is_of_a_term(cluster) {
            shares.push((cluster, 0));
        } else if is_usable(cluster) && cause(cluster).is_none() && stays_alone(cx, cluster) {
            shares.push((cluster, 0));
            kept.push(cx.name(cluster).to_owned());
        }
    }
    let is_scattered = terms.len() > 1 || hosts.len() > most_clusters(cx.placement);
    // A second CronJob would run twice, and a second custom resource may be an empty database.
    let is_unique = cx.inputs.template.is_custom || cx.spec.resource.id().is("batch", "CronJob");
    if is_unique && (is_scattered || !kept.is_empty()) {
        return None;
    }
    let placed = Assignment::whole(term, shares);
    evictions.retain(|it| placed.share(it.cluster).is_none());
    let workloads_in = hosts.iter().map(|it| cx.name(*it).to_owned()).collect();
    Some(Followed {
        placed,
        evictions,
        record: Following { workloads_in, kept },
    })
}

/// What the decision records for a companion that is placed by itself. An empty record says that
/// its clusters are provisional, and are given up once there are workloads to follow.
pub(crate) fn record_alone(cx: &Context) -> Option<Following> {
    let may_move = cx.previous.following.is_some() || cx.targets.is_empty();
    let is_a_companion = cx.spec.is_companion() && cx.placement.chooses();
    (is_a_companion && (may_move || starts_afresh(cx))).then(Following::default)
}

/// What the object has by itself, and the clusters of the workloads.
pub(crate) fn beside_workloads(
    cx: &Context,
    filtered: &Filtered,
    own: Option<&Assignment>,
) -> Option<Assignment> {
    let hosts = hosts(cx, filtered);
    if hosts.is_empty() || cx.placement.chooses() || cx.placement.validate().is_err() {
        return None;
    }
    let mut shares = own.map(|it| it.shares.clone()).unwrap_or_default();
    shares.extend(hosts.into_iter().map(|cluster| (cluster, 0)));
    shares.sort_unstable();
    shares.dedup_by_key(|(cluster, _)| *cluster);
    Some(Assignment::whole(0, shares))
}

/// Whether it keeps a cluster that the workloads do not have. Data does, and so does an object whose
/// clusters were chosen without regard to them: nothing says that it is not needed there.
fn stays_alone(cx: &Context, cluster: usize) -> bool {
    let was_kept = (cx.previous.following.as_ref())
        .is_none_or(|it| it.kept.iter().any(|name| name == cx.name(cluster)));
    cx.shares[cluster].is_some()
        && !starts_afresh(cx)
        && (was_kept || holds_data(&cx.spec.resource.id()))
}

fn starts_afresh(cx: &Context) -> bool {
    cx.is_triggered() || (cx.applied.is_some() && cx.is_edited())
}

fn term_of(cx: &Context, cluster: usize) -> usize {
    let mut terms = cx.placement.cluster_affinities.iter();
    (terms.position(|term| term.matches(cx.clusters[cluster]))).unwrap_or_default()
}

fn most_clusters(placement: &Placement) -> usize {
    let limits = (placement.spread_constraints.iter())
        .filter(|it| it.spread_by_label.is_empty() && it.field() == Some(SpreadField::Cluster))
        .filter_map(|it| it.max_groups());
    limits.min().unwrap_or(usize::MAX)
}
