//! The counts of ReplicaSets, ReplicationControllers, StatefulSets and DaemonSets across the fleet.

use std::cmp::Reverse;

use serde_json::Value;

use super::builder::Zero::{Omitted, Written};
use super::builder::{Condition, StatusBuilder};
use super::fleet::{Fleet, Member, Stages, names};
use crate::health::{held_back, wanted};
use crate::json::Json;

/// Orders the copies of a kind with replicas by how far their rollouts have come.
pub(super) fn furthest_behind(
    is_complete: fn(&Member) -> bool,
) -> impl Fn(&Member) -> (bool, [i64; 3], Reverse<i64>) {
    move |member| {
        let count = |field, counts: bool| if counts { member.scaled(field) } else { 0 };
        let updated = count("updatedReplicas", member.is_up_to_date());
        let ready = count("readyReplicas", member.ready);
        let available = count("availableReplicas", member.ready);
        (
            is_complete(member),
            [updated.min(ready), ready, available],
            Reverse(member.scaled("replicas")),
        )
    }
}

pub(super) fn replica_failure(fleet: &Fleet) -> Option<Condition> {
    let is_refused = |member: &&Member| member.status().holds("ReplicaFailure");
    let clusters = names(fleet.targets().filter(is_refused));
    let message = format!("Pods cannot be created in {clusters}.");
    (!clusters.is_empty()).then(|| Condition::yes("FailedCreate", message))
}

pub(super) fn replica_set(status: &mut StatusBuilder) {
    const COUNTS: [&str; 3] = ["fullyLabeledReplicas", "readyReplicas", "availableReplicas"];
    let is_complete = |member: &Member| member.has_all(&COUNTS);
    let wanted = wanted(status.template);
    status.count_by(furthest_behind(is_complete));
    let replicas = status.sum("replicas", Written, Member::is_present);
    status.sum_within(
        replicas,
        "fullyLabeledReplicas",
        Omitted,
        Member::is_present,
    );
    let ready = status.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = status.sum_within(ready, "availableReplicas", Omitted, Member::is_ready);
    if status.fleet.is_complete(is_complete) {
        status.set_count("replicas", Written, wanted);
        for field in COUNTS {
            status.set_count(field, Omitted, wanted);
        }
    }
    status.set_condition("ReplicaFailure", replica_failure(&status.fleet));
    status.conclude(is_complete, available >= wanted);
}

pub(super) fn stateful_set(status: &mut StatusBuilder) {
    let (template, wanted) = (status.template, wanted(status.template));
    status.count_by(furthest_behind(is_stateful_set_complete));
    let replicas = status.sum("replicas", Written, Member::is_present);
    status.sum_within(replicas, "currentReplicas", Omitted, Member::is_present);
    let ready = status.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = status.sum_within(ready, "availableReplicas", Written, Member::is_ready);
    let updated = status.sum_within(replicas, "updatedReplicas", Omitted, Member::is_up_to_date);
    revisions(status);

    let due = wanted - held_back(template);
    if status.fleet.is_complete(is_stateful_set_complete) {
        status.set_count("replicas", Written, wanted);
        status.set_count("readyReplicas", Omitted, wanted);
        status.set_count("availableReplicas", Written, available.min(wanted));
        // Each cluster holds back a partition of its own, while readers allow for only one.
        status.set_count("updatedReplicas", Omitted, updated.max(due).min(wanted));
        let mut current = status.get("currentReplicas").count("").min(wanted);
        if due == wanted {
            current = wanted;
            status.set("currentRevision", status.get("updateRevision").clone());
        }
        status.set_count("currentReplicas", Omitted, current);
    }
    let partition = template.at("/spec/updateStrategy/rollingUpdate/partition");
    let looks_updated = updated >= due
        || (partition.is_null() && status.get("currentRevision") == status.get("updateRevision"));
    status.conclude(is_stateful_set_complete, ready >= wanted && looks_updated);
}

/// Overrides give each cluster revision names of its own, so the first cluster's stand for all.
/// The two are equal exactly when they are in every cluster.
fn revisions(status: &mut StatusBuilder) {
    let fleet = status.fleet;
    let current = |member: &Member<'_>| member.status()["currentRevision"].clone();
    let update = |member: &Member<'_>| member.status()["updateRevision"].clone();
    let reporting = || fleet.targets().filter(|member| member.is_up_to_date());
    let behind = reporting()
        .filter(|member| current(member) != update(member))
        .min_by_key(|member| member.name());
    if let Some(member) = behind {
        status.set("currentRevision", current(member));
        status.set("updateRevision", update(member));
    } else if let Some(member) = reporting().min_by_key(|member| member.name()) {
        status.set("updateRevision", update(member));
        if fleet.all_targets(Member::is_up_to_date) {
            status.set("currentRevision", current(member));
        }
    }
}

fn is_stateful_set_complete(member: &Member) -> bool {
    member.has_all(&["readyReplicas"])
        && member.count("updatedReplicas") >= member.wanted() - member.count("heldBack")
}

pub(super) fn daemon_set(status: &mut StatusBuilder) {
    let is_serving = |member: &Member| member.target && member.ready;
    status.count_by(|member| {
        let count = |field, counts: bool| if counts { member.count(field) } else { 0 };
        let desired = member.count("desiredNumberScheduled");
        let updated = count("updatedNumberScheduled", member.is_up_to_date());
        let available = count("numberAvailable", member.ready);
        (
            is_daemon_set_complete(member),
            updated.min(available) - desired,
            available - desired,
            Reverse(desired),
        )
    });
    let desired = status.sum("desiredNumberScheduled", Written, |member| member.target);
    status.sum("currentNumberScheduled", Written, |member| member.target);
    status.sum("numberMisscheduled", Written, |member| member.target);
    let updated = status.sum("updatedNumberScheduled", Omitted, Member::is_up_to_date);
    let ready = status.sum("numberReady", Written, is_serving);
    let available = status.sum_within(ready, "numberAvailable", Omitted, is_serving);
    status.set_count("numberUnavailable", Omitted, (desired - available).max(0));

    let is_on_delete = held_back(status.template) > 0;
    if !is_on_delete && status.fleet.is_complete(is_daemon_set_complete) {
        status.set_count("updatedNumberScheduled", Omitted, desired);
    }
    // Under OnDelete, Argo CD reads nothing but the generation.
    let looks_complete = (updated >= desired && available >= desired)
        || (is_on_delete && status.fleet.stages != Stages::Done);
    status.conclude(is_daemon_set_complete, looks_complete);
}

fn is_daemon_set_complete(member: &Member) -> bool {
    let desired = member.count("desiredNumberScheduled");
    member.is_up_to_date()
        && (member.ready || desired == 0)
        && member.count("numberAvailable") >= desired
        && !is_daemon_set_updating(member.status())
}

pub(super) fn is_stateful_set_updating(reflected: &Value) -> bool {
    reflected["currentRevision"] != reflected["updateRevision"]
        && (reflected.count("/heldBack") == 0
            || reflected.count("/updatedReplicas")
                < reflected.count("/desiredReplicas") - reflected.count("/heldBack"))
}

pub(super) fn is_daemon_set_updating(reflected: &Value) -> bool {
    reflected.count("/updatedNumberScheduled")
        < reflected.count("/desiredNumberScheduled") - reflected.count("/heldBack")
}
