//! Brings one manifest to its member: the next write, or the state that it rests in.

mod adoption;
mod baseline;
mod body;
mod create;
pub(crate) mod defaults;
mod delivery;
mod ownership;
mod refusals;
pub(crate) mod replacement;
mod shrinking;
mod update;
mod writing;

use std::sync::Arc;

use flotilla_api::{Reason, conditions};
use flotilla_runtime::{Action, Attempt, Live, Object, Target, Unknown};
use serde_json::json;

use crate::autoscaler;
use crate::drift::Repairs;
use crate::markers::Markers;
use crate::wait::Wait;
pub(crate) use baseline::baseline;
use baseline::{is_from_this_manifest, untouched};
use create::create;
pub(crate) use delivery::{Delivery, State, Step, identity, reports_drift};
use delivery::{Stop, feed};
pub(crate) use ownership::hub_behind;
use ownership::is_a_namespace_of_its_own;
use refusals::Refusals;
use update::update;
use writing::after_last_attempt;

pub(crate) fn step(delivery: Delivery<'_>, repairs: &mut Repairs) -> Result<Step, Unknown> {
    let mut ours = None;
    match next(delivery, &mut ours, repairs) {
        Ok(step) => Ok(step),
        Err(Stop::Wait(wait)) => Ok(Step::Rest(State::Waiting(wait, ours))),
        Err(Stop::Unknown) => Err(Unknown::Pending),
    }
}

fn next(
    delivery: Delivery<'_>,
    ours: &mut Option<Arc<Object>>,
    repairs: &mut Repairs,
) -> Result<Step, Stop> {
    let (work, view, target) = (delivery.work, delivery.view, delivery.target()?);
    let feed = feed(&target.site, &target.kind);
    let cached = view.object(&feed, &target.namespace, &target.name)?;
    if (cached.iter()).any(|found| is_a_namespace_of_its_own(delivery, found)) {
        return Ok(Step::Rest(State::Theirs));
    }
    let cached = cached
        .map(|copy| (Markers::of(&copy), copy))
        .filter(|(markers, _)| markers.names_hub(&delivery.member.hub));
    *ours = cached.as_ref().map(|(_, copy)| copy.clone());
    let current = cached.filter(|(markers, copy)| is_from_this_manifest(delivery, markers, copy));
    if let Some((_, copy)) = &current
        && let Some(state) = untouched(delivery, copy, &target)
        && !autoscaler::is_overdue(work, view.now())
    {
        return Ok(Step::Rest(state));
    }
    if ours.is_none() && has_finished(delivery)? {
        return Ok(Step::Rest(State::Finished));
    }
    let refusals = Refusals::of(view, &target);
    if let Some(last) = refusals.last()
        && !refusals.allow_another_attempt()
    {
        return after_last_attempt(delivery, &target, &refusals, last);
    }
    if refusals.last().is_none() && has_passed_its_dry_run(delivery, &target) {
        return Err(Wait::DryRunAccepted.into());
    }
    // Reporting drift takes no write, so it goes on while writes are held.
    let hold = match why_not_now(delivery, ours.as_deref())? {
        Some(wait) if current.is_none() || !reports_drift(work) => return Err(wait.into()),
        hold => hold,
    };
    // The cache holds only what carries our label, so it cannot see a conflict.
    let step = match view.live(&target)? {
        Live::Found(live) => update(delivery, &target, live, repairs)?,
        Live::Absent => create(delivery, target, repairs)?,
        Live::KindMissing => return Err(delivery.kind_missing().into()),
    };
    match (step, hold) {
        (Step::Write(_), Some(wait)) => Err(wait.into()),
        (step, _) => Ok(step),
    }
}

/// Why nothing may be written for now.
fn why_not_now(delivery: Delivery<'_>, ours: Option<&Object>) -> Result<Option<Wait>, Unknown> {
    if delivery.work.spec.suspend_dispatching {
        return Ok(Some(Wait::Suspended));
    }
    let Some(wait) = delivery.member.why_not_writable(delivery.view)? else {
        return Ok(None);
    };
    // A copy that is ahead says so now, so that one acceptance covers it and its cluster.
    let own = ours.map(|copy| hub_behind(&Markers::of(copy), delivery.work, delivery.view));
    Ok(own.transpose()?.flatten().or(Some(wait)))
}

fn has_finished(delivery: Delivery<'_>) -> Result<bool, Unknown> {
    let work = delivery.work;
    let is_this_job = (work.origin().zip(work.report())).is_some_and(|(origin, report)| {
        origin.template.id().is("batch", "Job") && report.template_uid == origin.template.uid
    });
    let status =
        (work.status.as_ref()).and_then(|it| it.manifest_statuses.first()?.status.as_ref());
    Ok(is_this_job && (delivery.interpreter()?).is_finished(&json!({"status": status})))
}

fn has_passed_its_dry_run(delivery: Delivery<'_>, target: &Target) -> bool {
    let applied = conditions::find(delivery.work.conditions(), conditions::APPLIED);
    let is_reported = delivery.work.current_report().is_some()
        && applied.is_some_and(|applied| applied.reason == Reason::DryRunAccepted);
    let has_passed = delivery.view.outcomes_of(target).any(|outcome| {
        let write = &outcome.write;
        outcome.result.is_ok()
            && matches!(
                (&write.action, write.attempt),
                (Action::DryRun(_), _) | (Action::DryRunCreate(_), Attempt::Fallback)
            )
    });
    delivery.is_standby() && (is_reported || has_passed)
}
