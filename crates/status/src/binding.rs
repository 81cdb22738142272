//! Sums up the copies of a binding in its status.

use std::collections::BTreeMap;

use flotilla_api::conditions::{self, FULLY_APPLIED, HEALTHY};
use flotilla_api::{Condition, Health, ResourceBinding};
use jiff::Timestamp;

use crate::copies::{Copies, Copy, Delivery, Wanted};
use crate::scheduled::Scheduling;
use crate::template::Aggregate;

/// Present, and False, only while the template's status cannot be made, or the hub refuses it.
const AGGREGATED: &str = "StatusAggregated";
const NOT_APPLIED: &str = "FullyAppliedFailed";
const NOT_READY: &str = "the cluster is not Ready";
const NO_TARGETS: &str = "No cluster is to have a copy.";
/// Clusters that one list names. The rest are counted.
const CLUSTERS_SHOWN: usize = 8;

pub(crate) fn with_status(
    binding: &ResourceBinding,
    copies: &Copies<'_>,
    aggregate: Option<&Aggregate>,
    now: Timestamp,
) -> ResourceBinding {
    let mut reported = binding.clone();
    let status = reported.status.get_or_insert_default();
    let generation = binding.metadata.generation;
    copies.scheduling.publish(binding, status, now);
    status.aggregated_status = copies.with_works().map(|copy| copy.item.clone()).collect();
    status.summary = summary(copies);
    fully_applied(copies).set(&mut status.conditions, FULLY_APPLIED, generation, now);
    healthy(copies).set(&mut status.conditions, HEALTHY, generation, now);
    match by_cause(copies, |copy| copy.drift.as_deref()) {
        Some(changes) => Verdict::Yes("ChangedInMember", changes).set(
            &mut status.conditions,
            conditions::DRIFTED,
            generation,
            now,
        ),
        None => conditions::remove(&mut status.conditions, conditions::DRIFTED),
    }
    if let Some(aggregate) = aggregate {
        status.totals.clone_from(&aggregate.totals);
    }
    match aggregate.and_then(|it| it.error.as_deref()) {
        Some(error) => Verdict::No("AggregateStatusFailed", error.to_owned()).set(
            &mut status.conditions,
            AGGREGATED,
            generation,
            now,
        ),
        None => conditions::remove(&mut status.conditions, AGGREGATED),
    }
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
    Verdict::No("DuplicateBinding", message).set(
        all,
        FULLY_APPLIED,
        binding.metadata.generation,
        now,
    );
    reported
}

/// A condition's status, with its reason and message.
enum Verdict<'a> {
    Yes(&'a str, String),
    No(&'a str, String),
    Unknown(&'a str, String),
}

impl Verdict<'_> {
    fn set(self, all: &mut Vec<Condition>, type_: &str, generation: Option<i64>, now: Timestamp) {
        match self {
            Self::Yes(reason, message) => {
                conditions::set(all, type_, true, reason, message, generation, now)
            }
            Self::No(reason, message) => {
                conditions::set(all, type_, false, reason, message, generation, now)
            }
            Self::Unknown(reason, message) => {
                conditions::set_unknown(all, type_, reason, message, generation, now)
            }
        }
    }
}

fn fully_applied<'a>(copies: &'a Copies<'_>) -> Verdict<'a> {
    if let Some(failure) = copies.render_failure() {
        return Verdict::No(&failure.reason, failure.message.clone());
    }
    if copies.scheduling == Scheduling::Queued {
        return Verdict::No(NOT_APPLIED, "Waits for the scheduler.".into());
    }
    if copies.targets().next().is_none() {
        return Verdict::No(NOT_APPLIED, NO_TARGETS.into());
    }
    match by_cause(copies, obstacle) {
        Some(causes) => Verdict::No(NOT_APPLIED, causes),
        None => Verdict::Yes("FullyAppliedSuccess", "Applied in every cluster.".into()),
    }
}

fn obstacle(copy: &Copy) -> Option<&str> {
    match copy.delivery {
        Delivery::NoWork | Delivery::Unanswered if !copy.cluster_is_ready => Some(NOT_READY),
        _ => copy.delivery.obstacle(),
    }
}

fn healthy<'a>(copies: &'a Copies<'_>) -> Verdict<'a> {
    if copies.targets().next().is_none() {
        return Verdict::Unknown("NotPlaced", NO_TARGETS.into());
    }
    let Some(causes) = by_cause(copies, ailment) else {
        return Verdict::Yes("Healthy", "Healthy in every cluster.".into());
    };
    let diagnosed = copies.targets().find_map(|copy| copy.diagnosis.as_ref());
    let is_unread = |copy: &Copy| copy.is_current && copy.script_failure.is_some();
    let unread = copies.targets().any(is_unread).then_some("ScriptFailed");
    let known = diagnosed.map(|found| found.reason.as_str()).or(unread);
    let reason_or = |general: &'a str| known.unwrap_or(general);
    let is_ill = |copy: &Copy| match copy.item.health {
        Health::Unhealthy => true,
        // A Job whose pods never start.
        Health::Healthy => copy.diagnosis.is_some(),
        Health::Unknown => false,
    };
    if copies.targets().any(is_ill) {
        Verdict::No(reason_or("Unhealthy"), causes)
    } else if copies.targets().any(|copy| !copy.cluster_is_ready) {
        Verdict::No("ClusterNotReady", causes)
    } else {
        Verdict::Unknown(reason_or("NotReported"), causes)
    }
}

fn ailment(copy: &Copy) -> Option<&str> {
    match copy.item.health {
        _ if copy.is_current && copy.script_failure.is_some() => copy.script_failure.as_deref(),
        _ if copy.diagnosis.is_some() => copy.diagnosis.as_ref().map(|it| it.message.as_str()),
        Health::Healthy => None,
        Health::Unhealthy => Some("the copy is not healthy"),
        Health::Unknown if !copy.cluster_is_ready => Some(NOT_READY),
        Health::Unknown if copy.is_current => Some(
            "the copy's health is unknown; if nothing writes a status for its kind, a healthInterpretation script settles it",
        ),
        Health::Unknown => Some("no report on this revision"),
    }
}

/// Such as `a, b: one cause; c: another`. `None` if no target has a cause.
fn by_cause(copies: &Copies<'_>, cause_of: fn(&Copy) -> Option<&str>) -> Option<String> {
    let mut clusters: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for copy in copies.targets() {
        if let Some(cause) = cause_of(copy) {
            clusters
                .entry(cause)
                .or_default()
                .push(copy.cluster().to_owned());
        }
    }
    let mut parts: Vec<_> = clusters
        .into_iter()
        .map(|(cause, names)| format!("{}: {cause}", list(names, ", ")))
        .collect();
    parts.sort();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn summary(copies: &Copies<'_>) -> String {
    let entry = |copy: &Copy| match copy.wanted {
        Some(Wanted::Placed { replicas }) if replicas > 0 || copy.share.is_some() => {
            format!("{}={replicas}", copy.cluster())
        }
        _ => copy.cluster().to_owned(),
    };
    list(copies.targets().map(entry).collect(), " ")
}

fn list(mut entries: Vec<String>, separator: &str) -> String {
    let hidden = entries.len().saturating_sub(CLUSTERS_SHOWN);
    entries.truncate(CLUSTERS_SHOWN);
    match hidden {
        0 => entries.join(separator),
        _ => format!("{} and {hidden} more", entries.join(separator)),
    }
}
