//! The whole decision about one binding, as a pure function.

mod choice;
mod explain;
mod search;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Decision, Growth, Placement, TargetCluster};

use self::choice::Choice;
use self::explain::Explanation;
use crate::assignment::Assignment;
use crate::context::Context;
use crate::failover::eviction::Eviction;
use crate::failover::failback::Avoided;
use crate::failover::{self, application, tasks};
use crate::notes::Notes;
use crate::rejection::Rejection;
use crate::{Inputs, Outcome, companion, filter, reservation, restart};

/// Two or three are enough. The bound only keeps a fault in the rules from becoming an endless loop.
const MOST_ROUNDS: usize = 8;

/// Decides where a binding's replicas go. Deciding again on the result changes nothing.
///
/// Evictions and minimums are judged against the current shares, so what could not be met with the
/// old shares may be met with the new ones. A change that leaves something unmet is therefore
/// decided again at once, and no member is ever sent the step in between.
pub fn decide(inputs: &Inputs) -> Outcome {
    decide_within(inputs, MOST_ROUNDS)
}

fn decide_within(inputs: &Inputs, rounds: usize) -> Outcome {
    let (outcome, is_a_change) = decide_once(inputs);
    let is_met = outcome.decision.failure.is_none() && outcome.decision.note.is_empty();
    if is_met || !is_a_change || rounds == 1 {
        return outcome;
    }
    let next = inputs.with_binding(outcome.applied_to(&inputs.binding));
    outcome.followed_by(decide_within(&next, rounds - 1))
}

/// Also says whether the targets or the spec have changed since the last decision.
fn decide_once(inputs: &Inputs) -> (Outcome, bool) {
    let everywhere = Placement::default();
    let placement = inputs.binding.spec.placement.as_ref();
    let cx = &Context::new(inputs, placement.unwrap_or(&everywhere));
    let filtered = &filter::filter(cx);

    // Choose. What follows its workloads avoids no cluster itself, and fails back when they do.
    let followed = companion::follow(cx, filtered);
    let is_alone = followed.is_none();
    let mut avoided = Avoided::default();
    let (choice, evictions, following) = match followed {
        Some(it) => (Choice::Place(it.placed), it.evictions, Some(it.record)),
        None => {
            avoided = Avoided::review(cx, filtered);
            let (own, evictions) = search::choose(cx, filtered, &avoided);
            let joined = companion::beside_workloads(cx, filtered, own.placed());
            let choice = joined.map_or(own, Choice::Place);
            (choice, evictions, companion::record_alone(cx))
        }
    };

    // Remember what later decisions need.
    let (clusters, placed) = (choice.targets(cx), choice.placed());
    let after = &cx.moved_to(&clusters);
    let is_moved = after.targets != cx.targets;
    if let Some(placed) = placed.filter(|_| is_moved && is_alone) {
        avoided.record(cx, filtered, &evictions, placed);
    }
    avoided.record_health(after);
    let is_failback = placed.is_some_and(|placed| is_failback(cx, &avoided, placed));
    let left = dropped(cx, placed.filter(|_| is_failback || !evictions.is_empty()));
    let failed_back = if is_failback { &left[..] } else { &[] };

    // Explain.
    let mut notes = Notes::default();
    let stuck = search::due_evictions(after, filtered, &avoided, &mut notes);
    failover::note_stuck(after, &stuck, &mut notes);
    avoided.explain(after, &mut notes);
    let mut with_tasks = failover::of_held_copies(after, &mut notes);
    with_tasks.retain(|held| evictions.iter().all(|it| it.cluster != held.cluster));
    with_tasks.extend(evictions.iter().cloned());
    let explanation = Explanation {
        cx: after,
        filtered,
        avoided: &avoided,
        choice: &choice,
    };
    explanation.note(&mut notes);
    let (note, rejected) = (notes.to_string(), explanation.rejected());
    let mut evicted = Notes::default();
    (evictions.iter()).for_each(|it| evicted.add(cx.name(it.cluster), &it.cause));

    let digest = cx.spec.scheduling_inputs();
    let is_a_change = is_moved || digest != cx.previous.inputs;
    let changed_at = is_a_change.then(|| cx.this_second());
    let failing = application::failing(after).map(|(it, since)| (cx.name(it).into(), since));
    let unserved = (rejected.iter()).filter(|(_, why)| *why == Rejection::ApiMissing);
    let mut decision = Decision {
        inputs: digest,
        at: changed_at.unwrap_or(cx.previous.at),
        affinity_name: affinity_name(cx, placed),
        failure: explanation.failure(&rejected, &note),
        unbraked: exempt_from_brake(cx, &evictions, &left, &clusters),
        kept_outside: Vec::new(),
        note,
        rescheduled_for: cx.spec.reschedule_triggered_at.clone(),
        growth: (placed.and_then(|it| growth(cx, it))).or_else(|| cx.previous.growth.clone()),
        avoided: avoided.by_name,
        failing_since: failing.collect(),
        following,
        unserved: unserved.map(|(name, _)| name.clone()).collect(),
    };
    // Any other choice has only clusters of the term in use, or is a failure.
    if matches!(choice, Choice::Pin) || !is_alone {
        let labels = inputs.namespace_labels.as_ref();
        let targets = after.current().map(|(cluster, _)| cx.clusters[cluster]);
        let outside = targets.filter(|it| !decision.accounts_for(it, cx.spec, labels));
        decision.kept_outside = outside.map(|it| it.name().to_owned()).collect();
    }
    let outcome = Outcome {
        tasks: tasks::for_targets(cx, &with_tasks, failed_back, &clusters),
        decision,
        follows_placement: matches!(choice, Choice::Place(_) | Choice::Remove),
        rejected,
        evicted: evicted.to_string(),
        abandoned: restart::abandoned(cx, &clusters),
        recheck: notes.recheck,
        used_capacity: cx.room.was_used(),
        clusters,
    };
    (outcome, is_a_change)
}

