//! The whole decision about one binding, as a pure function.

mod verdict;

use std::collections::BTreeSet;

use flotilla_api::{
    Decision, EvictionTask, Placement, ResourceBinding, TargetCluster, conditions, keys,
};
use jiff::Timestamp;

use crate::case::{Case, Waits};
use crate::eviction::{self, Cause, Eviction};
use crate::failback::Absences;
use crate::filter::{self, Survey};
use crate::place::{Attempt, Pass, Placed, Unplaced, place};
use crate::{
    CopyState, Inputs, Rejection, application, companion, job, limits, rejection, reservation,
    resumption, tasks,
};
use verdict::Verdict;

/// What the scheduler wants a binding to say, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// In the order of their names.
    pub clusters: Vec<TargetCluster>,
    pub tasks: Vec<EvictionTask>,
    pub decision: Decision,
    /// Whether `clusters` follow from the present placement, as opposed to being held.
    pub follows_placement: bool,
    /// Each cluster that gets nothing, or may not grow, in the order of their names.
    pub rejected: Vec<(String, Rejection)>,
    /// The clusters that this decision evicts, with the cause of each; empty if none.
    pub evicted: String,
    /// The clusters with data of an earlier template of its name, in which it does not start again.
    pub abandoned: Vec<String>,
    /// When a timer runs out.
    pub recheck: Option<Timestamp>,
    /// Whether the clusters' capacity and the reservations played a part.
    pub used_capacity: bool,
}

impl Outcome {
    /// The binding with this outcome written into it.
    pub fn applied_to(&self, binding: &ResourceBinding) -> ResourceBinding {
        let mut binding = binding.clone();
        binding.spec.clusters.clone_from(&self.clusters);
        binding.spec.graceful_eviction_tasks.clone_from(&self.tasks);
        binding.set_decision(Some(&self.decision));
        if let (true, Ok(json)) = (
            self.follows_placement,
            serde_json::to_string(&binding.spec.placement),
        ) {
            binding
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(keys::APPLIED_PLACEMENT.to_owned(), json);
        }
        binding
    }
}

/// Decides where a binding's replicas go. Deciding again on the result changes nothing.
pub fn decide(inputs: &Inputs) -> Outcome {
    let everywhere = Placement::default();
    let case = &Case::new(
        inputs,
        inputs
            .binding
            .spec
            .placement
            .as_ref()
            .unwrap_or(&everywhere),
    );
    let survey = &filter::survey(case);
    let followed = companion::follow(case, survey);
    // What follows its workloads fails back when they do.
    let is_alone = followed.is_none();
    let mut absences = Absences::default();
    let (evictions, verdict, following) = match followed {
        Some(it) => (it.evictions, Verdict::Place(it.placed), Some(it.record)),
        None => {
            absences = Absences::review(case, survey);
            let (evictions, own) = judge(case, survey, &absences);
            let joined = companion::beside_workloads(case, survey, own.placed());
            let verdict = joined.map_or(own, Verdict::Place);
            (evictions, verdict, companion::record_alone(case))
        }
    };

    let (clusters, placed) = (verdict.targets(case), verdict.placed());
    let settled = &case.moved_to(&clusters);
    let is_moved = settled.targets != case.targets;
    if let Some(placed) = placed.filter(|_| is_moved && is_alone) {
        absences.record(case, survey, &evictions, placed);
    }
    absences.record_health(settled);

    let mut waits = Waits::default();
    let stuck = due(settled, survey, &absences, &mut waits);
    eviction::note_stuck(settled, &stuck, &mut waits);
    absences.explain(settled, &mut waits);
    verdict.explain(settled, survey, &mut waits);
    let note = rejection::by_cause(&waits.notes);
    let rejected = verdict.rejected(case, survey, &absences.barred(case));

    let shortfall =
        placed.and_then(|placed| limits::shortfall(case, survey, &absences.barred(case), placed));

    let digest = case.spec.scheduling_inputs();
    let is_news = is_moved || digest != case.previous.inputs;
    let is_failback = placed.is_some_and(|placed| is_failback(case, &absences, placed));
    let left = left_unasked(
        case,
        placed.filter(|_| is_failback || !evictions.is_empty()),
    );
    let mut unbraked = unbraked(case, &evictions, &left);
    unbraked.retain(|name| {
        inputs.copies.contains_key(name) && clusters.iter().all(|it| it.name != *name)
    });
    let decision = Decision {
        inputs: digest,
        at: if is_news {
            conditions::whole_seconds(inputs.now).0
        } else {
            case.previous.at
        },
        affinity_name: affinity_name(case, placed),
        failure: verdict.failure(case, &rejected, &note).or(shortfall),
        unbraked,
        note,
        rescheduled_for: case.spec.reschedule_triggered_at.clone(),
        growth: reservation::growth(case, placed.map_or(&[], |placed| &placed.shares)),
        avoided: absences.avoided,
        failing_since: application::timers(settled),
        following,
    };
    Outcome {
        tasks: tasks::after(
            case,
            &evictions,
            if is_failback { &left } else { &[] },
            &clusters,
        ),
        decision,
        follows_placement: verdict.follows_placement(),
        rejected,
        evicted: describe(case, &evictions),
        abandoned: resumption::abandoned(case, &clusters),
        recheck: waits.recheck,
        used_capacity: case.room.was_used(),
        clusters,
    }
}

