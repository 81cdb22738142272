//! Whether a copy in a member is doing its job.

use flotilla_api::{Health, KindRules, group_of};
use serde_json::Value;

use crate::json::{Json, is_empty};
use crate::kind::Kind;

/// The built-in health rule of a kind. `None` if it has none.
pub(crate) fn is_healthy(kind: Kind, copy: &Value) -> Option<bool> {
    let status = &copy["status"];
    let count = |pointer| status.count(pointer);
    let is_observed = count("/observedGeneration") >= copy.count("/metadata/generation");
    Some(match kind {
        Kind::Deployment => {
            let updated = count("/updatedReplicas");
            is_observed
                && updated >= wanted(copy)
                && count("/replicas") <= updated
                && count("/availableReplicas") >= updated
        }
        Kind::StatefulSet => {
            is_observed
                && count("/updatedReplicas") >= wanted(copy) - held_back(copy)
                && count("/availableReplicas") >= wanted(copy)
        }
        Kind::ReplicaSet | Kind::ReplicationController => {
            is_observed && count("/availableReplicas") >= wanted(copy)
        }
        Kind::DaemonSet => {
            let desired = count("/desiredNumberScheduled");
            is_observed
                && count("/updatedNumberScheduled") >= desired - held_back(copy)
                && count("/numberAvailable") >= desired
        }
        Kind::Job => !status.holds("Failed") && !status.holds("FailureTarget"),
        Kind::Pod => {
            let is_ready = status["phase"] == "Running" && status.holds("Ready");
            is_ready || status["phase"] == "Succeeded"
        }
        Kind::Service if copy.text("/spec/type") != "LoadBalancer" => true,
        Kind::Service | Kind::Ingress => {
            let mut entries = status.list("/loadBalancer/ingress").iter();
            entries.any(|it| !it.text("/ip").is_empty() || !it.text("/hostname").is_empty())
        }
        Kind::VolumeClaim => status["phase"] == "Bound",
        // In a cluster that has no share of its workload, it has no pod to protect.
        Kind::DisruptionBudget => {
            status["expectedPods"] == 0 || count("/currentHealthy") >= count("/desiredHealthy")
        }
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
pub(crate) fn is_configuration(rules: &KindRules) -> bool {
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
    let ready = copy["status"].condition("Ready");
    match ready.map(|ready| ready.text("/status")) {
        None | Some("True") => Health::Healthy,
        Some("False") => Health::Unhealthy,
        Some(_) => Health::Unknown,
    }
}

pub(crate) fn from_bool(healthy: bool) -> Health {
    if healthy {
        Health::Healthy
    } else {
        Health::Unhealthy
    }
}
