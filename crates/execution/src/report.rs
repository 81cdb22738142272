//! Writes a Work's status from the state of its copies.

mod events;
mod news;

use flotilla_api::{
    Condition, Health, ManifestIdentifier, ManifestStatus, Reason, Report, Uid, Work, WorkStatus,
    conditions, keys,
};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{News, Object, Plan, Unknown, View, Write};
use jiff::Timestamp;
use serde_json::json;

use crate::autoscaler;
use crate::diagnosis::{DiagnosisSchedule, is_an_idle_job};
use crate::drift::{self, Repairs};
use crate::markers::Markers;
use crate::sync::{State, baseline, reports_drift};
use crate::wait::{POLL, Wait};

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
    let now = view.now();
    let mut plan = Plan::idle();
    let before = work.status.clone().unwrap_or_default();
    let mut status = before.clone();
    let wait = states.iter().find_map(|state| match state {
        State::Waiting(wait, _) => Some(wait),
        _ => None,
    });

    let mut unread = None;
    status.manifest_statuses.clear();
    for (ordinal, state) in (0..).zip(states) {
        match copy_in(state) {
            Some(copy) => status
                .manifest_statuses
                .push(observe(copy, ordinal, view, &mut unread)?),
            None if matches!(state, State::Finished) => {
                let earlier = entry(&before.manifest_statuses, ordinal);
                status.manifest_statuses.extend(earlier.cloned())
            }
            None => {}
        }
    }
    let mut report = report(work, states, &status, wait);
    if let Some(State::InSync(copy) | State::Shared(copy, _)) = states.first() {
        report.autoscaled = autoscaler::report(work, copy, view)?;
        if let Some(end) = report
            .autoscaled
            .as_ref()
            .and_then(autoscaler::end_of_grace)
        {
            plan.recheck_at(end);
        }
    }
    report.occupied = matches!(
        wait,
        Some(Wait::Unmanaged(_) | Wait::OtherHub(..) | Wait::OtherWork(..))
    );
    status.flotilla = Some(report);
    set_conditions(&mut status, work, wait, now);
    match recent.repairs.fight(now) {
        Some((fight, next)) => {
            let message = format!(
                "{fight}; it is repaired only every 30 s. Stop that writer, or take the field out of the template"
            );
            conditions::set(
                &mut status.conditions,
                conditions::CONTESTED,
                true,
                Reason::FieldFight,
                message,
                None,
                now,
            );
            plan.recheck_at(next);
        }
        None => conditions::remove(&mut status.conditions, conditions::CONTESTED),
    }
    match &unread {
        Some((reason, error)) => conditions::set(
            &mut status.conditions,
            conditions::INTERPRETED,
            false,
            reason.clone(),
            error,
            None,
            now,
        ),
        None => conditions::remove(&mut status.conditions, conditions::INTERPRETED),
    }
    let unhealthy = first_unhealthy(states, &status).filter(|_| wait.is_none() && unread.is_none());
    let (ongoing, list) = (&mut recent.diagnosis, &mut status.conditions);
    if let Some(next) = DiagnosisSchedule::report(ongoing, work, unhealthy, view, list)? {
        plan.recheck_at(next);
    }
    if wait.is_some_and(Wait::needs_polling) || unread.is_some() {
        plan.recheck_at(now + POLL);
    }

    if status != before && view.may_report(news(states, &before, &status, view)?) {
        plan.writes.extend(write(work, status));
    }
    Ok(plan)
}

fn news(
    states: &[State],
    before: &WorkStatus,
    after: &WorkStatus,
    view: View<'_>,
) -> Result<News, Unknown> {
    Ok(match news::of(before, after) {
        News::Awaited if has_just_finished(states, before, view)? => News::Urgent,
        news => news,
    })
}

