//! The status of Jobs and CronJobs across the fleet.
//!
//! The API server holds a Job's status to the life cycle of a real one: counters never fall, the
//! start time never moves, and an outcome is final and leaves no pods.

use jiff::Timestamp;
use serde_json::Value;

use super::builder::Zero::{Omitted, Written};
use super::builder::{Condition, RECONCILING, STALLED, StatusBuilder, WAITING};
use super::fleet::{Member, names};
use crate::json::Json;

pub(crate) fn is_finished(status: &Value) -> bool {
    status.holds("Complete") || status.holds("Failed")
}

pub(super) fn aggregate(status: &mut StatusBuilder) {
    let (fleet, old) = (status.fleet, status.old());
    let is_running = |member: &Member| member.ready && !is_finished(member.status());
    status.count_by(|member| (!is_running(member), member.count("succeeded")));
    let active = status.sum("active", Omitted, is_running);
    status.sum_within(active, "ready", Written, is_running);
    status.sum("terminating", Written, is_running);
    let pods = fleet.sum("active", is_running) + fleet.sum("terminating", is_running);

    // What can never be taken back comes only from reports that are certainly about this Job.
    let current = || fleet.members.iter().filter(|member| member.current);
    let certain = |member: &Member, counter| i64::from(member.current) * member.count(counter);
    for (counter, sign) in [("succeeded", 1), ("failed", -1)] {
        let counted = fleet.counted(|member| sign * certain(member, counter));
        let count = counted.total(|member| certain(member, counter));
        status.set_count(counter, Omitted, count.max(old[counter].count("")));
    }
    let start = time(&old["startTime"]).or_else(|| times(current(), "startTime").min());
    status.set("startTime", start.map(|time| time.to_string()));

    let is_over = |member: &Member| {
        member.current && (is_finished(member.status()) || member.status()["idle"] == true)
    };
    let any_finished = fleet.targets().any(|member| is_finished(member.status()));
    if fleet.all_targets(is_over) && any_finished && pods == 0 {
        finish(status, start);
    } else {
        suspension(status);
        progress(status);
    }
}

fn finish(status: &mut StatusBuilder, start: Option<Timestamp>) {
    let fleet = status.fleet;
    let end = times(fleet.targets(), "completionTime").max();
    let end = end.or_else(|| status.now().parse().ok());
    status.set("startTime", start.or(end).map(|time| time.to_string()));
    for kind in ["Suspended", RECONCILING, STALLED] {
        status.set_condition(kind, None);
    }

    let has_failed = |member: &&Member| member.status().holds("Failed");
    let failed = names(fleet.targets().filter(has_failed));
    if failed.is_empty() {
        // Clocks differ between clusters, and an end before the start is refused.
        status.set("completionTime", end.max(start).map(|it| it.to_string()));
        let complete = |reason| Condition::yes(reason, "The Job is complete in every cluster.");
        status.set_condition("SuccessCriteriaMet", complete("CompletionsReached"));
        status.set_condition("Complete", complete("Completed"));
    } else {
        status.set_condition("FailureTarget", failure(&failed));
        status.set_condition("Failed", failure(&failed));
    }
}

fn failure(clusters: &str) -> Condition {
    Condition::yes("JobFailed", format!("The Job has failed in {clusters}."))
}

/// kstatus takes a Job that has started for a good one, and `Failed` may not be set before the last
/// pod has ended. Its two general conditions say what is so meanwhile.
fn progress(status: &mut StatusBuilder) {
    let fleet = status.fleet;
    let has_failed = |member: &&Member| member.current && member.status().holds("Failed");
    let failed = names(fleet.targets().filter(has_failed));
    let has_begun = |member: &Member| {
        let status = member.status();
        member.current && (status["startTime"].is_string() || status.holds("Suspended"))
    };
    let waiting = (failed.is_empty() && !fleet.all_targets(has_begun))
        .then(|| Condition::yes(WAITING, fleet.waiting_for(has_begun)));
    status.set_condition(RECONCILING, waiting);
    status.set_condition(STALLED, (!failed.is_empty()).then(|| failure(&failed)));
}

fn suspension(status: &mut StatusBuilder) {
    let is_suspended = |member: &Member| member.status().holds("Suspended");
    if status.fleet.all_targets(is_suspended) {
        let condition = Condition::yes("JobSuspended", "The Job is suspended in every cluster.");
        status.set_condition("Suspended", condition);
    } else if !status.fleet.targets().all(is_suspended) {
        status.set_condition("Suspended", None);
    }
}

pub(super) fn cron_job(status: &mut StatusBuilder) {
    let fleet = status.fleet;
    let reachable = fleet.members.iter().filter(|member| member.ready);
    let active = reachable.flat_map(|member| member.status().list("/active"));
    status.set("active", active.cloned().collect::<Value>());
    for field in ["lastScheduleTime", "lastSuccessfulTime"] {
        let reported = times(fleet.members.iter(), field).max();
        let latest = reported.max(time(&status.old()[field]));
        status.set(field, latest.map(|time| time.to_string()));
    }
    // A run has succeeded only once it has in every cluster that began it.
    let successes = fleet.targets().filter_map(|member| {
        let success = time(&member.status()["lastSuccessfulTime"]);
        (success < time(&member.status()["lastScheduleTime"])).then_some(success)
    });
    if let Some(earliest) = successes.min() {
        status.set("lastSuccessfulTime", earliest.map(|time| time.to_string()));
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
