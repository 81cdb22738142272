//! Whether a change of a Work's status may be held to the rate of status writes.

use flotilla_api::{Health, Report, WorkStatus, conditions};
use flotilla_runtime::News;

/// What a copy can change again and again is held to the rate: its own status, its drift, and its
/// return to health. Bad news is not, and nor is the record that the next delivery depends on.
pub(super) fn of(before: &WorkStatus, after: &WorkStatus) -> News {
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
    use serde_json::json;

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
            assert_eq!(of(before, &after), expected, "{after:?}");
        }
    }
}
