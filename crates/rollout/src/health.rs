//! How a copy is doing: whether it is healthy, and whether that is only for want of a pod to fail.

use flotilla_api::{ClusterRollout, Delivery, ResourceBinding, conditions};
use flotilla_copies::Copy;
use flotilla_interpreter::Interpreter;
use jiff::Timestamp;
use serde_json::Value;

use crate::stages::{ClusterFacts, NOT_HEALTHY};

/// A cause is repeated for each cluster, and a thousand of them must fit the binding.
const LONGEST_CAUSE: usize = 256;

/// `updated` is the cluster's copy, if that has the revision that it is due.
pub(crate) fn unhealthy(
    cluster: &ClusterFacts<'_>,
    updated: Option<&Copy>,
    dependency: Option<String>,
    binding: &ResourceBinding,
) -> Option<String> {
    if dependency.is_none() && updated.is_some_and(Copy::is_healthy) {
        return None;
    }
    let reported = match updated.map(Copy::state) {
        Some(state) if state.delivery == Delivery::Unanswered => None,
        Some(state) => (state.delivery.cause().or(state.diagnosis.as_ref())).map(|it| it.message),
        None => conditions::find(binding.conditions(), conditions::RENDERED)
            .filter(|it| it.status != "True")
            .map(|it| it.message.as_str()),
    };
    let cause = match dependency.as_deref().or(reported) {
        _ if !cluster.is_ready => "the cluster is not Ready",
        _ if cluster.is_suspended => "writes to the cluster are suspended",
        cause => cause.unwrap_or(NOT_HEALTHY),
    };
    Some(cause[..cause.floor_char_boundary(LONGEST_CAUSE)].to_owned())
}

/// A count that grows whenever the Work is changed, or the object is in its member.
pub(crate) fn changes(copy: &Copy) -> i64 {
    let in_member = copy.state().status.and_then(|it| it["generation"].as_i64());
    let on_hub = copy.work.metadata.generation.unwrap_or_default();
    on_hub.saturating_add(in_member.unwrap_or_default())
}

/// Why a copy has run no pod of the revision in `entry`. `None` if it has, or if its kind has no pods.
pub(crate) fn no_pod(
    copy: &Copy,
    interpreter: &Interpreter,
    entry: &ClusterRollout,
) -> Option<&'static str> {
    let manifest = copy.work.manifest()?;
    let status = copy.state().status.unwrap_or(&Value::Null);
    let replaces_none = |updated: &str| {
        let has_replaced = status[updated].as_i64().is_some_and(|it| it != 0);
        (status["heldBack"].as_i64() > Some(0) && !has_replaced)
            .then_some("has an updateStrategy that has replaced none")
    };
    let is_since_sent = |field: &str| {
        let at = status[field]
            .as_str()
            .and_then(|it| it.parse::<Timestamp>().ok());
        (at.zip(entry.sent_at.as_ref())).is_some_and(|(at, sent)| at >= sent.0)
    };
    let id = copy.origin.template.id();
    match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "DaemonSet") if status["desiredNumberScheduled"] == 0 => {
            Some("has no node for it")
        }
        ("apps", "DaemonSet") => replaces_none("updatedNumberScheduled"),
        ("apps", "StatefulSet") if let Some(why) = replaces_none("updatedReplicas") => Some(why),
        ("batch", "Job") if manifest["spec"]["suspend"] == true => Some("has it suspended"),
        ("batch", "CronJob") => {
            let has_run = is_since_sent("lastScheduleTime") && is_since_sent("lastSuccessfulTime");
            (!has_run).then_some("has finished no run of it")
        }
        _ => {
            // The member's own count comes first, as it may be retained or ignored.
            let written = || Some(interpreter.read_replicas(manifest).ok()??.into());
            let share = copy.origin.share?.replicas.into();
            let count = status["desiredReplicas"].as_i64().or_else(written);
            (count.unwrap_or(share) == 0).then_some("has 0 replicas")
        }
    }
}
