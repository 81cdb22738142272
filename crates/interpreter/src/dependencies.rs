//! The objects that a workload refers to and cannot run without.

use std::collections::BTreeSet;

use flotilla_api::{Dependency, LabelSelector, selector};
use serde_json::Value;

use crate::json::Json;
use crate::kind::Kind;

const CONFIG_MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";
const CLAIM: &str = "PersistentVolumeClaim";

/// Where a list's items name another object: its kind, and the pointer to the name.
type References = &'static [(&'static str, &'static str)];

const ENV: References = &[
    (CONFIG_MAP, "/valueFrom/configMapKeyRef/name"),
    (SECRET, "/valueFrom/secretKeyRef/name"),
];
const ENV_FROM: References = &[
    (CONFIG_MAP, "/configMapRef/name"),
    (SECRET, "/secretRef/name"),
];
const PROJECTED: References = &[(CONFIG_MAP, "/configMap/name"), (SECRET, "/secret/name")];
const VOLUME: References = &[
    (CONFIG_MAP, "/configMap/name"),
    (CLAIM, "/persistentVolumeClaim/claimName"),
    (SECRET, "/secret/secretName"),
    (SECRET, "/azureFile/secretName"),
    (SECRET, "/cephfs/secretRef/name"),
    (SECRET, "/cinder/secretRef/name"),
    (SECRET, "/csi/nodePublishSecretRef/name"),
    (SECRET, "/flexVolume/secretRef/name"),
    (SECRET, "/iscsi/secretRef/name"),
    (SECRET, "/rbd/secretRef/name"),
    (SECRET, "/scaleIO/secretRef/name"),
    (SECRET, "/storageos/secretRef/name"),
];

pub(crate) fn built_in(kind: Kind, template: &Value) -> Vec<Dependency> {
    let namespace = template.text("/metadata/namespace");
    match kind {
        Kind::Ingress => {
            let secrets = named(template.list("/spec/tls"), &[(SECRET, "/secretName")]);
            in_namespace(secrets.collect(), namespace)
        }
        Kind::ServiceImport => derived_service(namespace, template.text("/metadata/name")),
        _ if namespace.is_empty() && kind == Kind::Other => Vec::new(),
        _ => {
            let pod = kind.pod_spec(template);
            let mut found = pod.map_or(Vec::new(), |pod| of_pod(pod, namespace));
            // A claim template takes the place of the volume that has its name.
            for claim in template.list("/spec/volumeClaimTemplates") {
                found.retain(|it| it.kind != CLAIM || it.name != claim.text("/metadata/name"));
            }
            found
        }
    }
}

pub(crate) fn of_pod(pod: &Value, namespace: &str) -> Vec<Dependency> {
    let mut found = BTreeSet::new();
    for containers in ["/containers", "/initContainers", "/ephemeralContainers"] {
        for container in pod.list(containers) {
            found.extend(named(container.list("/env"), ENV));
            found.extend(named(container.list("/envFrom"), ENV_FROM));
        }
    }
    found.extend(named(pod.list("/imagePullSecrets"), &[(SECRET, "/name")]));
    found.extend(named(pod.list("/volumes"), VOLUME));
    for volume in pod.list("/volumes") {
        found.extend(named(volume.list("/projected/sources"), PROJECTED));
    }
    found.insert(("ServiceAccount", pod.text("/serviceAccountName")));
    // Every cluster makes these two in each namespace, with content of its own.
    found.remove(&("ServiceAccount", "default"));
    found.remove(&(CONFIG_MAP, "kube-root-ca.crt"));
    in_namespace(found, namespace)
}

/// The kind and name that each reference gives in each item. The name is empty where there is none.
fn named(items: &[Value], references: References) -> impl Iterator<Item = (&'static str, &str)> {
    items.iter().flat_map(move |item| {
        let read = move |&(kind, pointer): &(&'static str, &str)| (kind, item.text(pointer));
        references.iter().map(read)
    })
}

fn in_namespace(found: BTreeSet<(&str, &str)>, namespace: &str) -> Vec<Dependency> {
    (found.into_iter().filter(|(_, name)| !name.is_empty()))
        .map(|(kind, name)| core(kind, namespace, name))
        .collect()
}

fn core(kind: &str, namespace: &str, name: &str) -> Dependency {
    Dependency {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        label_selector: None,
    }
}

fn derived_service(namespace: &str, import: &str) -> Vec<Dependency> {
    let service = format!("derived-{import}");
    let slices = Dependency {
        api_version: "discovery.k8s.io/v1".into(),
        label_selector: Some(LabelSelector {
            match_labels: Some([("kubernetes.io/service-name".into(), service.clone())].into()),
            match_expressions: None,
        }),
        ..core("EndpointSlice", namespace, "")
    };
    vec![core("Service", namespace, &service), slices]
}

/// Completes one entry of a script's result, or says what is wrong with it.
pub(crate) fn from_script(
    mut dependency: Dependency,
    namespace: &str,
) -> Result<Dependency, String> {
    if dependency.api_version.is_empty() || dependency.kind.is_empty() {
        return Err("every dependency needs an apiVersion and a kind".into());
    }
    if !dependency.name.is_empty() {
        dependency.label_selector = None;
    } else if dependency.label_selector.is_none() {
        let kind = dependency.kind;
        let problem = format!("a {kind} dependency needs a name or a labelSelector");
        return Err(problem);
    }
    if let Some(labels) = &dependency.label_selector {
        selector::validate(labels).map_err(|error| error.to_string())?;
    }
    if dependency.namespace.is_empty() {
        dependency.namespace = namespace.into();
    }
    Ok(dependency)
}

pub(crate) fn sorted(mut dependencies: Vec<Dependency>) -> Vec<Dependency> {
    dependencies.sort_by_cached_key(|it| {
        let selector = serde_json::to_string(&it.label_selector).unwrap_or_default();
        let names = [&it.api_version, &it.kind, &it.namespace, &it.name];
        (names.map(String::clone), selector)
    });
    dependencies.dedup();
    dependencies
}

/// Removes every reference that has `optional: true`.
pub(crate) fn drop_optional(value: &mut Value) {
    if value["optional"] == true {
        *value = Value::Null;
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_optional),
        Value::Array(items) => items.iter_mut().for_each(drop_optional),
        _ => {}
    }
}
