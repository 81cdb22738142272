//! Keeps a watch running on each kind that a policy selects, which is what brings templates in.
//!
//! It is apart from the policy's status so that a first delivery never waits for that pace.

use flotilla_api::{PropagationPolicy, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Kind, PerObject, Plan, Unknown, View, Write};

use crate::Settings;

pub(crate) fn controller(settings: Settings) -> impl Controller {
    PerObject::new("policy-watches", move |policy, view, _| {
        plan(policy, &settings, view)
    })
}

fn plan(policy: &PropagationPolicy, settings: &Settings, view: View<'_>) -> Result<Plan, Unknown> {
    if policy.metadata.deletion_timestamp.is_some() {
        // Flotilla never adds these, but a manifest exported from Karmada carries them.
        let names = [keys::POLICY_FINALIZER, keys::CLUSTER_POLICY_FINALIZER];
        let remove = |name| Write::remove_finalizer(policy, name);
        return Ok(Plan::of(names.into_iter().find_map(remove)));
    }
    for selector in &policy.spec.resource_selectors {
        let kind = lookup::hub_kind(view, selector.group(), &selector.kind)?;
        let kind = kind.filter(|kind| kind.is_namespaced() || policy.metadata.namespace.is_none());
        if let Some(kind) = kind.filter(|kind| !settings.skipped_apis.covers(kind)) {
            // A kind that is loading or failing holds up no other. The status reports it.
            let _ = watch(view, &kind);
        }
    }
    Ok(Plan::idle())
}

/// Starts the watch on a kind, without being woken by any of its objects.
pub(crate) fn watch(view: View<'_>, kind: &Kind) -> Result<(), Unknown> {
    view.spec().object(&Feed::hub(kind), "", "").map(drop)
}
