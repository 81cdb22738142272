//! Keeps a watch running on each kind that a policy selects, which is what brings templates in.
//!
//! It is apart from the policy's status so that a first delivery never waits for that pace.

use flotilla_api::{ObjectId, PropagationPolicy, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Kind, Memo, Plan, Unknown, View, Write};

use crate::Settings;

pub(crate) struct Watches(pub(crate) Settings);

impl Controller for Watches {
    fn name(&self) -> &'static str {
        "policy-watches"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<PropagationPolicy>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let view = view.spec();
        let Some(policy) = view.get::<PropagationPolicy>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        if policy.metadata.deletion_timestamp.is_some() {
            // Flotilla never adds these, but a manifest exported from Karmada carries them.
            let names = [keys::POLICY_FINALIZER, keys::CLUSTER_POLICY_FINALIZER];
            let remove = |name| Write::remove_finalizer(&*policy, name);
            return Ok(Plan::of(names.into_iter().find_map(remove)));
        }
        for selector in &policy.spec.resource_selectors {
            let kind = lookup::hub_kind(view, selector.group(), &selector.kind)?;
            let kind = kind.filter(|kind| kind.is_namespaced() || key.namespace.is_empty());
            if let Some(kind) = kind.filter(|kind| !self.0.skipped_apis.covers(kind)) {
                // A kind that is loading or failing holds up no other. The status reports it.
                let _ = watch(view, &kind);
            }
        }
        Ok(Plan::idle())
    }
}

/// Starts the watch on a kind, without being woken by any of its objects.
pub(crate) fn watch(view: View<'_>, kind: &Kind) -> Result<(), Unknown> {
    view.object(&Feed::hub(kind), "", "").map(drop)
}
