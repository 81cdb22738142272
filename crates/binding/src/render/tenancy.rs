//! Keeps a namespace's own policies from doing what the hub would refuse its tenants.

use std::sync::Arc;

use flotilla_api::{ConflictResolution, OverridePolicy, ResourceBinding, conditions, keys};
use flotilla_lookup as lookup;
use flotilla_overrides::{Bounds, PodSecurity, Reach};
use flotilla_runtime::Unknown;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::notes::Notes;
use crate::scene::Scene;

#[derive(Default)]
pub(super) struct Tenancy {
    pub(super) bounds: Bounds,
    /// The namespaced overrides that select the template, and are out of reach.
    ignored: Vec<String>,
    forbids_overwrite: bool,
}

impl Tenancy {
    /// Takes the ignored policies out of `overrides`, so that none of them starts a rollout.
    pub(super) fn of(
        scene: &Scene<'_>,
        binding: Option<&ResourceBinding>,
        manifest: &Value,
        overrides: &mut Vec<Arc<OverridePolicy>>,
    ) -> Result<Self, Unknown> {
        let (id, view) = (scene.id, scene.view.spec());
        let Some(binding) = binding.filter(|_| !id.namespace.is_empty()) else {
            return Ok(Self::default());
        };
        let is_cluster_wide = binding
            .last_policy()
            .is_some_and(|it| it.namespace.is_empty());
        let is_asked_for = binding.spec.conflict_resolution == ConflictResolution::Overwrite;
        let forbids_overwrite = id.is_a_limit()
            && !(is_cluster_wide && (is_asked_for || lookup::is_beyond_a_tenant(view, id)?))
            && lookup::has_tenants(view, &id.namespace)?;
        let mut tenancy = Self {
            forbids_overwrite,
            ..Self::default()
        };
        // A stored revision may have overrides that exist no more.
        let is_staged = scene.copies.iter().any(|it| it.origin.staged.is_some());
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
            let name = |policy: &OverridePolicy| {
                let name = policy.metadata.name.as_deref().unwrap_or_default();
                format!("OverridePolicy {}/{name}", id.namespace)
            };
            tenancy.ignored = ignored.map(name).collect();
            overrides.retain(|policy| reach.includes(policy));
        }
        let namespace = view.get::<Namespace>("", &id.namespace)?;
        let labels = namespace
            .as_ref()
            .and_then(|it| it.metadata.labels.as_ref());
        let has_a_cluster_wide = overrides.iter().any(|it| it.metadata.namespace.is_none());
        tenancy.bounds = Bounds {
            reach,
            keeps_cluster_wide_changes: has_a_cluster_wide
                && lookup::has_tenants(view, &id.namespace)?,
            pod_security: labels.map(PodSecurity::of).unwrap_or_default(),
        };
        Ok(tenancy)
    }

    /// For a manifest that has its markers. Says what was not done as the namespace's policies ask.
    pub(super) fn enforce(&self, manifest: &mut Value, notes: &mut Notes) {
        let annotations = manifest.pointer_mut("/metadata/annotations");
        let on_conflict = annotations.and_then(|all| all.get_mut(keys::CONFLICT_RESOLUTION));
        if let Some(asked) = on_conflict.filter(|it| self.forbids_overwrite && **it == "overwrite")
        {
            *asked = "abort".into();
            let message = "the namespace has tenants, so only a ClusterPropagationPolicy with conflictResolution: Overwrite takes over a member's own object of this kind";
            notes.refused = Some(("OverwriteIgnored", message.to_owned()));
        }
        if !self.ignored.is_empty() {
            let message = format!(
                "an administrator placed this object to limit the namespace, so use a ClusterOverridePolicy to change it; these are not applied to it: {}",
                self.ignored.join(", ")
            );
            notes.refused = Some((conditions::OVERRIDES_IGNORED, message));
        }
    }
}
