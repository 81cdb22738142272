//! The part of a copy's status that travels to the hub, where every change costs writes.

use flotilla_api::keys;
use serde_json::{Map, Value};

use crate::health::{held_back, is_behind, wanted};
use crate::json::{Json, is_empty};
use crate::kind::Kind;

/// Present on a custom resource's reflected status while it describes an earlier generation.
pub(crate) const BEHIND: &str = "flotilla.dev/behind";
/// The replicas that a custom resource asks for, on its reflected status.
pub(crate) const WANTED: &str = "flotilla.dev/replicas";

const CONDITION: &[&str] = &["type", "status", "reason"];
const REPLICAS: &[&str] = &[
    "replicas",
    "readyReplicas",
    "availableReplicas",
    "unavailableReplicas",
    "updatedReplicas",
    "currentReplicas",
    "fullyLabeledReplicas",
    "currentRevision",
    "updateRevision",
];
const DAEMONS: &[&str] = &[
    "currentNumberScheduled",
    "desiredNumberScheduled",
    "updatedNumberScheduled",
    "numberReady",
    "numberAvailable",
    "numberUnavailable",
    "numberMisscheduled",
];
const JOB: &[&str] = &[
    "active",
    "ready",
    "terminating",
    "succeeded",
    "failed",
    "startTime",
    "completionTime",
];
const BUDGET: &[&str] = &[
    "currentHealthy",
    "desiredHealthy",
    "expectedPods",
    "disruptionsAllowed",
    "disruptedPods",
];

pub(crate) fn reflect(kind: Kind, copy: &Value) -> Option<Value> {
    let status = &copy["status"];
    let mut reflected = match kind {
        Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet => {
            let mut fields = with_generations(copy, REPLICAS);
            fields.insert("desiredReplicas".into(), wanted(copy).into());
            fields
        }
        Kind::DaemonSet => with_generations(copy, DAEMONS),
        Kind::DisruptionBudget => with_generations(copy, BUDGET),
        Kind::Job => job(copy),
        Kind::Pod => pod(status),
        Kind::Autoscaler => autoscaler(copy),
        Kind::VolumeClaim if is_idle_claim(copy) => {
            let mut fields = status.pick(&["phase"]);
            fields.insert("idle".into(), true.into());
            fields
        }
        Kind::Service if copy.text("/spec/type") != "LoadBalancer" => return None,
        Kind::Service => status.pick(&["loadBalancer"]),
        _ if is_empty(status) => return None,
        _ => return Some(without_heartbeats(status)),
    };
    match kind {
        // The message of Progressing names a ReplicaSet, and adds nothing to its reason.
        Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController => {
            add_list(&mut reflected, status, "conditions", CONDITION)
        }
        Kind::StatefulSet | Kind::DaemonSet if held_back(copy) > 0 => {
            reflected.insert("heldBack".into(), held_back(copy).into());
        }
        _ => {}
    }
    Some(reflected.into())
}

fn with_generations(copy: &Value, counters: &[&str]) -> Map<String, Value> {
    let mut fields = copy["status"].pick(counters);
    fields.extend(copy["status"].pick(&["observedGeneration"]));
    fields.extend(copy["metadata"].pick(&["generation"]));
    // Aggregation scripts written for Karmada read this.
    let template = &copy.at("/metadata/annotations")[keys::TEMPLATE_GENERATION];
    if let Some(generation) = template.as_str().and_then(|text| text.parse::<i64>().ok()) {
        fields.insert("resourceTemplateGeneration".into(), generation.into());
    }
    fields
}

/// Copies a list of the status, with only these keys of each item.
fn add_list(reflected: &mut Map<String, Value>, status: &Value, field: &str, keys: &[&str]) {
    if let Some(items) = status[field].as_array().filter(|items| !items.is_empty()) {
        let items = items.iter().map(|item| item.pick(keys)).collect();
        reflected.insert(field.into(), items);
    }
}

fn job(copy: &Value) -> Map<String, Value> {
    let mut fields = copy["status"].pick(JOB);
    let keys = ["type", "status", "reason", "message"];
    add_list(&mut fields, &copy["status"], "conditions", &keys);
    // With no share and no count to reach, a Job neither runs nor ever finishes.
    if copy.at("/spec/parallelism") == 0 && copy.at("/spec/completions").is_null() {
        fields.insert("idle".into(), true.into());
    }
    fields
}

fn pod(status: &Value) -> Map<String, Value> {
    let mut fields = status.pick(&["phase", "reason", "message"]);
    add_list(&mut fields, status, "conditions", CONDITION);
    for containers in ["containerStatuses", "initContainerStatuses"] {
        let keys = ["name", "image", "ready", "restartCount", "state"];
        add_list(&mut fields, status, containers, &keys);
    }
    fields
}

fn without_heartbeats(status: &Value) -> Value {
    let mut status = status.clone();
    for condition in status.items_mut("/conditions") {
        condition.drop_keys("", &["lastHeartbeatTime", "lastProbeTime"]);
    }
    status
}

/// Whether a claim is Pending, and no volume has been asked for.
fn is_idle_claim(copy: &Value) -> bool {
    let provisioner = &copy.at("/metadata/annotations")["volume.kubernetes.io/storage-provisioner"];
    copy.text("/status/phase") == "Pending"
        && provisioner.is_null()
        && copy.text("/spec/volumeName").is_empty()
}

fn autoscaler(copy: &Value) -> Map<String, Value> {
    /// Where `autoscaling/v1` has the conditions.
    const ANNOTATION: &str = "autoscaling.alpha.kubernetes.io/conditions";
    let mut fields = copy["status"].pick(&["currentReplicas", "desiredReplicas"]);
    let annotated = copy.at("/metadata/annotations")[ANNOTATION].as_str();
    let annotated: Option<Vec<Value>> = annotated.and_then(|json| serde_json::from_str(json).ok());
    let conditions = annotated.as_deref();
    // The messages of an autoscaler that works change with the load.
    let lasting = |condition: &Value| match condition["status"] == "False" {
        true => condition.pick(&["type", "status", "reason", "message"]),
        false => condition.pick(&["type", "status", "reason"]),
    };
    let conditions = conditions.unwrap_or(copy.list("/status/conditions"));
    if !conditions.is_empty() {
        let conditions = conditions.iter().map(lasting).collect();
        fields.insert("conditions".into(), conditions);
    }
    fields
}

/// Notes on a custom resource's reflected status whether its operator has yet to see the copy's
/// generation, and how many `replicas` the copy asks for, if that is known.
pub(crate) fn mark_custom(reflected: &mut Value, copy: &Value, replicas: Option<&Value>) {
    if is_behind(copy) {
        reflected.put(&[BEHIND], true.into());
    }
    if let Some(replicas) = replicas.filter(|it| it.is_i64()) {
        reflected.put(&[WANTED], replicas.clone());
    }
}
