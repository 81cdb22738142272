//! Takes over the fields of an object that is being adopted.
//!
//! An apply drops only fields that its own manager holds. Without this, what the object's installer
//! once set would stay beside the template's fields for good.

use flotilla_api::remove_field;
use flotilla_runtime::{FIELD_MANAGER, Object, Site, Write};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde_json::{Map, Value};

/// What the names of the field managers of common installers begin with.
const INSTALLERS: [&str; 6] = [
    "argocd",
    "before-first-apply",
    "helm",
    "karmada",
    "kubectl",
    "kustomize-controller",
];

/// `None` when no installer is left.
pub(crate) fn take_fields(site: &Site, object: &Object, manifest: &Value) -> Option<Write> {
    let before = object.meta();
    let installer = installer(&before, manifest);
    let is_merged = |entry: &ManagedFieldsEntry| {
        let manager = name(entry);
        let is_known = INSTALLERS.iter().any(|tool| manager.starts_with(tool));
        may_have_installed(entry)
            && (manager == FIELD_MANAGER || is_known || Some(manager) == installer)
    };
    let entries = before.managed_fields.clone()?.into_iter();
    let (merged, mut kept): (Vec<_>, Vec<_>) = entries.partition(is_merged);
    if merged.iter().all(|entry| name(entry) == FIELD_MANAGER) {
        return None;
    }
    let mut fields = Map::new();
    (merged.iter()).for_each(|entry| unite(&mut fields, set_of(entry)));
    let mut fields = Value::from(fields);
    for pointer in of_the_member(object) {
        remove_field(&mut fields, pointer);
    }
    kept.push(ManagedFieldsEntry {
        manager: Some(FIELD_MANAGER.to_owned()),
        operation: Some("Apply".to_owned()),
        api_version: Some(object.kind().api_version().to_owned()),
        fields_v1: Some(FieldsV1(fields)),
        ..merged.first()?.clone()
    });
    let mut after = before.clone();
    after.managed_fields = Some(kept);
    Write::metadata(site, object, &before, &after)
}

/// Fields that tie an object to its cluster, and stay though no template has them.
fn of_the_member(object: &Object) -> impl Iterator<Item = &'static str> {
    let of_its_kind: &[&str] = match (object.kind().group(), object.kind().name()) {
        ("", "PersistentVolumeClaim") => &["/f:spec/f:volumeName", "/f:spec/f:storageClassName"],
        ("", "PersistentVolume") => &["/f:spec/f:claimRef"],
        ("", "Pod") => &["/f:spec/f:nodeName"],
        _ => &[],
    };
    let of_all = ["/f:metadata/f:finalizers", "/f:metadata/f:ownerReferences"];
    of_its_kind.iter().copied().chain(of_all)
}

fn name(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

fn set_of(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |set| &set.0)
}

/// Dropping the annotation that `kubectl rollout restart` leaves would restart the pods.
fn may_have_installed(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.is_none()
        && name(entry) != "kubectl-rollout"
        && !name(entry).starts_with("kube-")
}

/// Kubernetes records no creator. It is taken to be the manager that has most of what the manifest
/// sets, or else one that has not written since the creation, or else the only one.
fn installer<'a>(meta: &'a ObjectMeta, manifest: &Value) -> Option<&'a str> {
    let all = meta.managed_fields.iter().flatten();
    let entries: Vec<_> = all.filter(|entry| may_have_installed(entry)).collect();
    // Then the installer's fields are taken already.
    let is_ours = |entry: &&ManagedFieldsEntry| {
        name(entry) == FIELD_MANAGER && entry.operation.as_deref() == Some("Apply")
    };
    if entries.iter().any(is_ours) {
        return None;
    }
    let signs = |entry: &ManagedFieldsEntry| {
        let is_as_old = entry.time.is_some() && entry.time == meta.creation_timestamp;
        (overlap(set_of(entry), manifest), is_as_old)
    };
    let best = entries.iter().rev().max_by_key(|entry| signs(entry))?;
    (entries.len() == 1 || signs(best) > (0, false)).then(|| name(best))
}

/// How many of the fields in a set `value` has too.
fn overlap(set: &Value, value: &Value) -> usize {
    let count = |(entry, below): (&String, &Value)| {
        let part = match entry.split_once(':')? {
            ("f", name) => value.get(name)?,
            ("k", key) => {
                let key: Map<String, Value> = serde_json::from_str(key).ok()?;
                let has_key = |item: &&Value| key.iter().all(|(name, it)| item[name] == *it);
                value.as_array()?.iter().find(has_key)?
            }
            _ => return None,
        };
        let is_leaf = below.as_object().is_none_or(Map::is_empty);
        Some(if is_leaf { 1 } else { overlap(below, part) })
    };
    let entries = set.as_object().into_iter().flatten();
    entries.filter_map(count).sum()
}

fn unite(into: &mut Map<String, Value>, set: &Value) {
    for (key, children) in set.as_object().into_iter().flatten() {
        if let Value::Object(known) = into.entry(key).or_insert_with(|| Map::new().into()) {
            unite(known, children);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_installer_is_told_from_those_who_added_to_an_object() {
        let (created, later) = ("2024-01-01T00:00:00Z", "2024-02-01T00:00:00Z");
        let check = |managers: &[(&str, &str, &str)]| {
            let entry = |(manager, time, key): &(&str, &str, &str)| {
                let fields = json!({"f:data": {format!("f:{key}"): {}}});
                json!({"manager": manager, "operation": "Apply", "time": time, "fieldsV1": fields})
            };
            let entries: Value = managers.iter().map(entry).collect();
            let meta = json!({"creationTimestamp": created, "managedFields": entries});
            let meta = serde_json::from_value(meta).unwrap();
            installer(&meta, &json!({"data": {"wanted": "1"}})).map(str::to_owned)
        };
        let tool = Some("tool".to_owned());
        assert_eq!(
            check(&[("mesh", created, "a"), ("tool", later, "wanted")]),
            tool
        );
        assert_eq!(check(&[("mesh", later, "a"), ("tool", created, "b")]), tool);
        assert_eq!(
            check(&[("kube-scheduler", created, "a"), ("tool", later, "b")]),
            tool
        );
        assert_eq!(check(&[("mesh", later, "a"), ("tool", later, "b")]), None);
        assert_eq!(
            check(&[("mesh", created, "a"), ("flotilla", later, "b")]),
            None
        );
    }
}
