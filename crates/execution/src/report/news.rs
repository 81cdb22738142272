//! Whether a change of a Work's status may be held to the rate of status writes.

use flotilla_api::{Health, Report, Work, WorkStatus, conditions};
use flotilla_lookup as lookup;
use flotilla_runtime::{News, Unknown, View};
use serde_json::json;

use super::copies::entry;
use crate::sync::State;

pub(super) fn of(
    states: &[State],
    before: &WorkStatus,
    after: &WorkStatus,
    view: View<'_>,
) -> Result<News, Unknown> {
    // A Job that its member cleans up before its end is reported would be run again.
    for (ordinal, state) in (0..).zip(states) {
        let Some(copy) = state.copy() else { continue };
        let interpreter = lookup::interpreter(view, copy.kind())?;
        let earlier = json!({"status": entry(before, ordinal).map(|it| &it.status)});
        if !interpreter.is_finished(&earlier) && interpreter.is_finished(&copy.value()?) {
            return Ok(News::Urgent);
        }
    }
    Ok(of_change(before, after))
}

/// Whether others would act wrongly on what the Work says of its copies. Moves and failover go by
/// health, a staged rollout takes silence for failure at its deadline, and a Job is run again unless
/// it is known to have finished.
pub(crate) fn is_awaited(work: &Work, states: &[State], view: View<'_>) -> Result<bool, Unknown> {
    let is_staged = work.origin().is_some_and(|it| it.staged.is_some());
    if is_staged && work.current_report().is_none() {
        return Ok(true);
    }
    for (ordinal, state) in (0..).zip(states) {
        let Some(copy) = state.copy() else { continue };
        let earlier = work.status.as_ref().and_then(|it| entry(it, ordinal));
        if earlier.is_none() && !copy.id().is("batch", "Job") {
            continue;
        }
        let (interpreter, object) = (lookup::interpreter(view, copy.kind())?, copy.value()?);
        let health = interpreter.health(&object).unwrap_or_default();
        if earlier.is_some_and(|it| it.health != health) || interpreter.is_finished(&object) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What a copy can change again and again is held to the rate: its own status, its drift, and its
/// return to health. Bad news is not, and nor is the record that the next delivery depends on.
fn of_change(before: &WorkStatus, after: &WorkStatus) -> News {
    let generation = |it: &WorkStatus| Some(it.flotilla.as_ref()?.observed_generation);
    let has_turned = before.conditions != after.conditions || health(before) != health(after);
    let is_urgent = match has_turned {
        _ if generation(before) != generation(after) => true,
        true => is_bad_news(before, after),
        false => without_drift(before) != without_drift(after),
    };
    if is_urgent {
        News::Urgent
    } else {
        News::Awaited
    }
}

fn health(status: &WorkStatus) -> Vec<Health> {
    let manifests = status.manifest_statuses.iter();
    manifests.map(|manifest| manifest.health).collect()
}

fn without_drift(status: &WorkStatus) -> Option<Report> {
    let report = status.flotilla.clone()?;
    Some(Report {
        drift: None,
        ..report
    })
}

fn is_bad_news(before: &WorkStatus, after: &WorkStatus) -> bool {
    let mut changes = health(before).into_iter().zip(health(after));
    changes.any(|(was, is)| was == Health::Healthy && is != Health::Healthy)
        || !conditions::is_true(&after.conditions, conditions::APPLIED)
}

#[cfg(test)]
mod tests {
    use flotilla_model::Model;
    use flotilla_runtime::Object;

    use super::super::copies::Copies;
    use super::*;

    fn status(generation: i64, health: &str, ready: i64) -> WorkStatus {
        let applied = json!({"type": "Applied", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "Thing", "resource": "", "name": "web"});
        let manifest =
            json!({"identifier": identifier, "health": health, "status": {"ready": ready}});
        let report = json!({"observedGeneration": generation});
        let status =
            json!({"conditions": [applied], "manifestStatuses": [manifest], "flotilla": report});
        serde_json::from_value(status).unwrap()
    }

    #[test]
    fn a_new_generation_and_a_loss_of_health_are_urgent_and_what_may_flap_is_not() {
        let (well, ill) = (status(1, "Healthy", 1), status(1, "Unhealthy", 0));
        for (before, after, expected) in [
            (&well, status(2, "Healthy", 1), News::Urgent),
            (&well, status(1, "Unhealthy", 0), News::Urgent),
            (&well, status(1, "Healthy", 2), News::Awaited),
            (&ill, status(1, "Healthy", 1), News::Awaited),
            (&ill, status(1, "Unknown", 0), News::Awaited),
        ] {
            assert_eq!(of_change(before, &after), expected, "{after:?}");
        }
    }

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
            let states = [State::InSync(job.into())];
            let copies = model.look(|view| Copies::read(&states, &before, view));
            after.manifest_statuses = copies.unwrap().statuses;
            if before.manifest_statuses.is_empty() {
                before = after.clone();
            }
            let found = model.look(|view| of(&states, &before, &after, view));
            assert_eq!(found, Ok(expected), "{status}");
            before = after;
        }
    }
}
