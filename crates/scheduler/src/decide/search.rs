//! Chooses the clusters of a binding that is placed by itself, and the evictions to carry out.

use super::choice::Choice;
use crate::assignment::{Assignment, Pass, Unmet};
use crate::context::Context;
use crate::failover::eviction::{Cause, Eviction};
use crate::failover::failback::Avoided;
use crate::filter::Filtered;
use crate::inputs::CopyPhase;
use crate::notes::Notes;
use crate::place::{Attempt, place};
use crate::rejection::Rejection;
use crate::{companion, failover, job, limits, restart};

pub(super) fn choose(
    cx: &Context,
    filtered: &Filtered,
    avoided: &Avoided,
) -> (Choice, Vec<Eviction>) {
    let without_evictions = |found| (Choice::of(cx, found), Vec::new());
    if job::is_finished(cx) {
        return (Choice::Pin, Vec::new());
    }
    if let Err(error) = cx.placement.validate().and(limits::validate(cx)) {
        return without_evictions(Err(Unmet::Malformed(error.to_string())));
    }
    let due = due_evictions(cx, filtered, avoided, &mut Notes::default());
    if due.is_empty()
        && !cx.is_triggered()
        && let Some(placed) = restart::resume(cx)
    {
        return without_evictions(Ok(placed));
    }
    let search = |evictions: &[Eviction]| search(cx, filtered, avoided, evictions);
    match failover::carry_out(cx, &due, |evictions| search(evictions).ok()) {
        Some((evictions, placed)) => (Choice::Place(placed), evictions),
        None => without_evictions(search(&[])),
    }
}

/// The targets that are to be left now, each for one cause.
pub(super) fn due_evictions<'a>(
    cx: &Context<'a>,
    filtered: &Filtered,
    avoided: &Avoided,
    notes: &mut Notes<'a>,
) -> Vec<Eviction> {
    if job::is_finished(cx) {
        return Vec::new();
    }
    let mut due = failover::cluster::due(cx, filtered, notes);
    due.extend(failover::application::due(cx, &avoided.by_name, notes));
    let hosts = companion::hosts(cx, filtered);
    due.retain(|it| !hosts.contains(&it.cluster));
    due.sort_by_key(|it| it.cluster);
    due.dedup_by_key(|it| it.cluster);
    due
}

/// Tries the pass that is called for, then a steady one, then one that also uses the avoided
/// clusters: waiting to fail back is no reason to leave replicas without a place.
fn search(
    cx: &Context,
    filtered: &Filtered,
    avoided: &Avoided,
    evictions: &[Eviction],
) -> Result<Assignment, Unmet> {
    let evicted: Vec<usize> = evictions.iter().map(|it| it.cluster).collect();
    let barred = avoided.clusters(cx);
    // There is nothing to gain where a copy still fails, or from trading one failure for another.
    let leaves_a_failure = evictions.iter().any(|it| it.cause == Cause::Application);
    let mut futile = barred.clone();
    futile.retain(|it| {
        let has_failed = avoided.rejection(cx.name(*it)) == Some(Rejection::FailedThere);
        let still_fails = (cx.copy(*it)).is_some_and(|copy| copy.phase == CopyPhase::Failing);
        has_failed && (leaves_a_failure || still_fails)
    });

    let attempt = |pass, returning, barred| Attempt {
        pass,
        returning,
        barred,
        evicted: &evicted,
    };
    let is_fresh = cx.is_triggered() || cx.has_new_strategy();
    let called_for = match avoided.returning.as_slice() {
        _ if is_fresh => Some(attempt(Pass::Fresh, &[], &barred)),
        [] => None,
        returning => Some(attempt(Pass::Failback, returning, &barred)),
    };
    let steady = Some(attempt(Pass::Steady, &[], &barred));
    let last_resort = (futile != barred).then(|| attempt(Pass::Steady, &[], &futile));

    let mut result = Err(Unmet::NoFit);
    for attempt in [called_for, steady, last_resort].into_iter().flatten() {
        result = place(cx, filtered, attempt);
        if result.as_ref().is_ok_and(|placed| placed.missing == 0) {
            break;
        }
    }
    result
}
