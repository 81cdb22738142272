//! The status of a Cluster that no member has reported on: its manifest's, or else the best.

use flotilla_api::conditions::{self, READY, whole_seconds};
use flotilla_api::{ClusterStatus, Quantity, Reason, ResourceList, ResourceSummary};
use flotilla_runtime::Catalog;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input::Step;
use crate::kinds::enablement;
use crate::{Manifest, Problem, Request};

pub(crate) const ASSUMED_STATUS: &str = "Where its status does not say otherwise, a Cluster in the files is taken to be Ready, to serve every kind and to have room.";
/// Of every resource, and still within what the scheduler counts in thousandths.
const PLENTY: &str = "1P";
const PODS: &str = "1M";

/// Gives `cluster` a status, and returns a note if any of it is assumed.
pub(super) fn assume(
    cluster: &mut Value,
    manifest: &Manifest,
    catalog: &Catalog,
    request: &Request,
) -> Result<Option<String>, Problem> {
    let mut written = manifest.value.get("status").cloned().unwrap_or_default();
    flotilla_api::drop_nulls(&mut written);
    let listed = written.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in listed.into_iter().flatten() {
        let since = whole_seconds(request.now);
        let mut whole = json!({"reason": "", "message": "", "lastTransitionTime": since});
        json_patch::merge(&mut whole, condition);
        *condition = whole;
    }
    let mut status = Option::<ClusterStatus>::deserialize(&written)
        .map_err(|error| {
            let message = format!("the Cluster's status cannot be read: {error}");
            manifest.problem(&[Step::Field("status")], message)
        })?
        .unwrap_or_default();
    let as_written = status.clone();

    if conditions::find(&status.conditions, READY).is_none() {
        let list = &mut status.conditions;
        conditions::Writer::new(list, None, request.now).set(READY, true, Reason::Assumed, "");
    }
    if status.api_enablements.is_empty() {
        status.api_enablements = catalog.all().map(enablement).collect();
    }
    let record = status.flotilla.as_ref();
    let is_measured =
        record.is_some_and(|it| it.free_room_at.is_some() || !it.free_room.is_empty());
    if status.resource_summary.is_none() && !is_measured {
        let mut allocatable = ResourceList::new();
        for name in ["cpu", "memory", "ephemeral-storage"] {
            allocatable.insert(name.to_owned(), Quantity(PLENTY.to_owned()));
        }
        for manifest in &request.manifests {
            offer_what_is_asked(&manifest.value, &mut allocatable);
        }
        allocatable.insert("pods".to_owned(), Quantity(PODS.to_owned()));
        status.resource_summary = Some(ResourceSummary {
            allocatable,
            ..ResourceSummary::default()
        });
    }
    cluster["status"] = json!(status);
    Ok((status != as_written).then(|| ASSUMED_STATUS.to_owned()))
}

fn offer_what_is_asked(value: &Value, offered: &mut ResourceList) {
    for field in ["requests", "limits"] {
        for (name, _) in value[field].as_object().into_iter().flatten() {
            offered.insert(name.clone(), Quantity(PLENTY.to_owned()));
        }
    }
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    for child in fields.chain(value.as_array().into_iter().flatten()) {
        offer_what_is_asked(child, offered);
    }
}
