//! What `kubectl get` prints. Karmada's columns keep their positions, and Flotilla's follow.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition as Column;

use crate::conditions::{APPLIED, DELIVERING, FULLY_APPLIED, READY, SCHEDULED};

pub(super) fn cluster() -> Vec<Column> {
    vec![
        text("Version", ".status.kubernetesVersion"),
        text("Mode", ".spec.syncMode"),
        condition(READY),
        age(),
        wide("Zones", ".spec.zones"),
        wide("Region", ".spec.region"),
        wide("Provider", ".spec.provider"),
        wide("API-Endpoint", ".spec.apiEndpoint"),
        wide("Proxy-URL", ".spec.proxyURL"),
        text(
            "Delivery",
            &format!(r#".status.conditions[?(@.type=="{DELIVERING}")].reason"#),
        ),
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
        wide("Revision", ".status.rollout.revision"),
        Column {
            priority: Some(1),
            ..number("Ready-Replicas", ".status.totals.readyReplicas")
        },
    ]
}

pub(super) fn work() -> Vec<Column> {
    vec![
        text("Workload-Kind", ".spec.workload.manifests[*].kind"),
        condition(APPLIED),
        age(),
        text("Health", ".status.manifestStatuses[*].health"),
        wide("Template", ".spec.flotilla.template.name"),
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
    text(
        type_,
        &format!(r#".status.conditions[?(@.type=="{type_}")].status"#),
    )
}

fn text(name: &str, path: &str) -> Column {
    column(name, "string", path)
}

fn number(name: &str, path: &str) -> Column {
    column(name, "integer", path)
}

fn wide(name: &str, path: &str) -> Column {
    Column {
        priority: Some(1),
        ..text(name, path)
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
