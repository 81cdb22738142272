//! The status of Jobs and CronJobs across the fleet.
//!
//! The API server holds a Job's status to the life cycle of a real one: counters never fall, the
//! start time never moves, and an outcome is final and leaves no pods.

use jiff::Timestamp;
use serde_json::Value;

use super::draft::Zero::{Omitted, Written};
use super::draft::{Draft, Verdict};
use super::fleet::{Member, names};
use crate::json::Json;

pub(crate) fn is_finished(status: &Value) -> bool {
    status.holds("Complete") || status.holds("Failed")
}

pub(super) fn aggregate(draft: &mut Draft) {
    let (fleet, old) = (draft.fleet, draft.old());
    let is_running = |member: &Member| member.ready && !is_finished(member.status());
    let active = draft.sum("active", Omitted, is_running);
    draft.sum_within(active, "ready", Written, is_running);
    let terminating = draft.sum("terminating", Written, is_running);

    // What can never be taken back comes only from reports that are certainly about this Job.
    let current = || fleet.members.iter().filter(|member| member.current);
    for counter in ["succeeded", "failed"] {
        let before = old[counter].as_i64().unwrap_or(0);
        draft.set_count(
            counter,
            Omitted,
            fleet.sum(counter, |member| member.current).max(before),
        );
    }
    let start = time(&old["startTime"]).or_else(|| times(current(), "startTime").min());
    draft.set("startTime", start.map(|time| time.to_string()));

    let is_over = |member: &Member| {
        member.current && (is_finished(member.status()) || member.status()["idle"] == true)
    };
    let any_finished = fleet.targets().any(|member| is_finished(member.status()));
    if fleet.all_targets(is_over) && any_finished && active == 0 && terminating == 0 {
        finish(draft, start);
    } else {
        suspension(draft);
    }
}

fn finish(draft: &mut Draft, start: Option<Timestamp>) {
    let fleet = draft.fleet;
    let end = times(fleet.targets(), "completionTime")
        .max()
        .or_else(|| draft.now().parse().ok());
    draft.set("startTime", start.or(end).map(|time| time.to_string()));
    draft.remove_condition("Suspended");

    let failed: Vec<_> = fleet
        .targets()
        .filter(|member| member.status().holds("Failed"))
        .collect();
    if failed.is_empty() {
        // Clocks differ between clusters, and an end before the start is refused.
        draft.set(
            "completionTime",
            end.max(start).map(|time| time.to_string()),
        );
        for (kind, reason) in [
            ("SuccessCriteriaMet", "CompletionsReached"),
            ("Complete", "Completed"),
        ] {
            draft.set_stamped_condition(
                kind,
                "lastProbeTime",
                Verdict::yes(reason, "The Job is complete in every cluster."),
            );
        }
    } else {
        let message = format!("The Job has failed in {}.", names(failed));
        for kind in ["FailureTarget", "Failed"] {
            draft.set_stamped_condition(kind, "lastProbeTime", Verdict::yes("JobFailed", &message));
        }
    }
}

fn suspension(draft: &mut Draft) {
    let is_suspended = |member: &Member| member.status().holds("Suspended");
    if draft.fleet.all_targets(is_suspended) {
        let verdict = Verdict::yes("JobSuspended", "The Job is suspended in every cluster.");
        draft.set_stamped_condition("Suspended", "lastProbeTime", verdict);
    } else if !draft.fleet.targets().all(is_suspended) {
        draft.remove_condition("Suspended");
    }
}

pub(super) fn cron_job(draft: &mut Draft) {
    let fleet = draft.fleet;
    let active = fleet
        .members
        .iter()
        .filter(|member| member.ready)
        .flat_map(|member| member.status().list("/active"));
    draft.set("active", active.cloned().collect::<Value>());
    for field in ["lastScheduleTime", "lastSuccessfulTime"] {
        let latest = times(fleet.members.iter(), field)
            .chain(time(&draft.old()[field]))
            .max();
        draft.set(field, latest.map(|time| time.to_string()));
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn times<'a>(
    members: impl Iterator<Item = &'a Member<'a>>,
    field: &str,
) -> impl Iterator<Item = Timestamp> {
    members.filter_map(move |member| time(&member.status()[field]))
}
