//! Writes a Work's status from the state of its copies.

mod copies;
mod events;
mod news;
mod record;

use flotilla_api::conditions::{
    self, APPLIED, BLOCKED, CONTESTED, DISPATCHING, DRIFTED, HUB_BEHIND, INTERPRETED,
};
use flotilla_api::{Reason, Work, WorkStatus};
use flotilla_runtime::{Plan, Unknown, View, Write};
use jiff::Timestamp;

use crate::autoscaler;
use crate::diagnosis::DiagnosisSchedule;
use crate::drift::{self, Repairs};
use crate::sync::State;
use crate::wait::{POLL, Wait};
use copies::Copies;
pub(crate) use news::is_awaited;

/// What is remembered of a Work from one plan to the next.
#[derive(Default, PartialEq)]
pub(crate) struct Recent {
    pub(crate) repairs: Repairs,
    diagnosis: Option<DiagnosisSchedule>,
}

pub(crate) fn plan(
    work: &Work,
    states: &[State],
    view: View<'_>,
    recent: &mut Recent,
) -> Result<Plan, Unknown> {
    let (now, mut plan) = (view.now(), Plan::idle());
    let before = work.status.clone().unwrap_or_default();
    let wait = states.iter().find_map(State::wait);
    let copies = Copies::read(states, &before, view)?;
    let mut report = record::of(work, states, &copies.statuses, wait);
    if let Some(State::InSync(copy) | State::Shared(copy, _)) = states.first() {
        report.autoscaled = autoscaler::report(work, copy, view)?;
        plan.recheck = report
            .autoscaled
            .as_ref()
            .and_then(autoscaler::end_of_grace);
    }
    let is_readable = copies.script_failure.is_none();
    let unhealthy = copies
        .first_unhealthy(states)
        .filter(|_| wait.is_none() && is_readable);
    let mut status = WorkStatus {
        manifest_statuses: copies.statuses,
        flotilla: Some(report),
        ..before.clone()
    };
    set_delivery_conditions(&mut status, work, wait, now);

    let fight = recent.repairs.fight(now).map(|(fight, next)| {
        plan.recheck_at(next);
        let advice = "Stop that writer, or take the field out of the template";
        let message = format!("{fight}; it is repaired only every 30 s. {advice}");
        (Reason::FieldFight, message)
    });
    let list = &mut status.conditions;
    let mut writer = conditions::Writer::new(list, None, now);
    writer.set_or_remove(CONTESTED, true, fight);
    writer.set_or_remove(INTERPRETED, false, copies.script_failure);
    if let Some(next) =
        DiagnosisSchedule::report(&mut recent.diagnosis, work, unhealthy, view, list)?
    {
        plan.recheck_at(next);
    }
    if wait.is_some_and(Wait::needs_polling) || !is_readable {
        plan.recheck_at(now + POLL);
    }
    if status != before && view.may_report(news::of(states, &before, &status, view)?) {
        plan.writes.extend(write(work, status));
    }
    Ok(plan)
}

/// For a member that cannot be looked at. What was applied before it went stays as reported.
pub(crate) fn out_of_reach(work: &Work, wait: &Wait, now: Timestamp) -> Plan {
    if work.current_report().is_some() && conditions::is_true(work.conditions(), APPLIED) {
        return Plan::idle();
    }
    let mut status = work.status.clone().unwrap_or_default();
    let report = status.flotilla.insert(record::carried_over(work));
    if let Wait::HubBehind(Some(stamp)) = wait {
        report.ahead = Some(stamp.to_string());
    }
    set_delivery_conditions(&mut status, work, Some(wait), now);
    Plan::of(write(work, status))
}

fn write(work: &Work, status: WorkStatus) -> Option<Write> {
    let write = Write::new_status(work, &work.status.as_ref(), &Some(&status))?;
    Some(write.with_notices(events::of(work, &status)))
}

fn set_delivery_conditions(
    status: &mut WorkStatus,
    work: &Work,
    wait: Option<&Wait>,
    now: Timestamp,
) {
    let says = |wait: &Wait| (wait.reason(), wait.to_string());
    let (reason, message) = wait.map_or((Reason::AppliedSuccessful, "applied".into()), says);
    let blocked = wait.and_then(|wait| Some((wait.exact_reason()?, wait.to_string())));
    let is_suspended = work.spec.suspend_dispatching;
    let dispatching = match is_suspended {
        true => says(&Wait::Suspended),
        false => (Reason::Dispatching, "not suspended".into()),
    };
    let drift = status.flotilla.as_ref().and_then(|it| it.drift.as_ref());
    let drifted = drift.map(|it| (Reason::ChangedInMember, drift::summary(it)));
    let behind = wait.filter(|wait| matches!(wait, Wait::HubBehind(_)));
    let behind = behind.map(|it| (Reason::CopyIsNewer, it.to_string()));
    let mut writer = conditions::Writer::new(&mut status.conditions, work.metadata.generation, now);
    writer.set(APPLIED, wait.is_none(), reason, &message);
    writer.set_or_remove(BLOCKED, true, blocked);
    writer.set(DISPATCHING, !is_suspended, dispatching.0, &dispatching.1);
    writer.set_or_remove(DRIFTED, true, drifted);
    writer.set_or_remove(HUB_BEHIND, true, behind);
}
