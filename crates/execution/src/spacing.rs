//! Bounds how often one Work's status is written, however often its copy's changes.

use flotilla_api::{Condition, Health, Report, WorkStatus, conditions};
use jiff::{SignedDuration, Timestamp};

const INTERVAL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default, PartialEq)]
pub(crate) struct Spacing {
    /// When a change of only the copy's own status, or of the values that have drifted, was written.
    reflected_at: Option<Timestamp>,
    /// When a change of health or of the conditions was.
    turned_at: Option<Timestamp>,
}

impl Spacing {
    /// Until when to hold a status back. Bad news never waits, but the good news after it does.
    pub(crate) fn hold(
        &mut self,
        before: &WorkStatus,
        after: &WorkStatus,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let generation = |it: &WorkStatus| Some(it.flotilla.as_ref()?.observed_generation);
        if before == after || generation(before) != generation(after) {
            return None;
        }
        let last = if verdict(before) != verdict(after) {
            self.turned_at.take_if(|_| is_bad_news(before, after));
            &mut self.turned_at
        } else if without_drift(before) == without_drift(after) {
            &mut self.reflected_at
        } else {
            return None;
        };
        let due = last.map(|at| at + INTERVAL).filter(|due| now < *due);
        if due.is_none() {
            *last = Some(now);
        }
        due
    }
}

fn health(status: &WorkStatus) -> Vec<Health> {
    let manifests = status.manifest_statuses.iter();
    manifests.map(|manifest| manifest.health).collect()
}

fn verdict(status: &WorkStatus) -> (&[Condition], Vec<Health>) {
    (&status.conditions, health(status))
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
    fn a_status_that_never_rests_is_written_a_few_times_a_second_and_never_flatters() {
        for (healths, most) in [
            (["Healthy", "Healthy"], 10),
            (["Healthy", "Unhealthy"], 30),
            (["Unknown", "Unhealthy"], 20),
        ] {
            let (mut spacing, mut on_hub) = (Spacing::default(), status(1, healths[0], -1));
            let mut writes = 0;
            for (tick, is) in (0..1000).zip(healths.into_iter().cycle()) {
                let now = Timestamp::from_millisecond(tick * 10).unwrap();
                let latest = status(1, is, tick);
                if spacing.hold(&on_hub, &latest, now).is_none() {
                    (on_hub, writes) = (latest, writes + 1);
                }
                assert!(is == "Healthy" || health(&on_hub) != [Health::Healthy]);
            }
            assert!((10..=most).contains(&writes), "{healths:?}: {writes}");
        }
    }

    #[test]
    fn a_first_recovery_and_a_new_generation_are_told_at_once() {
        let statuses = [
            status(1, "Unhealthy", 0),
            status(1, "Unhealthy", 1),
            status(1, "Healthy", 2),
            status(2, "Unhealthy", 2),
        ];
        let mut spacing = Spacing::default();
        for (before, after) in statuses.iter().zip(&statuses[1..]) {
            assert_eq!(spacing.hold(before, after, Timestamp::UNIX_EPOCH), None);
        }
    }
}
