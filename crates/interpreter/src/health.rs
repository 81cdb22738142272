//! Whether a copy in a member is doing its job.

use flotilla_api::{Health, KindRules, group_of};
use serde_json::Value;

use crate::json::{Json, is_empty};
use crate::kind::Kind;

/// The built-in health rule of a kind, which reads the whole copy.
pub(crate) fn rule(kind: Kind) -> Option<fn(&Value) -> bool> {
    Some(match kind {
        Kind::Deployment => deployment,
        Kind::StatefulSet => stateful_set,
        Kind::ReplicaSet | Kind::ReplicationController => {
            |copy| is_seen(copy) && copy.count("/status/availableReplicas") >= wanted(copy)
        }
        Kind::DaemonSet => daemon_set,
        Kind::Job => {
            |copy| !copy["status"].holds("Failed") && !copy["status"].holds("FailureTarget")
        }
        Kind::Pod => pod,
        Kind::Service => |copy| copy.text("/spec/type") != "LoadBalancer" || has_address(copy),
        Kind::Ingress => has_address,
        Kind::Claim => |copy| copy.text("/status/phase") == "Bound",
        // In a cluster that has no share of its workload, it has no pod to protect.
        Kind::DisruptionBudget => |copy| {
            *copy.at("/status/expectedPods") == 0
                || copy.count("/status/currentHealthy") >= copy.count("/status/desiredHealthy")
        },
        _ => return None,
    })
}

/// The replicas that a copy of an `apps` kind asks for.
pub(crate) fn wanted(copy: &Value) -> i64 {
    copy.at("/spec/replicas").as_i64().unwrap_or(1).max(0)
}

/// The replicas that the controller of a StatefulSet or DaemonSet leaves at their old revision.
pub(crate) fn held_back(copy: &Value) -> i64 {
    match copy.text("/spec/updateStrategy/type") {
        "OnDelete" => i32::MAX.into(),
        _ => copy.count("/spec/updateStrategy/rollingUpdate/partition"),
    }
}

fn is_seen(copy: &Value) -> bool {
    copy.count("/status/observedGeneration") >= copy.count("/metadata/generation")
}

fn deployment(copy: &Value) -> bool {
    let updated = copy.count("/status/updatedReplicas");
    is_seen(copy)
        && updated >= wanted(copy)
        && copy.count("/status/replicas") <= updated
        && copy.count("/status/availableReplicas") >= updated
}

fn stateful_set(copy: &Value) -> bool {
    is_seen(copy)
        && copy.count("/status/updatedReplicas") >= wanted(copy) - held_back(copy)
        && copy.count("/status/availableReplicas") >= wanted(copy)
}

fn daemon_set(copy: &Value) -> bool {
    let wanted = copy.count("/status/desiredNumberScheduled");
    is_seen(copy)
        && copy.count("/status/updatedNumberScheduled") >= wanted - held_back(copy)
        && copy.count("/status/numberAvailable") >= wanted
}

fn pod(copy: &Value) -> bool {
    match copy.text("/status/phase") {
        "Succeeded" => true,
        "Running" => copy["status"].holds("Ready"),
        _ => false,
    }
}

fn has_address(copy: &Value) -> bool {
    let entries = copy.list("/status/loadBalancer/ingress");
    entries
        .iter()
        .any(|entry| !entry.text("/ip").is_empty() || !entry.text("/hostname").is_empty())
}

/// Some operators, such as that of Argo Rollouts, write a generation as text.
pub(crate) fn as_generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Whether a custom resource's status says that it describes an earlier generation.
pub(crate) fn is_behind(copy: &Value) -> bool {
    let status = &copy["status"];
    let observed = as_generation(&status["observedGeneration"])
        .or_else(|| as_generation(&status.condition("Ready")?["observedGeneration"]));
    observed.is_some_and(|observed| observed < copy.count("/metadata/generation"))
}

/// Whether a kind only configures something else. These have a status subresource that nothing writes
/// by default, and no schema tells them from a kind whose operator is missing.
pub(crate) fn is_a_setting(rules: &KindRules) -> bool {
    match group_of(&rules.api_version) {
        "monitoring.coreos.com" => matches!(
            rules.kind.as_str(),
            "AlertmanagerConfig"
                | "PodMonitor"
                | "Probe"
                | "PrometheusRule"
                | "ScrapeConfig"
                | "ServiceMonitor"
        ),
        "extensions.istio.io"
        | "networking.istio.io"
        | "security.istio.io"
        | "telemetry.istio.io" => true,
        _ => false,
    }
}

/// The health of a custom resource whose CRD has a status subresource.
pub(crate) fn by_convention(copy: &Value) -> Health {
    if is_empty(&copy["status"]) {
        Health::Unknown
    } else if is_behind(copy) {
        Health::Unhealthy
    } else {
        by_ready_condition(copy)
    }
}

pub(crate) fn by_ready_condition(copy: &Value) -> Health {
    match copy["status"]
        .condition("Ready")
        .map(|ready| ready.text("/status"))
    {
        None | Some("True") => Health::Healthy,
        Some("False") => Health::Unhealthy,
        Some(_) => Health::Unknown,
    }
}

pub(crate) fn from_verdict(healthy: bool) -> Health {
    if healthy {
        Health::Healthy
    } else {
        Health::Unhealthy
    }
}