fn is_failback(cx: &Context, avoided: &Avoided, placed: &Assignment) -> bool {
    let gains = |cluster: &usize| placed.share(*cluster) > cx.shares[*cluster];
    avoided.ended.iter().any(gains) || cx.active_term().is_some_and(|it| placed.term < it)
}

/// The targets that a placement drops. None counts if the policy was edited at the same moment:
/// what an edit removes is the brake's business.
fn dropped(cx: &Context, placed: Option<&Assignment>) -> Vec<usize> {
    let Some(placed) = placed.filter(|_| !cx.is_edited()) else {
        return Vec::new();
    };
    let current = cx.current().map(|(cluster, _)| cluster);
    current.filter(|it| placed.share(*it).is_none()).collect()
}

/// The clusters that were left by failover, failback or a drain, for as long as they have a Work.
fn exempt_from_brake(
    cx: &Context,
    evictions: &[Eviction],
    left: &[usize],
    targets: &[TargetCluster],
) -> Vec<String> {
    let mut names: BTreeSet<&str> = cx.previous.unbraked.iter().map(String::as_str).collect();
    names.extend(evictions.iter().map(|it| cx.name(it.cluster)));
    names.extend(left.iter().map(|it| cx.name(*it)));
    names.retain(|name| cx.inputs.copies.contains_key(*name));
    names.retain(|name| targets.iter().all(|it| it.name != *name));
    names.into_iter().map(str::to_owned).collect()
}

fn affinity_name(cx: &Context, placed: Option<&Assignment>) -> String {
    let Some(placed) = placed else {
        return cx.previous.affinity_name.clone();
    };
    let term = cx.placement.cluster_affinities.get(placed.term);
    term.map_or(String::new(), |it| it.affinity_name.clone())
}

/// The replicas that a placement adds, with those of the last growth that are still reserved.
/// `None` if it adds none.
fn growth(cx: &Context, placed: &Assignment) -> Option<Growth> {
    let added = |&(cluster, share): &(usize, i32)| {
        let before = cx.shares[cluster].map_or(0, |it| cx.shape.units(it));
        let added = cx.shape.units(share) - before;
        (added > 0).then(|| (cx.name(cluster).to_owned(), added))
    };
    let mut replicas: BTreeMap<String, i32> = placed.shares.iter().filter_map(added).collect();
    if replicas.is_empty() {
        return None;
    }
    let (binding, at) = (&cx.inputs.binding, cx.inputs.now);
    for part in (cx.previous.growth.iter()).flat_map(|it| reservation::parts(binding, it)) {
        if (cx.find(&part.cluster)).is_some_and(|it| part.is_pending(cx.clusters[it], at)) {
            let sum = replicas.entry(part.cluster).or_default();
            *sum = sum.saturating_add(part.replicas);
        }
    }
    Some(Growth { at, replicas })
}
