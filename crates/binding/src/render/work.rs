//! Builds one cluster's Work around its manifest.

use std::collections::BTreeMap;

use flotilla_api::{
    Extensions, HubDefaults, Origin, Reason, ResourceBinding, Role, Share, TemplateRef, Work,
    digest, keys, remove_field, text,
};
use flotilla_copies::revisions::Source;
use flotilla_copies::{Copy, Desired, Manifest, Manifests, RenderError, Target};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

use super::{defaults, markers};
use crate::notes::Notes;

pub(crate) struct Renderer<'a> {
    desired: &'a Desired<'a>,
    manifests: &'a Manifests<'a>,
    /// The defaults in the CRD of a custom kind, and else null.
    schema_defaults: Value,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(manifests: &'a Manifests<'a>, view: View<'_>) -> Result<Self, Unknown> {
        let desired = manifests.desired;
        let schema_defaults = match manifests.rules.definition {
            Some(_) => lookup::schema_defaults(view.spec(), desired.template.kind())?,
            None => Value::Null,
        };
        Ok(Self {
            desired,
            manifests,
            schema_defaults,
        })
    }

    /// Fills in `work`, new or old. After an error it is as it was.
    pub(crate) fn render(
        &self,
        work: &mut Work,
        target: &Target,
        share: Option<Share>,
        source: &Source,
        notes: &mut Notes,
    ) -> Result<(), RenderError> {
        let (cluster, running) = (target.cluster.name(), work.manifest());
        let mut manifest = self.manifests.build(target, share, source, running)?;
        if let Some(Share { replicas, .. }) = share
            && !manifest.applied.policies().is_empty()
            && self.desired.is_divided()
            && let Ok(Some(count)) = manifest.interpreter.read_replicas(&manifest.value)
            && count != replicas
        {
            let how =
                format!("an override sets {count} replicas in place of the share of {replicas}");
            notes.add(Reason::ReplicasOverridden, cluster, how);
        }

        let is_new = work.metadata.uid.is_none();
        let origin = work.origin_mut();
        (origin.role, origin.share) = (target.role, share);
        self.describe(origin, &manifest, source);
        if is_new && target.role == Role::Placed {
            origin.preserved_labels = self.preserved_labels(cluster);
        }
        markers::mark_copy(&mut manifest.value, origin, self.desired);
        self.enforce_tenancy(&mut manifest.value, notes);
        work.set_hub_defaults(&self.hub_defaults(&manifest));
        work.set_pinned_scripts(source.scripts.as_ref());
        markers::mark_work(&mut work.metadata, cluster, &manifest.applied, self.desired);
        work.spec.workload.manifests = vec![manifest.value];
        self.copy_settings(work, cluster);
        Ok(())
    }

    /// Writes down where a manifest came from, and what it refers to.
    fn describe(&self, origin: &mut Origin, manifest: &Manifest<'_>, source: &Source) {
        let (id, desired, rules) = (&self.desired.seen.id, self.desired, &self.manifests.rules);
        origin.template = TemplateRef {
            api_version: desired.template.kind().api_version().to_owned(),
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            uid: desired.template.uid().clone(),
            revision: source.template_revision(&origin.template.revision, &desired.revision),
            definition_uid: rules.definition.as_ref().map(|it| it.uid.clone()),
        };
        origin.api_server_uid = self.desired.seen.hub.api_server_uid.clone();
        origin.policy = desired.binding.and_then(|it| Some(it.claim()?.policy));
        origin.staged.clone_from(&source.staged);
        origin.needs = (desired.binding.map(ResourceBinding::dependencies)).unwrap_or_default();
        for need in source.earlier.iter().flat_map(|inputs| &inputs.needs) {
            if !origin.needs.contains(need) {
                origin.needs.push(need.clone());
            }
        }
        if let Ok(mut references) = self.manifests.interpreter.dependencies(&manifest.value) {
            references.retain(|it| !origin.needs.contains(it));
            origin.refers_to = references;
        }
        let overrides = Vec::from_iter(manifest.applied.policies().iter().map(ToString::to_string));
        let scripts = Vec::from_iter(rules.scripts.iter().map(|it| &it.metadata.name));
        origin.rules = match overrides.is_empty() && scripts.is_empty() {
            true => String::new(),
            false => digest(&(overrides, scripts)),
        };
    }

    /// The state of the latest eviction, for a cluster that the workload was not in before.
    fn preserved_labels(&self, cluster: &str) -> BTreeMap<String, String> {
        let latest = (self.desired.binding).and_then(|it| it.spec.graceful_eviction_tasks.last());
        let latest = latest.filter(|it| it.clusters_before_failover.iter().all(|it| it != cluster));
        (latest.map(|task| task.preserved_label_state.clone())).unwrap_or_default()
    }

    /// For a manifest that has its markers. Says what was not done as the namespace's policies ask.
    fn enforce_tenancy(&self, manifest: &mut Value, notes: &mut Notes) {
        let tenancy = &self.manifests.tenancy;
        let annotations = manifest.pointer_mut("/metadata/annotations");
        let asked = annotations.and_then(|all| all.get_mut(keys::CONFLICT_RESOLUTION));
        if let Some(asked) = asked.filter(|it| tenancy.forbids_overwrite && **it == "overwrite") {
            *asked = "abort".into();
            let message = "the namespace has tenants, so only a ClusterPropagationPolicy with conflictResolution: Overwrite takes over a member's own object of this kind";
            notes.set(Reason::OverwriteIgnored, message.to_owned());
        }
        if !tenancy.ignored.is_empty() {
            let message = format!(
                "an administrator placed this object to limit the namespace, so use a ClusterOverridePolicy to change it; these are not applied to it: {}",
                text::list(&tenancy.ignored, usize::MAX)
            );
            notes.set(Reason::OverridesIgnored, message);
        }
    }

    fn hub_defaults(&self, manifest: &Manifest<'_>) -> HubDefaults {
        let (value, overrides) = (&manifest.value, manifest.applied.annotations());
        let count = |value: &Value| manifest.interpreter.read_replicas(value).ok().flatten();
        let may_be_ours = |pointer: &str| {
            let name = pointer.rsplit('/').next().unwrap_or_default();
            let is_the_count = || {
                let mut without = value.clone();
                remove_field(&mut without, pointer);
                count(&without) != count(value)
            };
            overrides.iter().any(|(_, rules)| rules.contains(name))
                || (self.desired.has_replicas()
                    && value.pointer(pointer).is_some_and(|it| !it.is_string())
                    && is_the_count())
        };
        let template = &self.desired.content;
        defaults::find(value, template, &self.schema_defaults, &may_be_ours)
    }

    /// Copies the binding's settings that do not depend on the manifest.
    pub(crate) fn copy_settings(&self, work: &mut Work, cluster: &str) {
        let spec = self.desired.binding.map(|binding| &binding.spec);
        let suspension = spec.and_then(|spec| spec.suspension.as_ref());
        work.spec.suspend_dispatching = suspension.is_some_and(|it| it.covers(cluster));
        work.spec.preserve_resources_on_deletion =
            spec.is_some_and(|spec| spec.preserve_resources_on_deletion);
        let settings = spec.map_or(Extensions::unset(), |spec| spec.extensions());
        let origin = work.origin_mut();
        (origin.on_recreate, origin.drift) = (settings.on_recreate, settings.drift);
        origin.ignore_fields.clone_from(&settings.ignore_fields);
    }

    /// A copy's Work with another share and no other change. `None` if it keeps its share.
    pub(crate) fn rescaled(&self, copy: &Copy, share: Option<Share>) -> Option<Work> {
        let is_new = share != copy.origin.share && !copy.removal_is_approved();
        let (share, mut work) = (share.filter(|_| is_new)?, (*copy.work).clone());
        let manifest = work.spec.workload.manifests.first_mut()?;
        let interpreter = self.manifests.interpreter_with(copy.work.pinned_scripts());
        interpreter.revise_replicas(manifest, share.replicas).ok()?;
        work.origin_mut().share = Some(share);
        Some(work)
    }

    /// A Work that keeps its revision. It gets its share, unless an override has set its count.
    pub(crate) fn only_scaled(&self, copy: &Copy, target: &Target, share: Option<Share>) -> Work {
        let interpreter = self.manifests.interpreter_with(copy.work.pinned_scripts());
        let count = (copy.work.manifest()).and_then(|it| interpreter.read_replicas(it).ok()?);
        let scaled = self.rescaled(copy, share.filter(|_| count == Some(copy.replicas())));
        let mut work = scaled.unwrap_or_else(|| (*copy.work).clone());
        work.origin_mut().role = target.role;
        self.copy_settings(&mut work, &copy.cluster_name);
        work
    }
}
