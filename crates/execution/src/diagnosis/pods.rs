//! What a pod's own status says is wrong with it.

use flotilla_api::Reason;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};
use serde_json::Value;

use super::cause::Diagnosis;

/// A fault that waiting alone will not mend.
pub(super) fn fault(pod: &Pod) -> Option<Diagnosis> {
    let status = pod.status.as_ref()?;
    let containers = (status.init_container_statuses.iter())
        .chain(&status.container_statuses)
        .flatten();
    let found = containers
        .filter_map(container_fault)
        .chain(unschedulable(pod))
        .min_by_key(Diagnosis::rank)?;
    Some(found.in_pod(pod.metadata.name.as_ref()))
}

/// A StatefulSet that starts its pods in order updates none while one is not ready. So a pod that
/// its previous revision broke stays broken, however the template is corrected.
pub(super) fn outdated(pod: &Pod, workload: &Value) -> Option<Diagnosis> {
    let (spec, meta) = (&workload["spec"], &pod.metadata);
    let wanted = workload["status"]["updateRevision"].as_str()?;
    let revision = meta.labels.as_ref()?.get("controller-revision-hash")?;
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
    if revision == wanted || spec["podManagementPolicy"] == "Parallel" || partition > Some(0) {
        return None;
    }
    let (name, namespace) = (meta.name.as_ref()?, meta.namespace.as_ref()?);
    let summary = format!(
        "pod {name} fails with the previous version, and its StatefulSet will not replace it by \
         itself. In the member, run `kubectl delete pod {name} -n {namespace}`"
    );
    Some(Diagnosis::new(fault(pod)?.reason, summary, "").in_pod(Some(name)))
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// For a pod that is not Ready and has no [`fault`].
pub(super) fn unready(pod: &Pod) -> Option<Diagnosis> {
    let status = pod.status.as_ref()?;
    let is_running = |it: &&ContainerStatus| it.state.iter().any(|state| state.running.is_some());
    let containers = status.container_statuses.iter().flatten();
    let name = &containers.filter(is_running).find(|it| !it.ready)?.name;
    let summary = format!("container {name:?} runs, and does not turn ready");
    Some(Diagnosis::new(Reason::NotReady, summary, ""))
}

fn condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == type_)
}

fn unschedulable(pod: &Pod) -> Option<Diagnosis> {
    let refusal = condition(pod, "PodScheduled")
        .filter(|it| it.status == "False" && it.reason.as_deref() == Some("Unschedulable"))?;
    let message = refusal.message.as_deref().unwrap_or("no node suits it");
    // What follows is the same count again, for preemption.
    let cause = message.split(" preemption:").next().unwrap_or(message);
    let summary = format!("a pod is unschedulable: {cause}");
    Some(Diagnosis::new(Reason::PodUnschedulable, summary, ""))
}

/// A termination message is the container's own text and may hold a secret, so none is quoted.
fn container_fault(container: &ContainerStatus) -> Option<Diagnosis> {
    if container.ready {
        return None;
    }
    let (name, state) = (&container.name, container.state.as_ref()?);
    let waiting = state.waiting.as_ref();
    let reason = waiting.and_then(|it| it.reason.as_deref()).unwrap_or("");
    let message = waiting.and_then(|it| it.message.as_deref()).unwrap_or("");
    let last_end =
        (state.terminated.as_ref()).or_else(|| container.last_state.as_ref()?.terminated.as_ref());
    // Between two back-offs the container runs or has just ended, and is in the same loop.
    let is_looping = container.restart_count > 1 && last_end.is_some_and(|it| it.exit_code != 0);
    let (reason, summary, detail) = match reason {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "InvalidImageName"
        | "ErrImageNeverPull"
        | "ImageInspectError"
        | "RegistryUnavailable" => {
            let summary = format!("cannot pull image {:?}", container.image);
            let detail = if message.is_empty() { reason } else { message };
            (Reason::ImagePullFailed, summary, detail.to_owned())
        }
        "CreateContainerConfigError" | "CreateContainerError" => {
            let summary = "cannot be created".to_owned();
            (Reason::ContainerNotCreated, summary, message.to_owned())
        }
        _ if is_looping || matches!(reason, "CrashLoopBackOff" | "RunContainerError") => {
            let detail = last_end.map_or(reason.to_owned(), |end| {
                let how = end.reason.as_deref().unwrap_or("Error");
                format!("{how}, with exit code {}", end.exit_code)
            });
            (Reason::CrashLoop, "keeps crashing".to_owned(), detail)
        }
        _ => return None,
    };
    let summary = format!("container {name:?} {summary}");
    Some(Diagnosis::new(reason, summary, &detail))
}
