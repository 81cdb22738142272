//! Sums up the copies of a binding in its status.

use std::collections::BTreeMap;

use flotilla_api::conditions::{
    self, DEGRADED, DRIFTED, FULLY_APPLIED, HEALTHY, STALLED, STATUS_AGGREGATED, UNDERWAY, Writer,
};
use flotilla_api::{Health, Problem, Reason, ResourceBinding, Severity, text};
use jiff::Timestamp;

use crate::aggregate::Aggregate;
use crate::copies::Copies;
use crate::copy::{Copy, Progress, Wanted};
use crate::problems::NOT_READY;
use crate::scheduled::Scheduling;

const NO_TARGETS: &str = "No cluster is to have a copy.";
/// Clusters that one list names, so that a message's length does not grow with the fleet.
const CLUSTERS_SHOWN: usize = 8;

/// Without an `aggregate`, what the status says of the template's own stays as it is.
pub(crate) fn with_status(
    binding: &ResourceBinding,
    copies: &Copies<'_>,
    aggregate: Option<&Aggregate>,
    now: Timestamp,
) -> ResourceBinding {
    let mut reported = binding.clone();
    let status = reported.status.get_or_insert_default();
    let with_works = copies
        .all
        .iter()
        .filter(|it| it.progress != Progress::NoWork);
    status.aggregated_status = with_works.map(|copy| copy.report.clone()).collect();
    status.summary = summary(copies);
    copies.scheduling.publish(binding, status, now);

    let mut writer = Writer::new(&mut status.conditions, binding.metadata.generation, now);
    let (met, reason, message) = fully_applied(copies);
    writer.set(FULLY_APPLIED, met, reason, &message);
    let (met, reason, message) = healthy(copies);
    writer.set(HEALTHY, met, reason, &message);
    let drift = by_cause(copies, |copy| copy.drift().map(String::from));
    let drift = drift.map(|it| (Reason::ChangedInMember, it));
    writer.set_or_remove(DRIFTED, true, drift);
    if let Some(aggregate) = aggregate {
        status.totals.clone_from(&aggregate.totals);
        let error = aggregate.error.clone();
        let error = error.map(|it| (Reason::AggregateStatusFailed, it));
        writer.set_or_remove(STATUS_AGGREGATED, false, error);
    }
    sum_up(&copies.problems(), binding, &mut writer);
    reported
}

/// A binding for a template that an older one already stands for.
pub(crate) fn as_ignored(
    binding: &ResourceBinding,
    first: &ResourceBinding,
    now: Timestamp,
) -> ResourceBinding {
    let first = first.metadata.name.as_deref().unwrap_or_default();
    let message = format!(
        "Ignored: the older binding {first} is for the same template. Delete one of the two."
    );
    let mut reported = binding.clone();
    let all = &mut reported.status.get_or_insert_default().conditions;
    let mut writer = Writer::new(all, binding.metadata.generation, now);
    writer.set(FULLY_APPLIED, false, Reason::DuplicateBinding, &message);
    reported
}

/// Writes one condition for each severity, from which `flotilla_api::State` reads the copies' state.
/// What waits for a person has conditions of its own.
fn sum_up(problems: &[Problem], binding: &ResourceBinding, writer: &mut Writer<'_>) {
    for (type_, severity) in [
        (STALLED, Severity::Stalled),
        (DEGRADED, Severity::Degraded),
        (UNDERWAY, Severity::Underway),
    ] {
        let alike = || problems.iter().filter(|it| it.severity == severity);
        let earlier = conditions::find(binding.conditions(), type_);
        let is_new = |problem: &Problem| earlier.is_none_or(|it| it.reason != problem.reason);
        // The wait that will count as a stall first. A tie keeps the clock running.
        let first = match severity {
            Severity::Underway => alike().min_by_key(|it| (it.reason.grace(), is_new(it))),
            _ => alike().next(),
        };
        let causes = alike().filter(|it| first.is_some_and(|first| first.reason == it.reason));
        let causes =
            causes.flat_map(|it| it.clusters.iter().map(|name| (&**name, it.message.clone())));
        let told = first.map(|it| it.reason.clone()).zip(grouped(causes));
        writer.set_or_remove(type_, true, told);
        if let Some(first) = first.filter(|it| is_new(it)) {
            writer.restart(type_, began(first, binding));
        }
    }
}

