//! The *parents* of a dependency, the workloads that need it, and what its binding takes from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    ConflictResolution, ObjectId, RequiredBy, ResourceBinding, SuspendedClusters, Suspension, keys,
    names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Object, Typed, Unknown, View};

use super::fields;

/// The bindings whose dependencies name the template, or select its kind by label.
pub(super) fn candidates(view: View<'_>, id: &ObjectId) -> Result<Vec<Arc<Object>>, Unknown> {
    if id.namespace.is_empty() {
        return Ok(Vec::new());
    }
    let feed = Feed::hub(ResourceBinding::kind_in(&id.namespace));
    let by_label = ObjectId {
        name: String::new(),
        ..id.clone()
    };
    let mut found = view.objects_by_index(&feed, lookup::Needs(id))?;
    found.extend(view.objects_by_index(&feed, lookup::Needs(&by_label))?);
    Ok(found)
}

/// The bindings of the workloads that need a template, by name.
#[derive(Default)]
pub(super) struct Parents(BTreeMap<String, Arc<ResourceBinding>>);

impl Parents {
    pub(super) fn among(
        candidates: &[Arc<Object>],
        id: &ObjectId,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let parent = |object: &Arc<Object>| {
            let parent = object.typed::<ResourceBinding>().ok()?;
            let needs_it = parent.spec.propagate_deps
                && !object.is_terminating()
                && parent.spec.resource.id() != *id
                && (parent.dependencies().iter()).any(|it| it.selects(id, labels));
            needs_it.then(|| (object.name().to_owned(), parent))
        };
        Self(candidates.iter().filter_map(parent).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bindings(&self) -> impl Iterator<Item = &ResourceBinding> {
        self.0.values().map(AsRef::as_ref)
    }

    pub(super) fn are_placed(&self) -> bool {
        self.bindings().any(|it| !it.spec.clusters.is_empty())
    }

    /// Lists them on the dependency's binding. One with no placement takes their settings too.
    pub(super) fn write(&self, binding: &mut ResourceBinding) {
        let namespace = binding.metadata.namespace.clone().unwrap_or_default();
        let labels = binding.metadata.labels.get_or_insert_default();
        labels.retain(|key, _| !key.starts_with(keys::DEPENDED_BY_PREFIX));
        binding.spec.required_by.clear();
        for (name, parent) in &self.0 {
            let id = (parent.metadata.labels.as_ref()).and_then(|all| all.get(keys::BINDING_ID));
            let label = names::depended_by_label(&namespace, name);
            labels.insert(label, id.cloned().unwrap_or_default());
            let clusters = parent.spec.clusters.clone();
            binding.spec.required_by.push(RequiredBy {
                namespace: namespace.clone(),
                name: name.clone(),
                clusters,
            });
        }
        if binding.spec.placement.is_some() {
            return;
        }
        fields::suspend(&mut binding.spec, Some(self.suspension()));
        let overrides = self.bindings().flat_map(|it| it.dependent_overrides());
        let mut overrides: Vec<_> = overrides.collect();
        overrides.sort_by_cached_key(ToString::to_string);
        overrides.dedup();
        binding.set_dependent_overrides(overrides);
        // What the last parent asked for still governs the removal of the copies that it leaves.
        if !self.is_empty() {
            binding.spec.conflict_resolution = match self.bindings().any(overwrites) {
                true => ConflictResolution::Overwrite,
                false => ConflictResolution::Abort,
            };
            binding.spec.preserve_resources_on_deletion = self.bindings().any(preserves);
        }
    }

    /// A dependency is suspended in a cluster only if every workload that needs it there is.
    fn suspension(&self) -> Suspension {
        let mut suspension = Suspension::default();
        let everywhere =
            |it: &ResourceBinding| it.spec.suspension.as_ref().is_some_and(|it| it.dispatching);
        if !self.is_empty() && self.bindings().all(everywhere) {
            suspension.dispatching = true;
            return suspension;
        }
        let mut is_suspended = BTreeMap::new();
        for spec in self.bindings().map(|parent| &parent.spec) {
            for name in spec.clusters.iter().map(|target| &target.name) {
                let covers = spec.suspension.as_ref().is_some_and(|it| it.covers(name));
                *is_suspended.entry(name.clone()).or_insert(true) &= covers;
            }
        }
        is_suspended.retain(|_, is_suspended| *is_suspended);
        let cluster_names: Vec<_> = is_suspended.into_keys().collect();
        suspension.dispatching_on_clusters =
            (!cluster_names.is_empty()).then_some(SuspendedClusters { cluster_names });
        suspension
    }

    /// How they disagree about the settings that a dependency inherits. Scripts written for
    /// Karmada look for the words before each colon.
    pub(super) fn disagreement(&self) -> Option<String> {
        let on = |conflict: &str, setting: &str, asks: fn(&ResourceBinding) -> bool| {
            let (has, _) = self.0.iter().find(|(_, parent)| asks(parent))?;
            let (lacks, _) = self.0.iter().find(|(_, parent)| !asks(parent))?;
            Some(format!(
                "{conflict}: {setting} applies because {has} has it, though {lacks} does not"
            ))
        };
        let resolution = "ConflictResolution conflicted (Overwrite vs Abort)";
        let preservation = "PreserveResourcesOnDeletion conflicted (true vs false)";
        let mut found = Vec::from_iter(on(resolution, "Overwrite", overwrites));
        found.extend(on(preservation, "true", preserves));
        (!found.is_empty()).then(|| found.join("; "))
    }
}

fn overwrites(parent: &ResourceBinding) -> bool {
    parent.spec.conflict_resolution == ConflictResolution::Overwrite
}

fn preserves(parent: &ResourceBinding) -> bool {
    parent.spec.preserve_resources_on_deletion
}
