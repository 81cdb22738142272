//! The fields of a binding that identify it, and those that it copies from a policy or from Works.

use std::sync::Arc;

use flotilla_api::{
    BindingSpec, ObjectId, PolicyRef, PropagationPolicy, PropagationSpec, ReplicaRequirements,
    ResourceBinding, ResourceRef, Revision, Role, Suspension, TargetCluster, Work, keys, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Object, Typed, Unknown, View};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

/// An empty binding under the template's usual name or, if that is taken, its fallback.
pub(super) fn blank(view: View<'_>, id: &ObjectId) -> Result<ResourceBinding, Unknown> {
    let feed = Feed::hub(ResourceBinding::kind_in(&id.namespace));
    let usual = names::binding(id);
    let name = match view.object(&feed, &id.namespace, &usual)? {
        Some(_) => names::binding_fallback(id),
        None => usual,
    };
    let mut binding = ResourceBinding::new(&name, BindingSpec::default());
    binding.metadata.namespace =
        Some(id.namespace.clone()).filter(|namespace| !namespace.is_empty());
    Ok(binding)
}

pub(super) fn finalizer_of(binding: &ResourceBinding) -> &'static str {
    match binding.metadata.namespace {
        Some(_) => keys::BINDING_FINALIZER,
        None => keys::CLUSTER_BINDING_FINALIZER,
    }
}

/// Sets an annotation or, given `None`, removes it. No empty map is left, as the API server keeps none.
pub(super) fn annotate(binding: &mut ResourceBinding, key: &str, value: Option<String>) {
    let annotations = binding.metadata.annotations.get_or_insert_default();
    annotations.remove(key);
    annotations.extend(value.map(|value| (key.to_owned(), value)));
    binding.metadata.annotations.take_if(|all| all.is_empty());
}

pub(super) fn has_owner(binding: &ResourceBinding) -> bool {
    let mut owners = binding.metadata.owner_references.iter().flatten();
    owners.any(|owner| owner.uid == binding.spec.resource.uid.as_str())
}

/// Gives the binding its template, its owner, its permanent ID and its finalizer.
pub(super) fn attach(binding: &mut ResourceBinding, template: &Object) {
    let (kind, uid) = (template.kind(), template.uid());
    binding.spec.resource = ResourceRef {
        api_version: kind.api_version().to_owned(),
        kind: kind.name().to_owned(),
        namespace: template.namespace().to_owned(),
        name: template.name().to_owned(),
        uid: uid.clone(),
        resource_version: std::mem::take(&mut binding.spec.resource.resource_version),
    };
    if !has_owner(binding) {
        let owners = binding.metadata.owner_references.get_or_insert_default();
        // The server allows one controller.
        let controller = !owners.iter().any(|owner| owner.controller == Some(true));
        owners.push(OwnerReference {
            api_version: kind.api_version().to_owned(),
            kind: kind.name().to_owned(),
            name: template.name().to_owned(),
            uid: uid.to_string(),
            controller: Some(controller),
            block_owner_deletion: None,
        });
    }
    // A foreground deletion of the template waits for the binding, and that for the copies.
    let owners = binding.metadata.owner_references.iter_mut().flatten();
    for owner in owners.filter(|owner| owner.uid == uid.as_str()) {
        owner.block_owner_deletion = Some(true);
    }
    let label = match binding.metadata.namespace {
        Some(_) => keys::BINDING_ID,
        None => keys::CLUSTER_BINDING_ID,
    };
    let labels = binding.metadata.labels.get_or_insert_default();
    labels.insert(label.to_owned(), uid.to_string());
    let finalizer = finalizer_of(binding);
    let finalizers = binding.metadata.finalizers.get_or_insert_default();
    if !finalizers.iter().any(|held| held == finalizer) {
        finalizers.push(finalizer.to_owned());
    }
}

/// The resource version moves only with the revision, or every status write would move it.
pub(super) fn record_revision(
    binding: &mut ResourceBinding,
    template: &Object,
    revision: &Revision,
) {
    if binding.revision().as_ref() != Some(revision) {
        binding.set_revision(Some(revision));
        binding.spec.resource.resource_version = template.resource_version().to_owned();
    }
}

/// The Works that a policy placed, and that are not on their way out of the placement.
pub(super) fn placed_works(view: View<'_>, id: &ObjectId) -> Result<Vec<Arc<Work>>, Unknown> {
    let mut works = lookup::works(view, id)?;
    works.retain(|work| {
        work.origin().is_some_and(|it| it.role == Role::Placed)
            && !work.is_terminating()
            && !work.removal().is_some_and(|it| it.reason.is_indirect())
    });
    Ok(works)
}

/// Starts from what runs, so that the scheduler moves no more than it must.
pub(super) fn resume(spec: &mut BindingSpec, works: &[Arc<Work>]) {
    for work in works {
        let Some(cluster) = work.cluster() else {
            continue;
        };
        let share = work.origin().and_then(|origin| origin.share);
        let replicas = share.map_or(0, |share| share.replicas);
        spec.clusters.push(TargetCluster {
            name: cluster.to_owned(),
            replicas,
        });
        if let Some(share) = share {
            spec.replicas = share.of;
            spec.replica_requirements = Some(ReplicaRequirements::default());
        }
    }
    spec.clusters.dedup_by(|a, b| a.name == b.name);
}

/// Copies all of a policy's settings but its priority, which takes a lookup.
pub(super) fn follow(binding: &mut ResourceBinding, policy: &PropagationPolicy) {
    let beside_the_policy = |name: &String| PolicyRef {
        name: name.clone(),
        ..policy.policy_ref()
    };
    let overrides = policy.spec.dependent_overrides.iter();
    binding.set_dependent_overrides(overrides.map(beside_the_policy).collect());
    let (spec, policy) = (&mut binding.spec, &policy.spec);
    spec.placement = Some(policy.placement.clone());
    spec.propagate_deps = policy.propagates_dependencies();
    spec.scheduler_name = policy.scheduler().to_owned();
    spec.failover = policy.failover.clone();
    spec.conflict_resolution = policy.conflict_resolution;
    spec.preserve_resources_on_deletion = policy.preserve_resources_on_deletion;
    spec.flotilla = policy.flotilla.clone();
    suspend(spec, policy.suspension.clone());
}

/// Copies the settings that keep copies from harm, which never wait for an activation.
pub(super) fn safeguard(spec: &mut BindingSpec, policy: &PropagationSpec) {
    spec.preserve_resources_on_deletion |= policy.preserve_resources_on_deletion;
    if let Some(rollout) = policy.flotilla.as_ref().and_then(|it| it.rollout.as_ref()) {
        spec.flotilla.get_or_insert_default().rollout = Some(rollout.clone());
    }
    suspend(spec, policy.suspension.clone());
}

/// `scheduling` belongs to outside tools, and is kept.
pub(super) fn suspend(spec: &mut BindingSpec, dispatch: Option<Suspension>) {
    let scheduling = spec.suspension.as_ref().is_some_and(|it| it.scheduling);
    let suspension = Suspension {
        scheduling,
        ..dispatch.unwrap_or_default()
    };
    spec.suspension = (suspension != Suspension::default()).then_some(suspension);
}
