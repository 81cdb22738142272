//! The labels and annotations that tie a Work and its copy to their binding, policy and template.

use std::collections::BTreeMap;

use flotilla_api::{ConflictResolution, Origin, ResourceBinding, Uid, digest, keys};
use flotilla_copies::Desired;
use flotilla_copies::revisions::unmark;
use flotilla_overrides::Applied;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

/// Markers that came in with an exported template, or through an override, are replaced.
pub(super) fn mark_copy(manifest: &mut Value, origin: &Origin, desired: &Desired<'_>) {
    unmark(manifest);
    let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    let [mut labels, mut annotations] =
        ["labels", "annotations"].map(|it| match metadata.remove(it) {
            Some(Value::Object(entries)) => entries,
            _ => Map::new(),
        });

    let mut markers = of_binding(desired);
    if let Some(claim) = desired.binding.and_then(ResourceBinding::claim) {
        claim.write(&mut markers);
    }
    let own = markers.annotations.get_or_insert_default();
    own.insert(keys::TEMPLATE_UID.into(), origin.template.uid.to_string());
    let generation = origin.template.revision.generation;
    if generation > 0 {
        own.insert(keys::TEMPLATE_GENERATION.into(), generation.to_string());
    }
    // The template's own choice outranks its policy's.
    let chosen = annotations.get(keys::CONFLICT_RESOLUTION);
    if chosen.is_some_and(|it| it == "overwrite" || it == "abort") {
        own.remove(keys::CONFLICT_RESOLUTION);
    }
    let text = |(key, value): (String, String)| (key, Value::String(value));
    labels.extend(markers.labels.into_iter().flatten().map(text));
    labels.extend(origin.preserved_labels.clone().into_iter().map(text));
    annotations.extend(markers.annotations.into_iter().flatten().map(text));

    let list = |map: &Map<String, Value>| Vec::from_iter(map.keys().cloned()).join(",").into();
    annotations.insert(keys::MANAGED_LABELS.into(), list(&labels));
    // This list names itself.
    annotations.insert(keys::MANAGED_ANNOTATIONS.into(), Value::Null);
    annotations.insert(keys::MANAGED_ANNOTATIONS.into(), list(&annotations));
    metadata.insert("labels".into(), labels.into());
    metadata.insert("annotations".into(), annotations.into());
}

pub(super) fn mark_work(
    meta: &mut ObjectMeta,
    cluster: &str,
    applied: &Applied,
    desired: &Desired<'_>,
) {
    let (id, markers) = (&desired.seen.id, of_binding(desired));
    let labels = meta.labels.get_or_insert_default();
    labels.extend(markers.labels.into_iter().flatten());
    let work_id = digest(&(&id.group, &id.kind, &id.namespace, &id.name, cluster));
    labels.insert(keys::WORK_ID.into(), work_id);
    let annotations = meta.annotations.get_or_insert_default();
    annotations.remove(keys::APPLIED_OVERRIDES);
    annotations.remove(keys::APPLIED_CLUSTER_OVERRIDES);
    annotations.extend(markers.annotations.into_iter().flatten());
    annotations.extend((applied.annotations().into_iter()).map(|(key, it)| (key.into(), it)));
    meta.annotations.take_if(|all| all.is_empty());
    if meta.uid.is_none() {
        meta.finalizers = Some(vec![keys::WORK_FINALIZER.into()]);
    }
}

/// The markers that both the Work and the copy get.
fn of_binding(desired: &Desired<'_>) -> ObjectMeta {
    let Some(binding) = desired.binding else {
        return ObjectMeta::default();
    };
    let (meta, Uid(template)) = (&binding.metadata, desired.template.uid());
    let (id_key, name_key) = match meta.namespace {
        Some(_) => (keys::BINDING_ID, keys::BINDING_NAME),
        None => (keys::CLUSTER_BINDING_ID, keys::CLUSTER_BINDING_NAME),
    };
    let id = meta.labels.as_ref().and_then(|labels| labels.get(id_key));
    let on_conflict = match binding.spec.conflict_resolution {
        ConflictResolution::Abort => "abort",
        ConflictResolution::Overwrite => "overwrite",
    };
    let mut annotations = BTreeMap::from([(keys::CONFLICT_RESOLUTION.into(), on_conflict.into())]);
    for (key, value) in [
        (name_key, &meta.name),
        (keys::BINDING_NAMESPACE, &meta.namespace),
    ] {
        annotations.extend(value.clone().map(|value| (key.to_owned(), value)));
    }
    ObjectMeta {
        labels: Some([(id_key.into(), id.unwrap_or(template).clone())].into()),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }
}
