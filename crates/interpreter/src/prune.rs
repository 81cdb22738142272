//! Removes from a template what belongs to the API server that holds it.

use flotilla_api::keys;
use serde_json::Value;

use crate::json::Json;
use crate::kind::Kind;

const ANNOTATIONS: &str = "/metadata/annotations";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";
const DEPLOYMENT_REVISIONS: &[&str] = &[
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
];

/// Turns a template into a manifest that another cluster accepts. The template must still have
/// its `managedFields`, which tell what its author wrote from what the server filled in.
pub fn prune(template: &mut Value) {
    let written = ManagedFields::take(template);
    template.drop_keys("", &["status"]);
    template.drop_keys("/metadata", &keys::SERVER_METADATA);
    template.drop_keys("/metadata", &["ownerReferences", "finalizers"]);
    // It repeats the whole object, Secret data included, as it was before any override.
    template.drop_keys(ANNOTATIONS, &[keys::LAST_APPLIED]);

    match Kind::of(template) {
        Kind::Deployment => template.drop_keys(ANNOTATIONS, DEPLOYMENT_REVISIONS),
        Kind::DaemonSet => template.drop_keys(ANNOTATIONS, &[DAEMON_SET_GENERATION]),
        Kind::StatefulSet => stateful_set(template),
        Kind::Job => job(template),
        Kind::Pod => pod(template, &written),
        Kind::Service => service(template, &written),
        Kind::ServiceAccount => service_account(template),
        Kind::Secret => secret(template),
        Kind::VolumeClaim => claim(template, &written),
        Kind::Volume => volume(template),
        Kind::Namespace => {
            template.drop_keys("/spec", &["finalizers"]);
            template.drop_if_empty("", "spec");
        }
        // Each cluster's own controller fills in the rules of an aggregated role.
        Kind::ClusterRole if template["aggregationRule"].is_object() => {
            template.drop_keys("", &["rules"])
        }
        _ => {}
    }

    for metadata in [
        "/spec/template/metadata",
        "/spec/jobTemplate/metadata",
        "/spec/jobTemplate/spec/template/metadata",
    ] {
        template.drop_if_empty(metadata, "creationTimestamp");
    }
    template.drop_if_empty("/metadata", "annotations");
    template.drop_if_empty("/metadata", "labels");
}

/// Removes the labels and annotations that Flotilla adds to templates and copies.
pub fn unmark(object: &mut Value) {
    let markers = [
        &keys::COPY_LABELS[..],
        &keys::CLAIM_LABELS,
        &keys::COPY_ANNOTATIONS,
        &keys::CLAIM_ANNOTATIONS,
        &[keys::CONFLICT_RESOLUTION],
    ];
    for field in ["/metadata/labels", ANNOTATIONS] {
        object.drop_keys(field, &markers.concat());
    }
}

/// What the template's authors wrote: the fields of `spec` that each field manager owns.
struct ManagedFields(Vec<Value>);

impl ManagedFields {
    fn take(template: &mut Value) -> Self {
        let managers = template.items_mut("/metadata/managedFields").iter_mut();
        let specs = managers.filter_map(|manager| manager.pointer_mut("/fieldsV1/f:spec"));
        Self(specs.map(Value::take).collect())
    }

    fn has(&self, field: &str) -> bool {
        let key = format!("f:{field}");
        self.0.iter().any(|spec| spec.get(&key).is_some())
    }

    fn has_node_port(&self, port: &Value) -> bool {
        let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
        self.0
            .iter()
            .filter_map(|spec| spec["f:ports"].as_object())
            .flatten()
            .filter(|(_, fields)| fields.get("f:nodePort").is_some())
            .filter_map(|(key, _)| serde_json::from_str::<Value>(key.strip_prefix("k:")?).ok())
            .any(|key| key["port"] == port["port"] && protocol(&key) == protocol(port))
    }

    fn drop_unless_written(&self, template: &mut Value, fields: &[&str]) {
        for field in fields.iter().filter(|field| !self.has(field)) {
            template.drop_keys("/spec", &[field]);
        }
    }
}

fn stateful_set(template: &mut Value) {
    for claim in template.items_mut("/spec/volumeClaimTemplates") {
        claim.drop_keys("", &["status"]);
        claim.drop_if_empty("/metadata", "creationTimestamp");
    }
}

