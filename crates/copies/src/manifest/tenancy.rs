//! Keeps a namespace's own policies from doing what the hub would refuse its tenants.

use std::sync::Arc;

use flotilla_api::{ConflictResolution, OverridePolicy};
use flotilla_lookup as lookup;
use flotilla_overrides::{Bounds, PodSecurity, PolicyName, Reach};
use flotilla_runtime::{Unknown, View};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::desired::Desired;

/// What the policies of a template's namespace may not do to it.
#[derive(Default)]
pub struct Tenancy {
    pub(super) bounds: Bounds,
    /// The namespaced overrides that select the template, and may not change it.
    pub ignored: Vec<PolicyName>,
    /// The copy may not take over an object that its member already has.
    pub forbids_overwrite: bool,
}

impl Tenancy {
    /// Takes the ignored policies out of `overrides`, so that none of them starts a rollout.
    pub(super) fn of(
        desired: &Desired<'_>,
        manifest: &Value,
        overrides: &mut Vec<Arc<OverridePolicy>>,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        let (seen, id) = (desired.seen, &desired.seen.id);
        let Some(binding) = desired.binding.filter(|_| !id.namespace.is_empty()) else {
            return Ok(Self::default());
        };
        let is_cluster_wide = (binding.last_policy()).is_some_and(|it| it.namespace.is_empty());
        let is_asked_for = binding.spec.conflict_resolution == ConflictResolution::Overwrite;
        let mut tenancy = Self {
            forbids_overwrite: id.is_a_limit()
                && !(is_cluster_wide && (is_asked_for || lookup::is_beyond_a_tenant(view, id)?))
                && lookup::has_tenants(view, &id.namespace)?,
            ..Self::default()
        };
        // A stored revision may have overrides that exist no more.
        let is_staged = seen.copies.iter().any(|it| it.origin.staged.is_some());
        if !is_staged && overrides.iter().all(|it| it.metadata.namespace.is_none()) {
            return Ok(tenancy);
        }
        let reach = if is_cluster_wide && lookup::is_reserved(view, id)? {
            Reach::Nothing
        } else if id.is_a_limit() && lookup::is_beyond_a_tenant(view, id)? {
            Reach::Selecting
        } else {
            Reach::All
        };
        if reach != Reach::All {
            let selecting = flotilla_overrides::selecting(manifest, overrides).into_iter();
            let ignored = selecting.filter(|policy| !reach.includes(policy));
            tenancy.ignored = ignored.map(PolicyName::of).collect();
            overrides.retain(|policy| reach.includes(policy));
        }
        let namespace = view.get::<Namespace>("", &id.namespace)?;
        let labels = (namespace.as_ref()).and_then(|it| it.metadata.labels.as_ref());
        let has_a_cluster_wide = overrides.iter().any(|it| it.metadata.namespace.is_none());
        tenancy.bounds = Bounds {
            reach,
            keeps_cluster_wide_changes: has_a_cluster_wide
                && lookup::has_tenants(view, &id.namespace)?,
            pod_security: labels.map(PodSecurity::of).unwrap_or_default(),
        };
        Ok(tenancy)
    }
}
