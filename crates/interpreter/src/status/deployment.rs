//! A Deployment's counts and conditions across the fleet.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::builder::{Condition, StatusBuilder, Zero::Omitted};
use super::fleet::{Fleet, Member, Stages, names};
use super::sets::{furthest_behind, replica_failure};
use crate::health::wanted;
use crate::json::Json;

const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";
const ROLLED_OUT: &str = "NewReplicaSetAvailable";
const UNDER_WAY: &str = "ReplicaSetUpdated";

pub(super) fn aggregate(status: &mut StatusBuilder) {
    let (fleet, wanted) = (status.fleet, wanted(status.template));
    let complete = fleet.is_complete(is_complete);
    status.count_by(furthest_behind(is_complete));
    let replicas = status.sum("replicas", Omitted, Member::is_present);
    let updated = status.sum_within(replicas, "updatedReplicas", Omitted, Member::is_up_to_date);
    let ready = status.sum_within(replicas, "readyReplicas", Omitted, Member::is_ready);
    let available = status.sum_within(ready, "availableReplicas", Omitted, Member::is_ready);
    let unavailable = wanted.max(replicas) - available;
    status.set_count("unavailableReplicas", Omitted, unavailable);
    if complete {
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        for field in counts.into_iter().chain(["availableReplicas"]) {
            status.set_count(field, Omitted, wanted);
        }
        status.set("unavailableReplicas", Value::Null);
    }

    let failure = failure(status);
    let looks_complete = updated >= wanted && replicas <= updated && available >= updated;
    status.observe(
        failure.is_some()
            || complete
            || (fleet.all_targets(Member::is_up_to_date) && !looks_complete),
    );

    let availability = availability(status);
    status.set_condition("Available", availability);
    let progress = if let Some(message) = failure {
        Condition::no(DEADLINE_EXCEEDED, message)
    } else if status.template.at("/spec/paused") == true {
        Condition::new("Unknown", "DeploymentPaused", "The Deployment is paused.")
    } else if complete {
        Condition::yes(ROLLED_OUT, "The rollout is complete in every cluster.")
    } else {
        Condition::yes(UNDER_WAY, fleet.waiting_for(is_complete))
    };
    status.set_condition("Progressing", progress);
    status.set_condition("ReplicaFailure", replica_failure(&fleet));
}

fn failure(status: &StatusBuilder) -> Option<String> {
    let fleet = status.fleet;
    match fleet.stages {
        Stages::Failed(message) => return Some(message.to_owned()),
        Stages::UnderWay(_) => return None,
        Stages::Done => {}
    }
    let failed = names(fleet.targets().filter(|member| has_failed(member)));
    if !failed.is_empty() {
        return Some(format!("The rollout has timed out in {failed}."));
    }
    let is_overdue = deadline(status.template, &fleet).is_some_and(|end| end <= fleet.now);
    let has_failed_before = status.old().count("/observedGeneration") == status.generation()
        && (status.old().condition("Progressing"))
            .is_some_and(|progress| progress["reason"] == DEADLINE_EXCEEDED);
    let obstacle = fleet.obstacle.filter(|_| is_overdue || has_failed_before);
    obstacle.map(str::to_owned)
}

/// When a revision that cannot be delivered will have made no progress for too long. No member
/// can say so, as none has it.
pub(super) fn deadline(template: &Value, fleet: &Fleet) -> Option<Timestamp> {
    let progress = template["status"].condition("Progressing")?;
    let obstacle = fleet.obstacle.filter(|_| fleet.stages == Stages::Done)?;
    if progress["reason"] != UNDER_WAY || progress["message"] != obstacle {
        return None;
    }
    let seconds = template.at("/spec/progressDeadlineSeconds").as_i64()?;
    let since: Timestamp = progress["lastUpdateTime"].as_str()?.parse().ok()?;
    since.checked_add(SignedDuration::from_secs(seconds)).ok()
}

fn availability(status: &StatusBuilder) -> Condition {
    let fleet = status.fleet;
    // An edit does not take availability away, but only reports on this object can establish it.
    let is_trusted = status.old().holds("Available")
        || (fleet.settled && fleet.stages != Stages::Done)
        || fleet.all_targets(|member| member.current);
    let everywhere = fleet.targets().next().is_some() && fleet.targets().all(is_available);
    // In a move, the copy that is leaving serves until its successor does.
    let copies = match fleet.divided {
        true => 1,
        false => fleet.total(|member| member.target.into()).max(1),
    };
    let covered = fleet.members.iter().any(|member| !member.target)
        && fleet.sum("availableReplicas", Member::is_ready)
            >= wanted(status.template).saturating_mul(copies).max(1);
    if is_trusted && (everywhere || covered) {
        let message = "Deployment has minimum availability.";
        return Condition::yes("MinimumReplicasAvailable", message);
    }
    let message = fleet.waiting_for(|member| member.current && is_available(member));
    Condition::no("MinimumReplicasUnavailable", message)
}

fn is_available(member: &Member) -> bool {
    let status = member.status();
    let has_minimum = match status.condition("Available") {
        Some(condition) => condition["status"] == "True",
        None => !status.is_null() && member.count("availableReplicas") >= member.wanted(),
    };
    has_minimum && member.is_trustworthy()
}

fn is_complete(member: &Member) -> bool {
    member.has_all(&["updatedReplicas", "availableReplicas"])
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
            let updated = reflected.count("/updatedReplicas");
            updated < reflected.count("/desiredReplicas") || updated < reflected.count("/replicas")
        }
    }
}
