//! Failover and failback. An eviction that is due is carried out only if the workload has somewhere
//! better to go, and the cluster that it leaves is then avoided for a while.

pub(crate) mod application;
pub(crate) mod cluster;
pub(crate) mod eviction;
pub(crate) mod failback;
pub(crate) mod tasks;

use self::eviction::{Cause, Eviction};
use crate::assignment::Assignment;
use crate::context::Context;
use crate::inputs::CopyReport;
use crate::notes::Notes;
use crate::{job, taints};

/// When not all clusters can be left at once, so many are tried one by one. Each try is a whole
/// search, so this bounds the time of one decision.
const MOST_TRIED_ALONE: usize = 16;

/// The evictions that have somewhere to go, and the placement that follows from them.
pub(crate) fn carry_out(
    cx: &Context,
    due: &[Eviction],
    place_without: impl Fn(&[Eviction]) -> Option<Assignment>,
) -> Option<(Vec<Eviction>, Assignment)> {
    if due.is_empty() || is_paused(cx) {
        return None;
    }
    let try_out = |evictions: Vec<Eviction>| {
        let placed = place_without(&evictions)?;
        is_better(cx, due, &evictions, &placed).then_some((evictions, placed))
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

/// The evictions that end the hold on a move, whose new copies could not start otherwise.
pub(crate) fn of_held_copies<'a>(cx: &Context<'a>, notes: &mut Notes<'a>) -> Vec<Eviction> {
    let mut due = cluster::due_while_held(cx, notes);
    let waits_to_grow = |(cluster, share): (usize, i32)| {
        let is_short = |it: &CopyReport| it.is_standby || it.inheritable < Some(share);
        cx.clusters[cluster].is_ready() && cx.copy(cluster).is_none_or(is_short)
    };
    due.retain(|_| !is_paused(cx) && cx.current().any(waits_to_grow));
    due
}

/// Says why evictions that are due have not been carried out.
pub(crate) fn note_stuck<'a>(cx: &Context<'a>, due: &[Eviction], notes: &mut Notes<'a>) {
    if due.is_empty() {
        return;
    }
    let obstacle = if is_paused(cx) {
        "failover is paused while more than half of the clusters are down"
    } else if job::has_fixed_division(cx) {
        "no other cluster can take over this share of the Job as it is"
    } else {
        "no other cluster can take its place"
    };
    for Eviction { cluster, cause } in due {
        notes.add(cx.name(*cluster), format!("{cause}, but {obstacle}"));
    }
}

/// With most of the fleet down, the fault is more likely the hub's own network.
fn is_paused(cx: &Context) -> bool {
    let fleet = || (cx.clusters.iter()).filter(|it| it.metadata.deletion_timestamp.is_none());
    fleet().filter(|it| taints::is_down(it)).count() * 2 > fleet().count()
}

/// A taint asks for a cluster to be emptied, so it is enough that the workload lives on elsewhere.
/// Leaving a failure only helps if another cluster takes over.
fn is_better(cx: &Context, due: &[Eviction], evictions: &[Eviction], placed: &Assignment) -> bool {
    let is_sound = |(cluster, _): &(usize, i32)| {
        cx.clusters[*cluster].is_ready() && due.iter().all(|it| it.cluster != *cluster)
    };
    let gains = (placed.shares.iter()).filter(|(it, share)| cx.shares[*it] < Some(*share));
    let failures = (evictions.iter()).filter(|it| !matches!(it.cause, Cause::Taint(_)));
    let gains_needed = match cx.shape.is_divided() {
        true => failures.count().min(1),
        false => failures.count(),
    };
    placed.missing == 0
        && gains.count() >= gains_needed
        && placed.shares.iter().any(is_sound)
        && !job::is_disturbed_by(cx, placed)
}
