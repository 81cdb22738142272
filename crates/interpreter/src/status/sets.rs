//! The counts of ReplicaSets, StatefulSets and DaemonSets across the fleet.

use serde_json::Value;

use super::draft::Draft;
use super::draft::Zero::{Omitted, Written};
use super::fleet::Member;
use crate::health::{held_back, wanted};
use crate::json::Json;

pub(super) fn replica_set(draft: &mut Draft) {
    let replicas = draft.sum("replicas", Written, Member::is_present);
    draft.sum_within(
        replicas,
        "fullyLabeledReplicas",
        Omitted,
        Member::is_present,
    );
    let ready = draft.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    draft.sum_within(ready, "availableReplicas", Omitted, Member::is_ready);
    if draft.fleet.all_targets(Member::is_up_to_date) {
        draft.observe();
    }
}

pub(super) fn stateful_set(draft: &mut Draft) {
    let (fleet, template) = (draft.fleet, draft.template);
    let replicas = draft.sum("replicas", Written, Member::is_present);
    draft.sum_within(replicas, "currentReplicas", Omitted, Member::is_present);
    let ready = draft.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    draft.sum_within(ready, "availableReplicas", Written, Member::is_ready);
    let updated = draft.sum_within(replicas, "updatedReplicas", Omitted, Member::is_up_to_date);

    let complete = fleet.all_targets(is_stateful_set_complete);
    // Each cluster holds back a partition of its own, while kubectl allows for only one.
    let expected = (wanted(template) - held_back(template)).min(replicas);
    if complete && updated < expected {
        draft.set_count("updatedReplicas", Omitted, expected);
    }
    // kubectl compares the sums with `spec.replicas` alone. Where the targets run more than that
    // between them, only the generation can keep it waiting for the last one.
    let sums_tell =
        fleet.wanted() <= wanted(template) && fleet.present().all(|member| member.target);
    if complete || (sums_tell && fleet.all_targets(Member::is_up_to_date)) {
        draft.observe();
    }
    revisions(draft);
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
    let ready = if member.ready {
        member.count("readyReplicas")
    } else {
        0
    };
    member.is_up_to_date()
        && ready >= member.wanted()
        && member.count("updatedReplicas") >= member.wanted() - member.count("heldBack")
}

pub(super) fn daemon_set(draft: &mut Draft) {
    let is_serving = |member: &Member| member.target && member.ready;
    let desired = draft.sum("desiredNumberScheduled", Written, |member| member.target);
    draft.sum("currentNumberScheduled", Written, |member| member.target);
    draft.sum("numberMisscheduled", Written, |member| member.target);
    draft.sum("updatedNumberScheduled", Omitted, Member::is_up_to_date);
    let ready = draft.sum("numberReady", Written, is_serving);
    let available = draft.sum_within(ready, "numberAvailable", Omitted, is_serving);
    draft.set_count("numberUnavailable", Omitted, (desired - available).max(0));
    if draft.fleet.all_targets(Member::is_up_to_date) {
        draft.observe();
    }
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
