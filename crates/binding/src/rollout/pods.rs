//! Tells a copy that is healthy from one that only has nothing to be unhealthy with.

use flotilla_api::Time;
use flotilla_interpreter::Interpreter;
use jiff::Timestamp;
use serde_json::Value;

use crate::scene::Copy;

/// Why a copy has run no pod of the revision that it was sent at `sent_at`. `None` if it has, or if
/// its kind has no pods.
pub(super) fn why_none(
    copy: &Copy,
    interpreter: &Interpreter,
    sent_at: Option<&Time>,
) -> Option<&'static str> {
    let manifest = copy.work.spec.workload.manifests.first()?;
    let reported =
        (copy.work.status.as_ref()).and_then(|it| it.manifest_statuses.first()?.status.as_ref());
    let status = reported.unwrap_or(&Value::Null);
    let updates_none = |updated: &str| {
        let (held_back, updated) = (status["heldBack"].as_i64(), status[updated].as_i64());
        held_back > Some(0) && updated.unwrap_or_default() == 0
    };
    let is_since_sent = |field: &str| {
        let at = status[field]
            .as_str()
            .and_then(|it| it.parse::<Timestamp>().ok());
        at.zip(sent_at).is_some_and(|(at, sent)| at >= sent.0)
    };
    let id = copy.origin.template.id();
    match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "DaemonSet") if status["desiredNumberScheduled"] == 0 => {
            Some("has no node for it")
        }
        ("apps", "DaemonSet") => updates_none("updatedNumberScheduled").then_some(NOT_REPLACED),
        ("apps", "StatefulSet") if updates_none("updatedReplicas") => Some(NOT_REPLACED),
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

const NOT_REPLACED: &str = "has an updateStrategy that has replaced none";
