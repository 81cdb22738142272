//! The state that a simulated pod should be in, and the status that reports it.

use flotilla_api::Time;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

/// A pod with this text in an image name stays in `ImagePullBackOff`.
pub const UNPULLABLE: &str = "unpullable";

/// On a pod: `running` keeps one that would complete running, and `failed` makes any pod fail.
pub const OUTCOME_ANNOTATION: &str = "sandbox.flotilla.dev/outcome";

const PULL_FAILURE: &str = "ImagePullBackOff";
const CRASH_LOOP: &str = "CrashLoopBackOff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Unschedulable,
    Unpullable,
    Ready,
    Crashing,
    Succeeded,
    Failed,
}

/// For a pod that has a node.
pub(super) fn wanted(pod: &Pod) -> PodState {
    let init = pod.spec.iter().flat_map(|spec| &spec.init_containers);
    let all = containers(pod).iter().chain(init.flatten());
    let mut images = all.flat_map(|container| &container.image);
    if images.any(|image| image.contains(UNPULLABLE)) {
        return PodState::Unpullable;
    }
    let policy = pod
        .spec
        .as_ref()
        .and_then(|it| it.restart_policy.as_deref());
    let outcome = pod.annotations().get(OUTCOME_ANNOTATION);
    let ends = matches!(policy, Some("Never" | "OnFailure"));
    match outcome.map(String::as_str) {
        Some("running") => PodState::Ready,
        Some("failed") if ends => PodState::Failed,
        Some("failed") => PodState::Crashing,
        _ if ends => PodState::Succeeded,
        _ => PodState::Ready,
    }
}

pub(super) fn reported(pod: &Pod) -> Option<PodState> {
    let status = pod.status.as_ref()?;
    let containers = status.container_statuses.iter().flatten();
    let mut states = containers.flat_map(|container| &container.state);
    let waiting_for = states.find_map(|state| state.waiting.as_ref()?.reason.as_deref());
    let conditions = status.conditions.iter().flatten();
    let mut reasons = conditions.flat_map(|condition| &condition.reason);
    match (status.phase.as_deref()?, waiting_for) {
        ("Succeeded", _) => Some(PodState::Succeeded),
        ("Failed", _) => Some(PodState::Failed),
        (_, Some(PULL_FAILURE)) => Some(PodState::Unpullable),
        (_, Some(CRASH_LOOP)) => Some(PodState::Crashing),
        ("Running", _) => Some(PodState::Ready),
        _ if reasons.any(|reason| reason == "Unschedulable") => Some(PodState::Unschedulable),
        _ => None,
    }
}

pub(super) fn has_finished(pod: &Pod) -> bool {
    matches!(reported(pod), Some(PodState::Succeeded | PodState::Failed))
}

/// A merge patch of the pod's status.
pub(super) fn status(pod: &Pod, state: PodState, now: &Time) -> Value {
    let ended = |code: i32, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}});
    let (phase, container_state) = match state {
        PodState::Unschedulable => return unschedulable(now),
        PodState::Unpullable => ("Pending", json!({"waiting": {"reason": PULL_FAILURE}})),
        PodState::Ready => ("Running", json!({"running": {"startedAt": now}})),
        PodState::Crashing => ("Running", json!({"waiting": {"reason": CRASH_LOOP}})),
        PodState::Succeeded => ("Succeeded", ended(0, "Completed")),
        PodState::Failed => ("Failed", ended(1, "Error")),
    };
    let ready = state == PodState::Ready;
    let conditions = [
        ("PodScheduled", true),
        ("Initialized", true),
        ("ContainersReady", ready),
        ("Ready", ready),
    ];
    let conditions = conditions.map(|(name, holds)| {
        json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
    });
    let containers = containers(pod).iter().map(|container| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": ready,
            "started": ready,
            "restartCount": 0,
            "state": container_state,
        })
    });
    let started = pod.status.as_ref().and_then(|it| it.start_time.as_ref());
    json!({
        "phase": phase,
        "startTime": started.unwrap_or(now),
        "conditions": conditions,
        "containerStatuses": containers.collect::<Vec<_>>(),
    })
}

fn unschedulable(now: &Time) -> Value {
    json!({"conditions": [{
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "No simulated node suits this pod and has room for it, or a claim that it mounts is not bound.",
        "lastTransitionTime": now,
    }]})
}

fn containers(pod: &Pod) -> &[Container] {
    pod.spec.as_ref().map_or(&[], |spec| &spec.containers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_reaches_the_state_that_its_markers_ask_for_and_stays_there() {
        let cases = [
            ("nginx", "Always", "", PodState::Ready),
            ("nginx", "Always", "failed", PodState::Crashing),
            (
                "nginx:unpullable",
                "Always",
                "running",
                PodState::Unpullable,
            ),
            ("perl", "OnFailure", "", PodState::Succeeded),
            ("perl", "Never", "running", PodState::Ready),
            ("perl", "Never", "failed", PodState::Failed),
        ];
        for (image, policy, outcome, expected) in cases {
            let mut pod: Pod = serde_json::from_value(json!({
                "metadata": {"annotations": {OUTCOME_ANNOTATION: outcome}},
                "spec": {"restartPolicy": policy, "containers": [{"name": "app", "image": image}]},
            }))
            .unwrap();
            assert_eq!(wanted(&pod), expected);
            let now = Time(Default::default());
            pod.status = serde_json::from_value(status(&pod, expected, &now)).unwrap();
            assert_eq!(reported(&pod), Some(expected));
        }
    }
}