/// A new binding's first status is put off while nothing happens, but its wait began with it.
fn began(problem: &Problem, binding: &ResourceBinding) -> Option<Timestamp> {
    let is_first_status = conditions::find(binding.conditions(), FULLY_APPLIED).is_none();
    let created = binding.metadata.creation_timestamp.as_ref()?.0;
    (is_first_status && problem.reason == Reason::Queued).then_some(created)
}

fn fully_applied(copies: &Copies<'_>) -> (bool, Reason, String) {
    if let Some(failure) = copies.render_failure() {
        return (false, Reason::of(failure), failure.message.clone());
    }
    let obstacle = |copy: &Copy| match copy.progress {
        Progress::NoWork | Progress::Unanswered if !copy.is_cluster_ready() => {
            Some(NOT_READY.to_owned())
        }
        _ => copy.progress.obstacle().map(String::from),
    };
    let causes = if copies.scheduling == Scheduling::Queued {
        Some("Waits for the scheduler.".to_owned())
    } else if copies.targets().next().is_none() {
        Some(NO_TARGETS.to_owned())
    } else {
        by_cause(copies, obstacle)
    };
    match causes {
        Some(causes) => (false, Reason::FullyAppliedFailed, causes),
        None => {
            let message = "Applied in every cluster.".to_owned();
            (true, Reason::FullyAppliedSuccess, message)
        }
    }
}

fn healthy(copies: &Copies<'_>) -> (Option<bool>, Reason, String) {
    if copies.targets().next().is_none() {
        return (None, Reason::NotPlaced, NO_TARGETS.into());
    }
    let Some(causes) = by_cause(copies, why_not_healthy) else {
        return (
            Some(true),
            Reason::Healthy,
            "Healthy in every cluster.".into(),
        );
    };
    let diagnosed = copies.targets().find_map(Copy::diagnosis);
    let is_unread = copies.targets().any(|it| script_failure(it).is_some());
    let known = (diagnosed.map(|it| it.reason)).or(is_unread.then_some(Reason::ScriptFailed));
    if copies.targets().any(Copy::is_unhealthy) {
        (Some(false), known.unwrap_or(Reason::Unhealthy), causes)
    } else if !copies.targets().all(Copy::is_cluster_ready) {
        (Some(false), Reason::ClusterNotReady, causes)
    } else {
        (None, known.unwrap_or(Reason::NotReported), causes)
    }
}

fn script_failure(copy: &Copy) -> Option<String> {
    Some(copy.current_state()?.script_failure?.message.to_owned())
}

fn why_not_healthy(copy: &Copy) -> Option<String> {
    let general = match copy.report.health {
        Health::Healthy => None,
        Health::Unhealthy => Some("the copy is not healthy"),
        Health::Unknown if !copy.is_cluster_ready() => Some(NOT_READY),
        Health::Unknown if copy.is_current => Some(
            "the copy's health is unknown; if nothing writes a status for its kind, a healthInterpretation script settles it",
        ),
        Health::Unknown => Some("no report on this revision"),
    };
    let known = script_failure(copy).or_else(|| Some(copy.diagnosis()?.message));
    known.or(general.map(String::from))
}

/// `None` if no target has a cause.
fn by_cause(copies: &Copies<'_>, cause_of: impl Fn(&Copy) -> Option<String>) -> Option<String> {
    grouped((copies.targets()).filter_map(|copy| Some((copy.name(), cause_of(copy)?))))
}

/// Such as `a, b: one cause; c: another`.
fn grouped<'a>(causes: impl Iterator<Item = (&'a str, String)>) -> Option<String> {
    let mut clusters: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (cluster, cause) in causes {
        clusters.entry(cause).or_default().push(cluster);
    }
    let part = |(cause, names)| format!("{}: {cause}", text::list(names, CLUSTERS_SHOWN));
    let mut parts: Vec<String> = clusters.into_iter().map(part).collect();
    parts.sort();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn summary(copies: &Copies<'_>) -> String {
    let entry = |copy: &Copy| match copy.wanted {
        Some(Wanted::Placed { replicas }) if replicas > 0 || copy.share().is_some() => {
            format!("{}={replicas}", copy.name())
        }
        _ => copy.name().to_owned(),
    };
    text::list_with(" ", copies.targets().map(entry), CLUSTERS_SHOWN)
}
