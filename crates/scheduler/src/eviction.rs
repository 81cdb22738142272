//! When a workload must leave a cluster that is down or tainted, and whether it can.

use std::fmt;

use flotilla_api::{Cluster, Taint, TaintEffect, Toleration, conditions, keys};
use jiff::Timestamp;

use crate::case::{Case, Waits, after};
use crate::filter::{Standing, Survey, toleration_of};
use crate::job;
use crate::place::Placed;

const DEFAULT_TOLERATION_SECONDS: i64 = 300;
/// When not all clusters can be left at once, so many are tried one by one in a decision.
const MOST_TRIED_ALONE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Eviction {
    pub(crate) cluster: usize,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    NotReady,
    /// A NoExecute taint with this key.
    Taint(String),
    Application,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady => f.write_str("not Ready"),
            Self::Taint(key) => write!(f, "tainted {key}:NoExecute"),
            Self::Application => f.write_str("the workload is failing there"),
        }
    }
}

/// The targets whose trouble has outlasted its toleration.
pub(crate) fn due<'a>(case: &Case<'a>, survey: &Survey, waits: &mut Waits<'a>) -> Vec<Eviction> {
    let mut due = Vec::new();
    for (cluster, share) in case.current() {
        let name = case.name(cluster);
        if !matches!(survey.standings[cluster], Standing::Frozen(_))
            || job::has_finished_in(case, name)
        {
            continue;
        }
        let has_replicas_to_save = share > 0 || !case.shape.is_divided();
        let outage = outage(case, case.clusters[cluster]).filter(|_| has_replicas_to_save);
        let deadlines = taints(case, case.clusters[cluster]).chain(outage);
        let Some((deadline, cause)) =
            deadlines.min_by_key(|(deadline, _)| case.inputs.now.max(*deadline))
        else {
            continue;
        };
        if deadline <= case.inputs.now {
            due.push(Eviction { cluster, cause });
        } else {
            waits.note(
                name,
                format!("{cause}, and will be evicted if that outlasts the toleration"),
            );
            waits.until(deadline);
        }
    }
    due
}

fn taints(case: &Case, cluster: &Cluster) -> impl Iterator<Item = (Timestamp, Cause)> {
    let evicting = cluster
        .spec
        .taints
        .iter()
        .filter(|taint| taint.effect == TaintEffect::NoExecute);
    evicting.filter_map(|taint| {
        let deadline = match toleration_of(&case.placement.cluster_tolerations, taint) {
            None => case.inputs.now,
            Some(toleration) => {
                after(taint.time_added.as_ref()?.0, toleration.toleration_seconds?)?
            }
        };
        Some((deadline, Cause::Taint(taint.key.clone())))
    })
}

fn outage(case: &Case, cluster: &Cluster) -> Option<(Timestamp, Cause)> {
    case.spec.failover.as_ref()?.cluster.as_ref()?;
    let ready = conditions::find(cluster.conditions(), conditions::READY)
        .filter(|it| it.status != "True")?;
    let tolerations = &case.placement.cluster_tolerations;
    let unreachable = outage_toleration(tolerations, keys::TAINT_UNREACHABLE)
        .filter(|_| ready.status == "Unknown");
    let seconds =
        match unreachable.or_else(|| outage_toleration(tolerations, keys::TAINT_NOT_READY)) {
            Some(toleration) => toleration.toleration_seconds?,
            None => DEFAULT_TOLERATION_SECONDS,
        };
    Some((
        after(ready.last_transition_time.0, seconds)?,
        Cause::NotReady,
    ))
}

/// A toleration of the NoSchedule taint alone says nothing about eviction, unless it has a limit.
fn outage_toleration<'a>(tolerations: &'a [Toleration], key: &str) -> Option<&'a Toleration> {
    let of = |effect| {
        toleration_of(
            tolerations,
            &Taint {
                key: key.to_owned(),
                effect,
                ..Taint::default()
            },
        )
    };
    of(TaintEffect::NoExecute)
        .or_else(|| of(TaintEffect::NoSchedule).filter(|it| it.toleration_seconds.is_some()))
}

/// Whether a cluster has been probed, and is not Ready.
pub(crate) fn is_down(cluster: &Cluster) -> bool {
    conditions::find(cluster.conditions(), conditions::READY)
        .is_some_and(|ready| ready.status != "True")
}

/// With most of the fleet down, the fault is more likely the hub's own network.
fn is_paused(case: &Case) -> bool {
    let fleet = (0..case.clusters.len()).filter(|cluster| !case.is_terminating(*cluster));
    let down = fleet
        .clone()
        .filter(|cluster| is_down(case.clusters[*cluster]));
    down.count() * 2 > fleet.count()
}

/// The evictions that have somewhere to go, and the placement that follows from them.
pub(crate) fn carry_out(
    case: &Case,
    due: &[Eviction],
    place_without: impl Fn(&[Eviction]) -> Option<Placed>,
) -> Option<(Vec<Eviction>, Placed)> {
    if due.is_empty() || is_paused(case) {
        return None;
    }
    let try_out = |evictions: Vec<Eviction>| {
        let placed = place_without(&evictions)?;
        is_a_refuge(case, due, &evictions, &placed).then_some((evictions, placed))
    };
    let mut accepted = try_out(due.to_vec());
    if accepted.is_none() && due.len() > 1 {
        for eviction in due.iter().take(MOST_TRIED_ALONE) {
            let so_far = accepted.iter().flat_map(|(evictions, _)| evictions);
            accepted = try_out(so_far.chain([eviction]).cloned().collect()).or(accepted);
        }
    }
    accepted
}

/// Says why evictions that are due have not been carried out.
pub(crate) fn note_stuck<'a>(case: &Case<'a>, due: &[Eviction], waits: &mut Waits<'a>) {
    if due.is_empty() {
        return;
    }
    let obstacle = if is_paused(case) {
        "failover is paused while more than half of the clusters are down"
    } else if job::has_fixed_division(case) {
        "no other cluster can take over this share of the Job as it is"
    } else {
        "no other cluster can take its place"
    };
    for Eviction { cluster, cause } in due {
        waits.note(case.name(*cluster), format!("{cause}, but {obstacle}"));
    }
}

/// A taint asks for a cluster to be emptied, so it is enough that the workload lives on elsewhere.
/// Leaving a failure only helps if another cluster takes over.
fn is_a_refuge(case: &Case, due: &[Eviction], evictions: &[Eviction], placed: &Placed) -> bool {
    let is_sound = |(cluster, _): &(usize, i32)| {
        case.clusters[*cluster].is_ready() && due.iter().all(|it| it.cluster != *cluster)
    };
    let gains = placed
        .shares
        .iter()
        .filter(|(cluster, share)| case.shares[*cluster] < Some(*share))
        .count();
    let failures = evictions
        .iter()
        .filter(|it| !matches!(it.cause, Cause::Taint(_)))
        .count();
    let needed = if case.shape.is_divided() {
        failures.min(1)
    } else {
        failures
    };
    placed.missing == 0
        && gains >= needed
        && placed.shares.iter().any(is_sound)
        && !job::is_disturbed_by(case, placed)
}