fn job(template: &mut Value) {
    const GENERATED: &[&str] = &[
        "controller-uid",
        "batch.kubernetes.io/controller-uid",
        "job-name",
        "batch.kubernetes.io/job-name",
    ];
    // A copy that its cluster cleaned up would be created, and so run, again.
    template.drop_keys("/spec", &["ttlSecondsAfterFinished"]);
    if template.at("/spec/manualSelector") == true {
        return;
    }
    // A Job with no labels of its own is given those of its pods.
    for labels in [
        "/metadata/labels",
        "/spec/selector/matchLabels",
        "/spec/template/metadata/labels",
    ] {
        template.drop_keys(labels, GENERATED);
    }
    template.drop_if_empty("/spec/selector", "matchLabels");
    template.drop_if_empty("/spec", "selector");
    template.drop_if_empty("/spec/template/metadata", "labels");
}

fn pod(template: &mut Value, written: &ManagedFields) {
    let assigned = ["nodeName", "priority", "preemptionPolicy", "overhead"];
    written.drop_unless_written(template, &assigned);
    template.drop_keys("/spec", &["ephemeralContainers"]);
    if !written.has("tolerations") {
        template.keep_items("/spec/tolerations", |toleration| {
            !matches!(
                toleration.text("/key"),
                "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable"
            )
        });
        template.drop_if_empty("/spec", "tolerations");
    }

    let is_not_token = |volume: &Value| !volume.text("/name").starts_with("kube-api-access-");
    template.keep_items("/spec/volumes", is_not_token);
    template.drop_if_empty("/spec", "volumes");
    for containers in ["/spec/containers", "/spec/initContainers"] {
        for container in template.items_mut(containers) {
            container.keep_items("/volumeMounts", is_not_token);
            container.drop_if_empty("", "volumeMounts");
        }
    }
}

fn service(template: &mut Value, written: &ManagedFields) {
    if template.text("/spec/clusterIP") != "None" {
        template.drop_keys("/spec", &["clusterIP"]);
    }
    template.drop_keys("/spec", &["clusterIPs"]);
    let assigned = ["ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"];
    written.drop_unless_written(template, &assigned);
    for port in template.items_mut("/spec/ports") {
        if !written.has_node_port(port) {
            port.drop_keys("", &["nodePort"]);
        }
    }
}

fn service_account(template: &mut Value) {
    let generated = format!("{}-token-", template.text("/metadata/name"));
    template.keep_items("/secrets", |secret| {
        !secret.text("/name").starts_with(&generated)
    });
    template.drop_if_empty("", "secrets");
}

fn secret(template: &mut Value) {
    if template["type"] == "kubernetes.io/service-account-token" {
        template.drop_keys("", &["data"]);
        template.drop_keys(ANNOTATIONS, &["kubernetes.io/service-account.uid"]);
        template.drop_keys(
            "/metadata/labels",
            &[
                "kubernetes.io/legacy-token-last-used",
                "kubernetes.io/legacy-token-invalid-since",
            ],
        );
    }
}

fn is_bound_by_controller(template: &Value) -> bool {
    template.at(ANNOTATIONS).get(BOUND_BY_CONTROLLER).is_some()
}

fn claim(template: &mut Value, written: &ManagedFields) {
    if is_bound_by_controller(template) {
        template.drop_keys("/spec", &["volumeName"]);
    }
    // Admission fills in this cluster's default class. With no managers on record nothing shows
    // that it did, and dropping a chosen class would put data on the wrong storage.
    if !written.0.is_empty() {
        written.drop_unless_written(template, &["storageClassName"]);
    }
    template.drop_keys(
        ANNOTATIONS,
        &[
            BOUND_BY_CONTROLLER,
            "pv.kubernetes.io/bind-completed",
            "volume.kubernetes.io/selected-node",
            "volume.kubernetes.io/storage-provisioner",
            "volume.beta.kubernetes.io/storage-provisioner",
        ],
    );
}

fn volume(template: &mut Value) {
    if is_bound_by_controller(template) {
        template.drop_keys("/spec", &["claimRef"]);
    }
    template.drop_keys("/spec/claimRef", &["uid", "resourceVersion"]);
    template.drop_keys(ANNOTATIONS, &[BOUND_BY_CONTROLLER]);
}
