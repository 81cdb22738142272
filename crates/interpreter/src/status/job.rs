//! The status of Jobs and CronJobs across the fleet.
//!
//! The API server holds a Job's status to the life cycle of a real one: counters never fall, the
//! start time never moves, and an outcome is final and leaves no pods.

use jiff::Timestamp;
use serde_json::Value;

use super::draft::Zero::{Omitted, Written};
use super::draft::{Draft, RECONCILING, STALLED, Verdict, WAITING};
use super::fleet::{Member, names};
use crate::json::Json;

pub(crate) fn is_finished(status: &Value) -> bool {
    status.holds("Complete") || status.holds("Failed")
}

pub(super) fn aggregate(draft: &mut Draft) {
    let (fleet, old) = (draft.fleet, draft.old());
    let is_running = |member: &Member| member.ready && !is_finished(member.status());
    draft.count_by(|member| (!is_running(member), member.count("succeeded")));
    let active = draft.sum("active", Omitted, is_running);
    draft.sum_within(active, "ready", Written, is_running);
    draft.sum("terminating", Written, is_running);
    let pods = fleet.sum("active", is_running) + fleet.sum("terminating", is_running);

    // What can never be taken back comes only from reports that are certainly about this Job.
    let current = || fleet.members.iter().filter(|member| member.current);
    let certain = |member: &Member, counter| i64::from(member.current) * member.count(counter);
    for (counter, sign) in [("succeeded", 1), ("failed", -1)] {
        let counted = fleet.counted(|member| sign * certain(member, counter));
        let count = counted.total(|member| certain(member, counter));
        draft.set_count(counter, Omitted, count.max(old[counter].count("")));
    }
    let start = time(&old["startTime"]).or_else(|| times(current(), "startTime").min());
    draft.set("startTime", start.map(|time| time.to_string()));

    let is_over = |member: &Member| {
        member.current && (is_finished(member.status()) || member.status()["idle"] == true)
    };
    let any_finished = fleet.targets().any(|member| is_finished(member.status()));
    if fleet.all_targets(is_over) && any_finished && pods == 0 {
        finish(draft, start);
    } else {
        suspension(draft);
        progress(draft);
    }
}

fn finish(draft: &mut Draft, start: Option<Timestamp>) {
    let fleet = draft.fleet;
    let end = times(fleet.targets(), "completionTime")
        .max()
        .or_else(|| draft.now().parse().ok());
    draft.set("startTime", start.or(end).map(|time| time.to_string()));
    for kind in ["Suspended", RECONCILING, STALLED] {
        draft.remove_condition(kind);
    }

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

/// kstatus takes a Job for good once it has started, and `Failed` must wait for the last pod.
fn progress(draft: &mut Draft) {
    let fleet = draft.fleet;
    let has_failed = |member: &&Member| member.current && member.status().holds("Failed");
    let failed = names(fleet.targets().filter(has_failed));
    let has_begun = |member: &Member| {
        let status = member.status();
        member.current && (status["startTime"].is_string() || status.holds("Suspended"))
    };
    let waiting = (failed.is_empty() && !fleet.all_targets(has_begun))
        .then(|| Verdict::yes(WAITING, fleet.waiting_for(has_begun)));
    let failure = (!failed.is_empty())
        .then(|| Verdict::yes("JobFailed", format!("The Job has failed in {failed}.")));
    for (kind, verdict) in [(RECONCILING, waiting), (STALLED, failure)] {
        match verdict {
            Some(verdict) => draft.set_stamped_condition(kind, "lastProbeTime", verdict),
            None => draft.remove_condition(kind),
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
    // A run has succeeded only once it has in every cluster that began it.
    let successes = fleet.targets().filter_map(|member| {
        let success = time(&member.status()["lastSuccessfulTime"]);
        (success < time(&member.status()["lastScheduleTime"])).then_some(success)
    });
    if let Some(earliest) = successes.min() {
        draft.set("lastSuccessfulTime", earliest.map(|time| time.to_string()));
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