/// A Job that its member cleans up before this is reported would be run again.
fn has_just_finished(
    states: &[State],
    before: &WorkStatus,
    view: View<'_>,
) -> Result<bool, Unknown> {
    for (ordinal, state) in (0..).zip(states) {
        let Some(copy) = copy_in(state) else { continue };
        let kind = copy.kind();
        let interpreter = Interpreter::new(lookup::rules(view, kind.api_version(), kind.name())?);
        let earlier = entry(&before.manifest_statuses, ordinal).map(|it| &it.status);
        if interpreter.is_finished(&copy.value()?)
            && !interpreter.is_finished(&json!({"status": earlier}))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn entry(reported: &[ManifestStatus], ordinal: i64) -> Option<&ManifestStatus> {
    reported.iter().find(|it| it.identifier.ordinal == ordinal)
}

/// Whether others would act wrongly on what the Work says of its copies. Moves and failover go by
/// health, a staged rollout takes silence for failure at its deadline, and a Job is run again unless
/// it is known to have finished.
pub(crate) fn is_awaited(work: &Work, states: &[State], view: View<'_>) -> Result<bool, Unknown> {
    let is_staged = work.origin().is_some_and(|it| it.staged.is_some());
    if is_staged && work.current_report().is_none() {
        return Ok(true);
    }
    let reported = (work.status.as_ref()).map_or(&[][..], |it| &it.manifest_statuses);
    for (ordinal, state) in (0..).zip(states) {
        let Some(copy) = copy_in(state) else { continue };
        let earlier = entry(reported, ordinal);
        let kind = copy.kind();
        if earlier.is_none() && (kind.group(), kind.name()) != ("batch", "Job") {
            continue;
        }
        let interpreter = Interpreter::new(lookup::rules(view, kind.api_version(), kind.name())?);
        let object = copy.value()?;
        let health = interpreter.health(&object).unwrap_or_default();
        if earlier.is_some_and(|it| it.health != health) || interpreter.is_finished(&object) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a member that cannot be looked at. What was applied before it went stays as reported.
pub(crate) fn out_of_reach(work: &Work, wait: &Wait, now: Timestamp) -> Plan {
    if work.current_report().is_some()
        && conditions::is_true(work.conditions(), conditions::APPLIED)
    {
        return Plan::idle();
    }
    let mut status = work.status.clone().unwrap_or_default();
    let report = status.flotilla.insert(carried_over(work));
    if let Wait::HubBehind(Some(stamp)) = wait {
        report.ahead = Some(stamp.to_string());
    }
    set_conditions(&mut status, work, Some(wait), now);
    Plan::of(write(work, status))
}

fn write(work: &Work, status: WorkStatus) -> Option<Write> {
    let write = Write::new_status(work, &work.status.as_ref(), &Some(&status))?;
    Some(write.with_notices(events::of(work, &status)))
}

fn copy_in(state: &State) -> Option<&Object> {
    match state {
        State::InSync(copy) | State::Shared(copy, _) | State::Contested(copy) => Some(copy),
        State::Waiting(_, copy) => copy.as_deref(),
        State::Finished | State::Theirs => None,
    }
}

fn first_unhealthy<'a>(states: &'a [State], status: &WorkStatus) -> Option<&'a Object> {
    status.manifest_statuses.iter().find_map(|manifest| {
        let copy = copy_in(states.get(usize::try_from(manifest.identifier.ordinal).ok()?)?)?;
        (manifest.health != Health::Healthy || is_an_idle_job(copy)).then_some(copy)
    })
}

fn replicas(work: &Work) -> i32 {
    work.origin()
        .and_then(|origin| origin.share)
        .map_or(0, |share| share.replicas)
}

fn observe(
    copy: &Object,
    ordinal: i64,
    view: View<'_>,
    unread: &mut Option<(Reason, String)>,
) -> Result<ManifestStatus, Unknown> {
    let kind = copy.kind();
    let interpreter = Interpreter::new(lookup::rules(view, kind.api_version(), kind.name())?);
    let object = copy.value()?;
    let mut warn =
        |reason, error: flotilla_interpreter::Error| *unread = Some((reason, error.to_string()));
    let status = interpreter
        .reflect_status(&object)
        .map_err(|error| warn(Reason::ReflectStatusFailed, error));
    let health = interpreter
        .health(&object)
        .map_err(|error| warn(Reason::InterpretHealthFailed, error));
    let identifier = ManifestIdentifier {
        ordinal,
        group: kind.group().to_owned(),
        version: kind
            .api_version()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned(),
        kind: kind.name().to_owned(),
        resource: kind.plural().to_owned(),
        namespace: copy.namespace().to_owned(),
        name: copy.name().to_owned(),
    };
    let mut status = status.unwrap_or_default();
    status.iter_mut().for_each(flotilla_api::drop_nulls);
    Ok(ManifestStatus {
        identifier,
        status,
        health: health.unwrap_or_default(),
    })
}

/// The last report, as far as it still holds for the Work's present generation.
fn carried_over(work: &Work) -> Report {
    let mut report = work.report().cloned().unwrap_or_default();
    let generation = work.metadata.generation.unwrap_or_default();
    // A generation that went unreported may have been applied, with a smaller share.
    let is_unbroken = generation.saturating_sub(report.observed_generation) <= 1;
    report.proven_replicas = report
        .proven_replicas
        .filter(|_| is_unbroken)
        .map(|proven| proven.min(replicas(work)));
    report.observed_generation = generation;
    report.drift.take_if(|_| !reports_drift(work));
    report
}

fn report(work: &Work, states: &[State], status: &WorkStatus, wait: Option<&Wait>) -> Report {
    let mut report = carried_over(work);
    report.owned_fields.resize(states.len(), String::new());
    for (owned, state) in report.owned_fields.iter_mut().zip(states) {
        match state {
            State::InSync(copy) => *owned = baseline(work, copy).unwrap_or_default(),
            State::Shared(..) => owned.clear(),
            _ => {}
        }
    }
    match states.first() {
        Some(State::Shared(_, drift)) => report.drift.clone_from(drift),
        // The copy was not compared, so what was last seen of it stands.
        Some(State::Waiting(_, Some(_)) | State::Contested(_)) => {}
        _ => report.drift = None,
    }
    match states.first().map(|state| (state, copy_in(state))) {
        Some((_, Some(copy))) => {
            if *copy.uid() != report.copy_uid {
                (report.copy_uid, report.proven_replicas) = (copy.uid().clone(), None);
            }
            report.template_uid = Markers::of(copy)
                .get(keys::TEMPLATE_UID)
                .map(Uid::from)
                .unwrap_or_default();
        }
        Some((State::Finished, _)) => {}
        _ => report.proven_replicas = None,
    }
    match wait {
        None => {
            report.revision = work.origin().map(|origin| origin.template.revision.clone());
            (report.ahead, report.surplus_replicas) = (None, None);
            if status
                .manifest_statuses
                .iter()
                .all(|manifest| manifest.health == Health::Healthy)
            {
                report.proven_replicas = Some(replicas(work));
            }
        }
        Some(Wait::HubBehind(Some(stamp))) => report.ahead = Some(stamp.to_string()),
        Some(Wait::WouldShrink(replicas)) => report.surplus_replicas = Some(*replicas),
        Some(_) => {}
    }
    report
}

fn set_conditions(status: &mut WorkStatus, work: &Work, wait: Option<&Wait>, now: Timestamp) {
    let set = |list: &mut Vec<Condition>, type_, holds, reason: Reason, message: &str| {
        conditions::set(
            list,
            type_,
            holds,
            reason,
            message,
            work.metadata.generation,
            now,
        );
    };
    let list = &mut status.conditions;
    match wait {
        None => set(
            list,
            conditions::APPLIED,
            true,
            Reason::AppliedSuccessful,
            "applied",
        ),
        Some(wait) => set(
            list,
            conditions::APPLIED,
            false,
            wait.reason(),
            &wait.message(),
        ),
    }
    match wait.and_then(|wait| Some((wait.exact_reason()?, wait.message()))) {
        Some((reason, message)) => set(list, conditions::BLOCKED, true, reason, &message),
        None => conditions::remove(list, conditions::BLOCKED),
    }
    if work.spec.suspend_dispatching {
        set(
            list,
            conditions::DISPATCHING,
            false,
            Wait::Suspended.reason(),
            &Wait::Suspended.message(),
        );
    } else {
        set(
            list,
            conditions::DISPATCHING,
            true,
            Reason::Dispatching,
            "not suspended",
        );
    }
    let drifted = status.flotilla.as_ref().and_then(|it| it.drift.as_ref());
    match drifted.map(drift::summary) {
        Some(summary) => set(
            list,
            conditions::DRIFTED,
            true,
            Reason::ChangedInMember,
            &summary,
        ),
        None => conditions::remove(list, conditions::DRIFTED),
    }
    match wait {
        Some(wait @ Wait::HubBehind(_)) => set(
            list,
            conditions::HUB_BEHIND,
            true,
            Reason::CopyIsNewer,
            &wait.message(),
        ),
        _ => conditions::remove(list, conditions::HUB_BEHIND),
    }
}

#[cfg(test)]
mod tests {
    use flotilla_model::Model;

    use super::*;

    #[test]
    fn that_a_job_has_finished_is_urgent_once() {
        let mut model = Model::default();
        let kind = model.serve("batch/v1", "Job", true);
        let complete = json!([{"type": "Complete", "status": "True"}]);
        let mut before = WorkStatus::default();
        for (status, expected) in [
            (json!({"active": 1}), News::Awaited),
            (json!({"active": 2}), News::Awaited),
            (
                json!({"succeeded": 2, "conditions": complete}),
                News::Urgent,
            ),
            (
                json!({"succeeded": 3, "conditions": complete}),
                News::Awaited,
            ),
        ] {
            let job = json!({"metadata": {"name": "report"}, "status": status}).to_string();
            let job = Object::whole(&kind, &job).unwrap();
            let mut after = before.clone();
            let observed = model.look(|view| observe(&job, 0, view, &mut None));
            after.manifest_statuses = vec![observed.unwrap()];
            if before.manifest_statuses.is_empty() {
                before = after.clone();
            }
            let states = [State::InSync(job.into())];
            let found = model.look(|view| news(&states, &before, &after, view));
            assert_eq!(found, Ok(expected), "{status}");
            before = after;
        }
    }
}
