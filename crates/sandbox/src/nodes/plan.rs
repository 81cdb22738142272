//! Decides, with no I/O, what the simulated nodes do next.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};

use super::action::{Action, PROVISIONER};
use super::kubelet::{self, PodState};
use super::scheduler::Scheduler;

#[derive(Default)]
pub(super) struct Observed {
    pub(super) pods: Vec<Arc<Pod>>,
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) claims: Vec<Arc<PersistentVolumeClaim>>,
    pub(super) volumes: Vec<Arc<PersistentVolume>>,
}

/// One version of one object.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Revision(Option<String>, Option<String>);

/// Writes that the caches do not show yet, by the revision that called for them.
pub(super) type Done = HashMap<Revision, Action>;

fn revision(object: &impl Resource) -> Revision {
    Revision(object.uid(), object.resource_version())
}

impl Observed {
    pub(super) fn revisions(&self) -> impl Iterator<Item = Revision> {
        let pods = self.pods.iter().map(|pod| revision(&**pod));
        let claims = self.claims.iter().map(|claim| revision(&**claim));
        pods.chain(claims)
            .chain(self.volumes.iter().map(|volume| revision(&**volume)))
    }
}

pub(super) fn plan(seen: &Observed, done: &Done) -> Vec<(Revision, Action)> {
    let run = seen
        .pods
        .iter()
        .filter_map(|pod| Some((revision(&**pod), run(pod)?)));
    let provision = seen.claims.iter().filter(|claim| {
        needs_volume(claim) && !seen.volumes.iter().any(|volume| suits(volume, claim))
    });
    let reclaim = seen.volumes.iter().filter(|volume| is_released(volume));
    run.chain(schedule(seen, done))
        .chain(provision.map(|claim| (revision(&**claim), Action::Provision(claim.clone()))))
        .chain(reclaim.map(|volume| (revision(&**volume), Action::Reclaim(volume.clone()))))
        .filter(|(revision, _)| !done.contains_key(revision))
        .collect()
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// The kubelet's part, for a pod that has a node.
fn run(pod: &Arc<Pod>) -> Option<Action> {
    node_of(pod)?;
    let terminating = pod.metadata.deletion_timestamp.is_some();
    let finished = kubelet::has_finished(pod);
    // The Job controller holds a pod by a finalizer until it has seen how the pod ended.
    if terminating && !finished && !pod.finalizers().is_empty() {
        return Some(Action::Report(pod.clone(), PodState::Failed));
    }
    if terminating {
        let removed = pod.metadata.deletion_grace_period_seconds == Some(0);
        return (!removed).then(|| Action::Remove(pod.clone()));
    }
    let wanted = kubelet::wanted(pod);
    (!finished && kubelet::reported(pod) != Some(wanted))
        .then(|| Action::Report(pod.clone(), wanted))
}

/// The scheduler's part. The oldest pods go first.
fn schedule(seen: &Observed, done: &Done) -> Vec<(Revision, Action)> {
    let is_waiting = |pod: &&Arc<Pod>| wants_node(pod) && !done.contains_key(&revision(&***pod));
    let mut waiting: Vec<_> = seen.pods.iter().filter(is_waiting).collect();
    if waiting.is_empty() {
        return Vec::new();
    }
    waiting.sort_by_key(|pod| (&pod.metadata.creation_timestamp, &pod.metadata.name));

    let mut scheduler = Scheduler::new(&seen.nodes);
    for pod in seen.pods.iter().filter(|pod| !kubelet::has_finished(pod)) {
        if let Some(node) = node_of(pod) {
            scheduler.occupy(node, pod);
        }
    }
    for action in done.values() {
        if let Action::Bind(pod, node) = action {
            scheduler.occupy(node, pod);
        }
    }
    let mut place = |pod: &Arc<Pod>| match has_its_claims(pod, seen).then(|| scheduler.place(pod)) {
        Some(Some(node)) => Some(Action::Bind(pod.clone(), node)),
        _ if kubelet::reported(pod) == Some(PodState::Unschedulable) => None,
        _ => Some(Action::Report(pod.clone(), PodState::Unschedulable)),
    };
    let step = |pod: &Arc<Pod>| Some((revision(&**pod), place(pod)?));
    waiting.into_iter().filter_map(step).collect()
}

fn wants_node(pod: &Pod) -> bool {
    let gates = pod.spec.iter().flat_map(|spec| &spec.scheduling_gates);
    node_of(pod).is_none()
        && pod.metadata.deletion_timestamp.is_none()
        && gates.flatten().next().is_none()
        && !kubelet::has_finished(pod)
}

fn has_its_claims(pod: &Pod, seen: &Observed) -> bool {
    let is_bound = |claim: &PersistentVolumeClaim, name: &String| {
        let phase = claim.status.as_ref().and_then(|it| it.phase.as_deref());
        claim.metadata.namespace == pod.metadata.namespace
            && claim.metadata.name.as_ref() == Some(name)
            && phase == Some("Bound")
    };
    let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
    let mut mounted = volumes.flat_map(|volume| &volume.persistent_volume_claim);
    mounted.all(|it| (seen.claims.iter()).any(|claim| is_bound(claim, &it.claim_name)))
}

/// An empty class, or a named volume, asks for a volume that someone made by hand.
fn needs_volume(claim: &PersistentVolumeClaim) -> bool {
    claim.metadata.deletion_timestamp.is_none()
        && claim.spec.as_ref().is_some_and(|spec| {
            spec.volume_name.is_none() && spec.storage_class_name.as_deref() != Some("")
        })
}

/// Whether the real controller is binding the two, or about to. A new volume would race with that.
fn suits(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let Some((offered, wanted)) = volume.spec.as_ref().zip(claim.spec.as_ref()) else {
        return false;
    };
    if let Some(holder) = &offered.claim_ref {
        return holder.uid.is_some() && holder.uid == claim.metadata.uid;
    }
    let requests = wanted
        .resources
        .as_ref()
        .and_then(|it| it.requests.as_ref());
    let [capacity, size] = [offered.capacity.as_ref(), requests]
        .map(|amounts| flotilla_api::quantity::parse_nano(&amounts?.get("storage")?.0).ok());
    let has_mode = |mode| offered.access_modes.iter().flatten().any(|it| it == mode);
    offered.storage_class_name == wanted.storage_class_name
        && offered.volume_mode == wanted.volume_mode
        && wanted.selector.is_none()
        && wanted.access_modes.iter().flatten().all(has_mode)
        && capacity >= size
}

fn is_released(volume: &PersistentVolume) -> bool {
    let Some((spec, status)) = volume.spec.as_ref().zip(volume.status.as_ref()) else {
        return false;
    };
    volume.metadata.deletion_timestamp.is_none()
        && status.phase.as_deref() == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && spec.csi.iter().any(|csi| csi.driver == PROVISIONER)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::nodes::register::node;

    #[test]
    fn a_claim_is_left_to_a_free_volume_of_its_class_that_is_large_enough() {
        let spec = json!({"storageClassName": "a", "resources": {"requests": {"storage": "1Gi"}}});
        let claim = json!({"metadata": {"uid": "u"}, "spec": spec});
        let claim: PersistentVolumeClaim = serde_json::from_value(claim).unwrap();
        for (class, size, holder, expected) in [
            ("a", "2Gi", None, true),
            ("a", "1Gi", Some("u"), true),
            ("a", "1Gi", Some("other"), false),
            ("a", "1Mi", None, false),
            ("b", "1Gi", None, false),
        ] {
            let holder = holder.map(|uid| json!({"uid": uid}));
            let spec = json!({"storageClassName": class, "capacity": {"storage": size}, "claimRef": holder});
            let volume = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(suits(&volume, &claim), expected, "{spec}");
        }
    }

    /// `node1` has 1 CPU; `node2` has 2 CPUs, a GPU and a taint.
    fn observed(specs: &[Value]) -> Observed {
        let small = node("node1", &[("cpu", "1"), ("pods", "9")]);
        let mut gpu = node("node2", &[("cpu", "2"), ("gpu", "1"), ("pods", "9")]);
        let taint = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
        gpu.spec = serde_json::from_value(taint).expect("a node spec");
        let pods = specs.iter().enumerate().map(|(index, spec)| {
            let name = index.to_string();
            let pod = json!({"metadata": {"name": name, "uid": name}, "spec": spec});
            Arc::new(serde_json::from_value(pod).expect("a pod"))
        });
        Observed {
            pods: pods.collect(),
            nodes: vec![small.into(), gpu.into()],
            ..Default::default()
        }
    }

    fn outcomes(plan: &[(Revision, Action)]) -> Vec<String> {
        let describe = |action: &Action| match action {
            Action::Bind(_, node) => node.clone(),
            Action::Report(_, state) => format!("{state:?}"),
            other => format!("{other:?}"),
        };
        plan.iter().map(|(_, action)| describe(action)).collect()
    }

    #[track_caller]
    fn check(specs: &[Value], expected: &[&str]) {
        assert_eq!(outcomes(&plan(&observed(specs), &Done::new())), expected);
    }

    fn asking(requests: &Value) -> Value {
        json!({"containers": [{"name": "app", "resources": {"requests": requests}}]})
    }

    #[test]
    fn pods_are_bound_until_the_room_runs_out() {
        let half = asking(&json!({"cpu": "500m"}));
        check(
            &[half.clone(), half.clone(), half],
            &["node1", "node1", "Unschedulable"],
        );
    }

    #[test]
    fn a_tainted_gpu_goes_to_one_pod_that_tolerates_it() {
        let intolerant = asking(&json!({"gpu": "1"}));
        let mut tolerant = intolerant.clone();
        tolerant["tolerations"] = json!([{"key": "gpu", "operator": "Exists"}]);
        check(
            &[intolerant, tolerant.clone(), tolerant],
            &["Unschedulable", "node2", "Unschedulable"],
        );
    }

    #[test]
    fn a_daemon_pod_goes_to_the_node_that_it_names() {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node2"]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let spec = json!({"tolerations": [{"operator": "Exists"}], "affinity": {"nodeAffinity": required}});
        check(&[spec], &["node2"]);
    }

    #[test]
    fn a_pod_waits_for_its_claim() {
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        check(&[json!({"volumes": [volume]})], &["Unschedulable"]);
    }

    #[test]
    fn a_binding_that_the_cache_does_not_show_yet_takes_room_and_is_not_repeated() {
        let whole = asking(&json!({"cpu": "1"}));
        let done = plan(&observed(std::slice::from_ref(&whole)), &Done::new())
            .into_iter()
            .collect();
        assert_eq!(
            outcomes(&plan(&observed(&[whole.clone(), whole]), &done)),
            ["Unschedulable"]
        );
    }
}
