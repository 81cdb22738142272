//! The counts of ReplicaSets, ReplicationControllers, StatefulSets and DaemonSets across the fleet.

use std::cmp::Reverse;

use serde_json::Value;

use super::draft::Zero::{Omitted, Written};
use super::draft::{Draft, Verdict};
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

pub(super) fn replica_failure(fleet: &Fleet) -> Option<Verdict> {
    let is_refused = |member: &&Member| member.status().holds("ReplicaFailure");
    let clusters = names(fleet.targets().filter(is_refused));
    let message = format!("Pods cannot be created in {clusters}.");
    (!clusters.is_empty()).then(|| Verdict::yes("FailedCreate", message))
}

pub(super) fn replica_set(draft: &mut Draft) {
    const COUNTS: [&str; 3] = ["fullyLabeledReplicas", "readyReplicas", "availableReplicas"];
    let is_complete = |member: &Member| member.has_all(&COUNTS);
    let wanted = wanted(draft.template);
    draft.count_by(furthest_behind(is_complete));
    let replicas = draft.sum("replicas", Written, Member::is_present);
    draft.sum_within(
        replicas,
        "fullyLabeledReplicas",
        Omitted,
        Member::is_present,
    );
    let ready = draft.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = draft.sum_within(ready, "availableReplicas", Omitted, Member::is_ready);
    if draft.fleet.is_complete(is_complete) {
        draft.set_count("replicas", Written, wanted);
        for field in COUNTS {
            draft.set_count(field, Omitted, wanted);
        }
    }
    match replica_failure(&draft.fleet) {
        Some(verdict) => drop(draft.set_condition("ReplicaFailure", verdict)),
        None => draft.remove_condition("ReplicaFailure"),
    }
    draft.conclude(is_complete, available >= wanted);
}

pub(super) fn stateful_set(draft: &mut Draft) {
    let (template, wanted) = (draft.template, wanted(draft.template));
    draft.count_by(furthest_behind(is_stateful_set_complete));
    let replicas = draft.sum("replicas", Written, Member::is_present);
    draft.sum_within(replicas, "currentReplicas", Omitted, Member::is_present);
    let ready = draft.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = draft.sum_within(ready, "availableReplicas", Written, Member::is_ready);
    let updated = draft.sum_within(replicas, "updatedReplicas", Omitted, Member::is_up_to_date);
    revisions(draft);

    let due = wanted - held_back(template);
    if draft.fleet.is_complete(is_stateful_set_complete) {
        draft.set_count("replicas", Written, wanted);
        draft.set_count("readyReplicas", Omitted, wanted);
        draft.set_count("availableReplicas", Written, available.min(wanted));
        // Each cluster holds back a partition of its own, while readers allow for only one.
        draft.set_count("updatedReplicas", Omitted, updated.max(due).min(wanted));
        let mut current = draft.get("currentReplicas").count("").min(wanted);
        if due == wanted {
            current = wanted;
            draft.set("currentRevision", draft.get("updateRevision").clone());
        }
        draft.set_count("currentReplicas", Omitted, current);
    }
    let partition = template.at("/spec/updateStrategy/rollingUpdate/partition");
    let looks_updated = updated >= due
        || (partition.is_null() && draft.get("currentRevision") == draft.get("updateRevision"));
    draft.conclude(is_stateful_set_complete, ready >= wanted && looks_updated);
}

/// Overrides give each cluster revision names of its own, so the first cluster's stand for all.
/// The two are equal exactly when they are in every cluster.
fn revisions(draft: &mut Draft) {
    let fleet = draft.fleet;
    let current = |member: &Member<'_>| member.status()["currentRevision"].clone();
    let update = |member: &Member<'_>| member.status()["updateRevision"].clone();
    let reporting = || fleet.targets().filter(|member| member.is_up_to_date());
    let behind = reporting()
        .filter(|member| current(member) != update(member))
        .min_by_key(|member| member.name());
    if let Some(member) = behind {
        draft.set("currentRevision", current(member));
        draft.set("updateRevision", update(member));
    } else if let Some(member) = reporting().min_by_key(|member| member.name()) {
        draft.set("updateRevision", update(member));
        if fleet.all_targets(Member::is_up_to_date) {
            draft.set("currentRevision", current(member));
        }
    }
}

fn is_stateful_set_complete(member: &Member) -> bool {
    member.has_all(&["readyReplicas"])
        && member.count("updatedReplicas") >= member.wanted() - member.count("heldBack")
}

pub(super) fn daemon_set(draft: &mut Draft) {
    let is_serving = |member: &Member| member.target && member.ready;
    draft.count_by(|member| {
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
    let desired = draft.sum("desiredNumberScheduled", Written, |member| member.target);
    draft.sum("currentNumberScheduled", Written, |member| member.target);
    draft.sum("numberMisscheduled", Written, |member| member.target);
    let updated = draft.sum("updatedNumberScheduled", Omitted, Member::is_up_to_date);
    let ready = draft.sum("numberReady", Written, is_serving);
    let available = draft.sum_within(ready, "numberAvailable", Omitted, is_serving);
    draft.set_count("numberUnavailable", Omitted, (desired - available).max(0));

    let is_on_delete = held_back(draft.template) > 0;
    if !is_on_delete && draft.fleet.is_complete(is_daemon_set_complete) {
        draft.set_count("updatedNumberScheduled", Omitted, desired);
    }
    // Under OnDelete, Argo CD reads nothing but the generation.
    let looks_complete = (updated >= desired && available >= desired)
        || (is_on_delete && draft.fleet.stages != Stages::Done);
    draft.conclude(is_daemon_set_complete, looks_complete);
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
