//! A Deployment's counts and conditions across the fleet.

use serde_json::Value;

use super::draft::{Draft, Verdict, Zero::Omitted};
use super::fleet::{Member, Stages, names};
use crate::health::wanted;
use crate::json::Json;

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";
const ROLLED_OUT: &str = "NewReplicaSetAvailable";

pub(super) fn aggregate(draft: &mut Draft) {
    let fleet = draft.fleet;
    let replicas = draft.sum("replicas", Omitted, Member::is_present);
    let updated = draft.sum_within(replicas, "updatedReplicas", Omitted, Member::is_up_to_date);
    let ready = draft.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = draft.sum_within(ready, "availableReplicas", Omitted, Member::is_ready);
    draft.set_count("unavailableReplicas", Omitted, fleet.total(unavailable));

    let failure = match fleet.stages {
        Stages::Failed(message) => Some(message.to_owned()),
        Stages::UnderWay(_) => None,
        Stages::Done => Some(names(fleet.targets().filter(|member| has_failed(member))))
            .filter(|clusters| !clusters.is_empty())
            .map(|clusters| format!("The rollout has timed out in {clusters}.")),
    };
    let complete = fleet.all_targets(is_complete);
    // Where each cluster runs the full count, one cluster's pods are enough to satisfy kubectl.
    let looks_complete =
        updated >= wanted(draft.template) && replicas <= updated && available >= updated;
    if failure.is_some()
        || complete
        || (fleet.all_targets(Member::is_up_to_date) && !looks_complete)
    {
        draft.observe();
    }

    let availability = availability(draft, available);
    draft.set_stamped_condition("Available", "lastUpdateTime", availability);
    let progress = if let Some(message) = failure {
        Verdict::no(DEADLINE_EXCEEDED, message)
    } else if complete {
        Verdict::yes(ROLLED_OUT, "The rollout is complete in every cluster.")
    } else if draft.template.at("/spec/paused") == true {
        Verdict::unknown("DeploymentPaused", "The Deployment is paused.")
    } else if let Stages::UnderWay(message) = fleet.stages {
        Verdict::yes("ReplicaSetUpdated", message)
    } else {
        Verdict::yes("ReplicaSetUpdated", waiting_for(draft, is_complete))
    };
    draft.set_stamped_condition("Progressing", "lastUpdateTime", progress);

    let refused: Vec<_> = fleet
        .targets()
        .filter(|member| member.status().holds("ReplicaFailure"))
        .collect();
    if refused.is_empty() {
        draft.remove_condition("ReplicaFailure");
    } else {
        let verdict = Verdict::yes(
            "FailedCreate",
            format!("Pods cannot be created in {}.", names(refused)),
        );
        draft.set_stamped_condition("ReplicaFailure", "lastUpdateTime", verdict);
    }
}

fn availability(draft: &Draft, available: i64) -> Verdict {
    let fleet = draft.fleet;
    // An edit does not take availability away, but only reports on this object can establish it.
    let is_trusted = draft.old().holds("Available")
        || (fleet.settled && fleet.stages != Stages::Done)
        || fleet.all_targets(|member| member.current);
    let everywhere = fleet.targets().next().is_some() && fleet.targets().all(is_available);
    // In a move, the copy that is leaving serves until its successor does.
    let covered = fleet.members.iter().any(|member| !member.target)
        && available >= fleet.wanted().max(wanted(draft.template)).max(1);
    if is_trusted && (everywhere || covered) {
        Verdict::yes(
            "MinimumReplicasAvailable",
            "Deployment has minimum availability.",
        )
    } else {
        Verdict::no(
            "MinimumReplicasUnavailable",
            waiting_for(draft, |member| member.current && is_available(member)),
        )
    }
}

fn waiting_for(draft: &Draft, is_done: impl Fn(&Member) -> bool) -> String {
    match names(draft.fleet.targets().filter(|member| !is_done(member))).as_str() {
        "" => "Waiting to be placed; the ResourceBinding says why.".into(),
        clusters => format!("Waiting for {clusters}."),
    }
}

fn unavailable(member: &Member) -> i64 {
    match (member.target, member.ready) {
        (false, _) => 0,
        (true, true) => member.count("unavailableReplicas"),
        (true, false) => member.wanted(),
    }
}

fn is_available(member: &Member) -> bool {
    let status = member.status();
    let has_minimum = match status.condition("Available") {
        Some(condition) => condition["status"] == "True",
        None => !status.is_null() && member.count("availableReplicas") >= member.wanted(),
    };
    has_minimum && can_vouch(member)
}

/// A lost cluster's last report proves nothing, unless nothing was to run there.
fn can_vouch(member: &Member) -> bool {
    member.ready || member.wanted() == 0
}

fn is_complete(member: &Member) -> bool {
    let updated = member.count("updatedReplicas");
    member.is_up_to_date()
        && can_vouch(member)
        && updated >= member.wanted()
        && member.count("replicas") <= updated
        && member.count("availableReplicas") >= updated
}

fn has_failed(member: &Member) -> bool {
    let progress = member.status().condition("Progressing");
    member.is_up_to_date()
        && progress.is_some_and(|progress| progress["reason"] == DEADLINE_EXCEEDED)
}

pub(super) fn is_rolling_out(reflected: &Value) -> bool {
    match reflected.condition("Progressing") {
        Some(progress) => progress["status"] == "True" && progress["reason"] != ROLLED_OUT,
        // A Deployment with no deadline has no such condition.
        None => {
            let all = reflected
                .count("/desiredReplicas")
                .max(reflected.count("/replicas"));
            reflected.count("/updatedReplicas") < all
        }
    }
}
