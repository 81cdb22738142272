//! What `kubectl get` prints. Karmada's columns keep their positions, and Flotilla's follow.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition as Column;

use crate::conditions::{APPLIED, DELIVERING, FULLY_APPLIED, READY, SCHEDULED};

pub(super) fn cluster() -> Vec<Column> {
    vec![
        text("Version", ".status.kubernetesVersion"),
        text("Mode", ".spec.syncMode"),
        condition(READY),
        age(),
        wide(text("Zones", ".spec.zones")),
        wide(text("Region", ".spec.region")),
        wide(text("Provider", ".spec.provider")),
        wide(text("API-Endpoint", ".spec.apiEndpoint")),
        wide(text("Proxy-URL", ".spec.proxyURL")),
        text("Delivery", &of_condition(DELIVERING, "reason")),
    ]
}

pub(super) fn propagation_policy() -> Vec<Column> {
    vec![
        text("Conflict-Resolution", ".spec.conflictResolution"),
        number("Priority", ".spec.priority"),
        age(),
        condition(READY),
        number("Matched", ".status.matched"),
        number("Claimed", ".status.claimed"),
        number("Lost", ".status.lost"),
        number("Healthy", ".status.healthy"),
    ]
}

pub(super) fn binding() -> Vec<Column> {
    vec![
        condition(SCHEDULED),
        condition(FULLY_APPLIED),
        age(),
        text("Clusters", ".status.summary"),
        text("Rollout", ".status.rollout.summary"),
        wide(text("Revision", ".status.rollout.revision")),
        wide(number("Ready-Replicas", ".status.totals.readyReplicas")),
    ]
}

pub(super) fn work() -> Vec<Column> {
    vec![
        text("Workload-Kind", ".spec.workload.manifests[*].kind"),
        condition(APPLIED),
        age(),
        text("Health", ".status.manifestStatuses[*].health"),
        wide(text("Template", ".spec.flotilla.template.name")),
    ]
}

pub(super) fn customization() -> Vec<Column> {
    vec![
        text("Target-API-Version", ".spec.target.apiVersion"),
        text("Target-Kind", ".spec.target.kind"),
        age(),
        condition(READY),
    ]
}

pub(super) fn readiness() -> Vec<Column> {
    vec![age(), condition(READY)]
}

pub(super) fn age() -> Column {
    column("Age", "date", ".metadata.creationTimestamp")
}

fn condition(type_: &str) -> Column {
    text(type_, &of_condition(type_, "status"))
}

fn of_condition(type_: &str, field: &str) -> String {
    format!(r#".status.conditions[?(@.type=="{type_}")].{field}"#)
}

fn text(name: &str, path: &str) -> Column {
    column(name, "string", path)
}

fn number(name: &str, path: &str) -> Column {
    column(name, "integer", path)
}

fn wide(column: Column) -> Column {
    Column {
        priority: Some(1),
        ..column
    }
}

fn column(name: &str, type_: &str, path: &str) -> Column {
    Column {
        name: name.to_owned(),
        type_: type_.to_owned(),
        json_path: path.to_owned(),
        ..Column::default()
    }
}