/// The evictions to carry out, and what becomes of the targets.
fn judge(case: &Case, survey: &Survey, absences: &Absences) -> (Vec<Eviction>, Verdict) {
    if job::is_finished(case) {
        return (Vec::new(), Verdict::Pin);
    }
    if let Err(flaw) = case.placement.validate().and(limits::validate(case)) {
        return (
            Vec::new(),
            Verdict::of(case, Err(Unplaced::Malformed(flaw.to_string()))),
        );
    }
    let search = Search {
        case,
        survey,
        returning: &absences.returning,
        barred: absences.barred(case),
    };
    let due = due(case, survey, absences, &mut Waits::default());
    if due.is_empty()
        && !case.is_triggered()
        && let Some(placed) = resumption::resume(case)
    {
        return (due, Verdict::of(case, Ok(placed)));
    }
    match eviction::carry_out(case, &due, |evictions| search.run(evictions).ok()) {
        Some((evictions, placed)) => (evictions, Verdict::Place(placed)),
        None => (Vec::new(), Verdict::of(case, search.run(&[]))),
    }
}

/// The targets that are to be left now, each for one cause.
fn due<'a>(
    case: &Case<'a>,
    survey: &Survey,
    absences: &Absences,
    waits: &mut Waits<'a>,
) -> Vec<Eviction> {
    if job::is_finished(case) {
        return Vec::new();
    }
    let mut due = eviction::due(case, survey, waits);
    due.extend(application::due(case, &absences.avoided, waits));
    let hosts = companion::hosts(case, survey);
    due.retain(|it| !hosts.contains(&it.cluster));
    due.sort_by_key(|it| it.cluster);
    due.dedup_by_key(|it| it.cluster);
    due
}

struct Search<'a> {
    case: &'a Case<'a>,
    survey: &'a Survey,
    returning: &'a [usize],
    barred: Vec<(usize, Rejection)>,
}

impl Search<'_> {
    /// Tries the pass that is called for, then a steady one, then one that also uses the avoided
    /// clusters: waiting to fail back is no reason to leave replicas without a place.
    fn run(&self, evictions: &[Eviction]) -> Result<Placed, Unplaced> {
        let Self {
            case,
            survey,
            returning,
            barred,
        } = self;
        let evicted: Vec<usize> = evictions.iter().map(|it| it.cluster).collect();
        let steady = Attempt {
            pass: Pass::Steady,
            returning: &[],
            barred,
            evicted: &evicted,
        };
        let called_for = if case.is_triggered() || case.has_new_strategy() {
            Some(Attempt {
                pass: Pass::Fresh,
                ..steady
            })
        } else {
            (!returning.is_empty()).then_some(Attempt {
                pass: Pass::Failback,
                returning,
                ..steady
            })
        };
        // There is nothing to gain where a copy still fails, or from trading one failure for another.
        let is_failing = evictions.iter().any(|it| it.cause == Cause::Application);
        let is_futile = |(cluster, why): &&(usize, Rejection)| {
            let copy = case.inputs.copies.get(case.name(*cluster));
            *why == Rejection::FailedThere
                && (is_failing || copy.is_some_and(|it| it.state == CopyState::Failing))
        };
        let firm: Vec<_> = barred.iter().filter(is_futile).cloned().collect();
        let last_resort = (firm.len() < barred.len()).then_some(Attempt {
            barred: &firm,
            ..steady
        });

        let mut result = Err(Unplaced::NoFit);
        for attempt in called_for.into_iter().chain([steady]).chain(last_resort) {
            result = place(case, survey, attempt);
            if result.as_ref().is_ok_and(|placed| placed.missing == 0) {
                break;
            }
        }
        result
    }
}

fn is_failback(case: &Case, absences: &Absences, placed: &Placed) -> bool {
    let gains = |cluster: &usize| placed.share(*cluster) > case.shares[*cluster];
    absences.ended.iter().any(gains)
        || case
            .active_term()
            .is_some_and(|active| placed.term < active)
}

/// The targets that a placement drops. None counts if the policy was edited at the same moment:
/// what an edit removes is the brake's business.
fn left_unasked(case: &Case, placed: Option<&Placed>) -> Vec<usize> {
    let Some(placed) = placed.filter(|_| !case.is_edited()) else {
        return Vec::new();
    };
    let current = case.current().map(|(cluster, _)| cluster);
    current.filter(|it| placed.share(*it).is_none()).collect()
}

/// The clusters left by failover, failback or a drain, now or before.
fn unbraked(case: &Case, evictions: &[Eviction], left: &[usize]) -> Vec<String> {
    let mut names: BTreeSet<&str> = case.previous.unbraked.iter().map(String::as_str).collect();
    names.extend(evictions.iter().map(|it| case.name(it.cluster)));
    names.extend(left.iter().map(|it| case.name(*it)));
    names.into_iter().map(str::to_owned).collect()
}

fn affinity_name(case: &Case, placed: Option<&Placed>) -> String {
    let Some(placed) = placed else {
        return case.previous.affinity_name.clone();
    };
    let term = case.placement.cluster_affinities.get(placed.term);
    term.map(|term| term.affinity_name.clone())
        .unwrap_or_default()
}

fn describe(case: &Case, evictions: &[Eviction]) -> String {
    let mut causes = Waits::default();
    evictions
        .iter()
        .for_each(|it| causes.note(case.name(it.cluster), it.cause.to_string()));
    rejection::by_cause(&causes.notes)
}
