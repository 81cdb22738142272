//! The workloads that need a template, and what its binding takes from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{
    ConflictResolution, ObjectId, RequiredBy, ResourceBinding, SuspendedClusters, Suspension, keys,
    names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Object, Typed, Unknown, View};

use super::draft;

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

/// By name.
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
                && parent
                    .dependencies()
                    .iter()
                    .any(|needed| needed.selects(id, labels));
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
        self.0
            .values()
            .any(|parent| !parent.spec.clusters.is_empty())
    }

    /// Lists them on the dependency's binding. One with no placement takes their settings too.
    pub(super) fn write(&self, binding: &mut ResourceBinding) {
        let namespace = binding.metadata.namespace.clone().unwrap_or_default();
        let labels = binding.metadata.labels.get_or_insert_default();
        labels.retain(|key, _| !key.starts_with(keys::DEPENDED_BY_PREFIX));
        binding.spec.required_by.clear();
        for (name, parent) in &self.0 {
            let id = parent
                .metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(keys::BINDING_ID));
            labels.insert(
                names::depended_by_label(&namespace, name),
                id.cloned().unwrap_or_default(),
            );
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
        draft::suspend(&mut binding.spec, self.suspension());
        let mut overrides: Vec<_> = (self.0.values())
            .flat_map(|parent| parent.dependent_overrides())
            .collect();
        overrides.sort_by_cached_key(ToString::to_string);
        overrides.dedup();
        binding.set_dependent_overrides(overrides);
        // What the last parent asked for still governs the removal of the copies that it leaves.
        if !self.is_empty() {
            let overwrite = self.0.values().any(|parent| overwrites(parent));
            binding.spec.conflict_resolution = if overwrite {
                ConflictResolution::Overwrite
            } else {
                ConflictResolution::Abort
            };
            binding.spec.preserve_resources_on_deletion =
                self.0.values().any(|parent| preserves(parent));
        }
    }

    /// A dependency stands still in a cluster only if every workload that needs it there does.
    fn suspension(&self) -> Option<Suspension> {
        let everywhere = |parent: &Arc<ResourceBinding>| {
            parent
                .spec
                .suspension
                .as_ref()
                .is_some_and(|it| it.dispatching)
        };
        if !self.is_empty() && self.0.values().all(everywhere) {
            return Some(Suspension {
                dispatching: true,
                ..Suspension::default()
            });
        }
        let (mut suspended, mut active) = (BTreeSet::new(), BTreeSet::new());
        for parent in self.0.values() {
            for target in &parent.spec.clusters {
                let is_suspended = parent
                    .spec
                    .suspension
                    .as_ref()
                    .is_some_and(|it| it.covers(&target.name));
                if is_suspended {
                    &mut suspended
                } else {
                    &mut active
                }
                .insert(&target.name);
            }
        }
        let cluster_names: Vec<_> = suspended
            .difference(&active)
            .map(|name| (*name).clone())
            .collect();
        (!cluster_names.is_empty()).then(|| Suspension {
            dispatching_on_clusters: Some(SuspendedClusters { cluster_names }),
            ..Suspension::default()
        })
    }

    /// How they disagree about the settings that a dependency inherits. Scripts written for
    /// Karmada look for the words before each colon.
    pub(super) fn disagreement(&self) -> Option<String> {
        let on = |conflict: &str, setting: &str, asks: fn(&ResourceBinding) -> bool| {
            let side = |wanted| {
                self.0
                    .iter()
                    .find(|(_, parent)| asks(parent) == wanted)
                    .map(|(name, _)| name)
            };
            Some(format!(
                "{conflict}: {setting} applies because {} has it, though {} does not",
                side(true)?,
                side(false)?
            ))
        };
        let found = [
            on(
                "ConflictResolution conflicted (Overwrite vs Abort)",
                "Overwrite",
                overwrites,
            ),
            on(
                "PreserveResourcesOnDeletion conflicted (true vs false)",
                "true",
                preserves,
            ),
        ];
        found
            .into_iter()
            .flatten()
            .reduce(|first, second| format!("{first}; {second}"))
    }
}

fn overwrites(parent: &ResourceBinding) -> bool {
    parent.spec.conflict_resolution == ConflictResolution::Overwrite
}

fn preserves(parent: &ResourceBinding) -> bool {
    parent.spec.preserve_resources_on_deletion
}
