//! The indexes of the hub's caches, and which changes each kind of reader cares about.

use std::sync::Arc;

use flotilla_api::{
    Cluster, Dependency, ObjectId, PolicyRef, PropagationPolicy, ResourceBinding,
    ResourceInterpreterCustomization, Work, group_of, install,
};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::fingerprint;
use crate::{Object, Typed};

/// The part of an object that a reader depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Facet {
    Whole,
    /// All but the status. A Cluster's readiness and APIs count too; its capacity does not.
    Spec,
    /// No change is announced under this facet.
    Nothing,
}

/// A key under which objects are found without a scan.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Tag<'a> {
    /// Bindings, Works and kept revisions of this template.
    Template(&'a ObjectId),
    /// Bindings and Works of the templates of this kind.
    OfKind { group: &'a str, kind: &'a str },
    /// Bindings that this policy claims.
    ClaimedBy(&'a PolicyRef),
    /// Bindings and Works that depend on this object. An empty name finds those that select
    /// objects of its kind and namespace by label.
    Needs(&'a ObjectId),
    /// Policies with a selector for this kind and name, or for no name if that is empty. The
    /// namespace is the policy's own.
    Selects(&'a ObjectId),
    /// Bindings that have a share in this cluster.
    PlacedIn(&'a str),
    /// Bindings in this workload affinity or anti-affinity group.
    Group { namespace: &'a str, group: &'a str },
    /// Bindings that were last given more replicas in this minute of the Unix epoch.
    Grown { minute: i64 },
    /// Bindings that queue alike for the scheduler. A change of tags has a key's queue chosen anew.
    Queued { competes: bool, priority: i32 },
    /// Works in this cluster that carry the delete gate's mark.
    Leaving(&'a str),
    /// Works in this cluster with replicas that this policy placed, and that are moving away.
    Departing {
        cluster: &'a str,
        namespace: &'a str,
        policy: &'a PolicyRef,
    },
    /// Works in this cluster whose templates are in this namespace.
    Tenant {
        cluster: &'a str,
        namespace: &'a str,
    },
    /// The CustomResourceDefinition of this kind, and the customizations that target it.
    Defines { group: &'a str, kind: &'a str },
    /// Flotilla's own CustomResourceDefinitions.
    Installed,
}

pub(super) fn index(object: &mut Object) {
    let mut tags = Vec::new();
    let add = &mut |tag: Tag<'_>| tags.push(fingerprint(tag));
    if let Some(work) = decoded::<Work>(object) {
        of_work(&work, add);
    } else if let Some(binding) = decoded::<ResourceBinding>(object) {
        of_binding(&binding, object.namespace(), add);
    } else if let Some(policy) = decoded::<PropagationPolicy>(object) {
        for selector in &policy.spec.resource_selectors {
            let group = group_of(&selector.api_version);
            add(Tag::Selects(&ObjectId::new(
                group,
                &selector.kind,
                object.namespace(),
                &selector.name,
            )));
        }
    } else if let Some(script) = decoded::<ResourceInterpreterCustomization>(object) {
        let target = &script.spec.target;
        add(Tag::Defines {
            group: group_of(&target.api_version),
            kind: &target.kind,
        });
    } else if let Some(definition) = decoded::<CustomResourceDefinition>(object) {
        add(Tag::Defines {
            group: &definition.spec.group,
            kind: &definition.spec.names.kind,
        });
        if install::CRD_NAMES.contains(&object.name()) {
            add(Tag::Installed);
        }
    } else if object.kind().is::<ControllerRevision>() {
        if let Some(template) = flotilla_api::ResourceRef::kept_for(&object.meta()) {
            add(Tag::Template(&template.id()));
        }
    } else if let Some(cluster) = decoded::<Cluster>(object) {
        let apis = cluster
            .status
            .as_ref()
            .map(|status| flotilla_api::digest(&status.api_enablements));
        object.spec_print = fingerprint((object.spec_print, cluster.is_ready(), apis));
    }
    tags.sort_unstable();
    tags.dedup();
    object.tags = tags.into();
}

fn decoded<T: Typed>(object: &Object) -> Option<Arc<T>> {
    if !object.kind().is::<T>() {
        return None;
    }
    object
        .typed()
        .inspect_err(|failure| tracing::warn!("ignoring {}: {failure}", object.id()))
        .ok()
}

fn of_work(work: &Work, add: &mut impl FnMut(Tag<'_>)) {
    let (Some(origin), Some(cluster)) = (work.origin(), work.cluster()) else {
        return;
    };
    of_template(&origin.template.id(), add);
    add(Tag::Tenant {
        cluster,
        namespace: &origin.template.namespace,
    });
    if let Some(mark) = work.removal() {
        add(Tag::Leaving(cluster));
        if let Some(policy) = origin
            .policy
            .as_ref()
            .filter(|_| mark.reason.is_indirect() && origin.share.is_some())
        {
            add(Tag::Departing {
                cluster,
                namespace: &origin.template.namespace,
                policy,
            });
        }
    }
    of_dependencies(&origin.needs, &origin.template.namespace, add);
}

/// A binding that names a template outside its own namespace is found by nothing.
fn of_binding(binding: &ResourceBinding, namespace: &str, add: &mut impl FnMut(Tag<'_>)) {
    let template = binding.spec.resource.id();
    if template.namespace != namespace {
        return;
    }
    of_template(&template, add);
    if let Some(claim) = binding.claim() {
        add(Tag::ClaimedBy(&claim.policy));
    }
    for target in &binding.spec.clusters {
        add(Tag::PlacedIn(&target.name));
    }
    if let Some(growth) = binding.decision().and_then(|decision| decision.growth) {
        let minute = growth.at.as_second().div_euclid(60);
        add(Tag::Grown { minute });
    }
    let priority = binding.spec.schedule_priority.as_ref();
    add(Tag::Queued {
        competes: binding.spec.competes(),
        priority: priority.map_or(0, |resolved| resolved.priority),
    });
    if let Some(groups) = &binding.spec.workload_affinity_groups {
        for group in [&groups.affinity_group, &groups.anti_affinity_group] {
            if !group.is_empty() {
                add(Tag::Group { namespace, group });
            }
        }
    }
    of_dependencies(&binding.dependencies(), namespace, add);
}

fn of_template(template: &ObjectId, add: &mut impl FnMut(Tag<'_>)) {
    add(Tag::Template(template));
    add(Tag::OfKind {
        group: &template.group,
        kind: &template.kind,
    });
}

fn of_dependencies(dependencies: &[Dependency], namespace: &str, add: &mut impl FnMut(Tag<'_>)) {
    for needed in dependencies
        .iter()
        .filter(|needed| needed.namespace == namespace)
    {
        let group = group_of(&needed.api_version);
        add(Tag::Needs(&ObjectId::new(
            group,
            &needed.kind,
            namespace,
            &needed.name,
        )));
    }
}
