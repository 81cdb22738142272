//! Takes over the fields of an object that is being adopted.
//!
//! An apply drops only fields that its own manager holds. Without this, what Karmada or kubectl
//! once set could never be removed through the template.

use flotilla_runtime::{FIELD_MANAGER, Object, Site, Write};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use serde_json::{Map, Value};

/// `None` when no such manager is left.
pub(crate) fn take_fields(site: &Site, object: &Object) -> Option<Write> {
    let before = object.meta();
    let api_version = object.kind().api_version();
    let is_merged = |entry: &ManagedFieldsEntry| {
        let manager = entry.manager.as_deref().unwrap_or_default();
        (manager == FIELD_MANAGER || is_predecessor(manager))
            && entry.subresource.is_none()
            && entry.api_version.as_deref() == Some(api_version)
    };
    let (merged, mut kept): (Vec<_>, Vec<_>) = before
        .managed_fields
        .clone()?
        .into_iter()
        .partition(is_merged);
    if merged
        .iter()
        .all(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER))
    {
        return None;
    }
    let mut fields = Map::new();
    merged
        .iter()
        .filter_map(|entry| entry.fields_v1.as_ref())
        .for_each(|set| unite(&mut fields, &set.0));
    kept.push(ManagedFieldsEntry {
        manager: Some(FIELD_MANAGER.to_owned()),
        operation: Some("Apply".to_owned()),
        fields_v1: Some(FieldsV1(fields.into())),
        ..merged.first()?.clone()
    });
    let mut after = before.clone();
    after.managed_fields = Some(kept);
    Write::metadata(site, object, &before, &after)
}

/// Dropping the annotation that `kubectl rollout restart` leaves would restart the pods.
fn is_predecessor(manager: &str) -> bool {
    manager.starts_with("karmada")
        || (manager.starts_with("kubectl") && manager != "kubectl-rollout")
}

fn unite(into: &mut Map<String, Value>, set: &Value) {
    for (key, children) in set.as_object().into_iter().flatten() {
        if let Value::Object(known) = into.entry(key).or_insert_with(|| Map::new().into()) {
            unite(known, children);
        }
    }
}
