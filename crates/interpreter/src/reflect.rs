//! The part of a copy's status that travels to the hub, where every change costs writes.

use flotilla_api::keys;
use serde_json::{Map, Value};

use super::{autoscaler, storage};
use crate::health::{held_back, wanted};
use crate::json::{Json, is_empty};
use crate::kind::Kind;

/// Present on a custom resource's reflected status while it describes an earlier generation.
pub(super) const BEHIND: &str = "flotilla.dev/behind";
/// The replicas that a custom resource asks for, on its reflected status.
pub(super) const WANTED: &str = "flotilla.dev/replicas";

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
        Kind::Autoscaler => autoscaler::reflect(copy),
        Kind::Claim if storage::is_idle(copy) => {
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
            add_conditions(&mut reflected, status, &["type", "status", "reason"])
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

fn add_conditions(reflected: &mut Map<String, Value>, status: &Value, keys: &[&str]) {
    add_list(reflected, status, "conditions", keys);
}

fn add_list(reflected: &mut Map<String, Value>, status: &Value, field: &str, keys: &[&str]) {
    if let Some(items) = status[field].as_array().filter(|items| !items.is_empty()) {
        reflected.insert(
            field.into(),
            items.iter().map(|item| item.pick(keys)).collect(),
        );
    }
}

fn job(copy: &Value) -> Map<String, Value> {
    let mut fields = copy["status"].pick(JOB);
    add_conditions(
        &mut fields,
        &copy["status"],
        &["type", "status", "reason", "message"],
    );
    // With no share and no count to reach, a Job neither runs nor ever finishes.
    if copy.at("/spec/parallelism") == 0 && copy.at("/spec/completions").is_null() {
        fields.insert("idle".into(), true.into());
    }
    fields
}

fn pod(status: &Value) -> Map<String, Value> {
    let mut fields = status.pick(&["phase", "reason", "message"]);
    add_conditions(&mut fields, status, &["type", "status", "reason"]);
    for containers in ["containerStatuses", "initContainerStatuses"] {
        add_list(
            &mut fields,
            status,
            containers,
            &["name", "image", "ready", "restartCount", "state"],
        );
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
