//! To be removed: the indexes as one enum.

use std::collections::HashSet;
use std::sync::Arc;

use flotilla_api::{
    Claim, Dependency, ObjectId, PolicyRef, PropagationPolicy, ResourceBinding,
    ResourceInterpreterCustomization, Role, Work, conditions, group_of, install,
};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::index::fingerprint_of;
use crate::{Index, Indexer, Keys, Object, Typed};

/// A key under which objects are found without a scan.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Tag<'a> {
    /// Bindings, Works and kept revisions of this template.
    Template(&'a ObjectId),
    /// Bindings and Works of the templates of this kind.
    OfKind { group: &'a str, kind: &'a str },
    /// Bindings that this policy claims.
    ClaimedBy(&'a PolicyRef),
    /// Bindings that this incarnation of a policy claims, and that are not being deleted.
    Held(&'a Claim),
    /// Those of them that are applied and healthy in every cluster.
    Healthy(&'a Claim),
    /// Users' objects in this namespace that have this label. No namespace finds them in all.
    Labelled {
        namespace: &'a str,
        label: (&'a str, &'a str),
    },
    /// Bindings and Works that depend on this object. An empty name finds those that select
    /// objects of its kind and namespace by label.
    Needs(&'a ObjectId),
    /// Policies with a selector for this kind and name or, if the name is empty, with one that
    /// requires no name and no label. The namespace is the policy's own.
    Selects(&'a ObjectId),
    /// Policies with a selector for this kind that requires labels, under one of those labels.
    /// No label finds them all. The name is empty.
    SelectsLabel(&'a ObjectId, Option<(&'a str, &'a str)>),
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
    /// Works in this cluster whose copies are in this namespace, and have been asked about.
    Asked {
        cluster: &'a str,
        namespace: &'a str,
    },
    /// Works in this cluster with replicas that this policy placed, and that are moving away.
    Departing {
        cluster: &'a str,
        namespace: &'a str,
        policy: &'a PolicyRef,
    },
    /// Bindings and Works of the workloads that this policy places in this cluster. No namespace
    /// finds a cluster-wide policy's in all.
    Workload {
        policy: &'a PolicyRef,
        namespace: &'a str,
        cluster: &'a str,
    },
    /// Of this policy's objects without replicas: the Works that this cluster has answered or, with
    /// no cluster, the bindings.
    Companion {
        policy: &'a PolicyRef,
        namespace: &'a str,
        cluster: &'a str,
    },
    /// Works in this cluster that its member has not taken.
    Failing(&'a str),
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

/// Every tag that any of some objects has, which tells much about them with no decoding.
pub struct Tags(HashSet<u64>);

impl Tags {
    pub fn of(objects: &[Arc<Object>]) -> Self {
        let indexers = [Indexer::of::<Tag>()];
        Self(
            objects
                .iter()
                .flat_map(|it| Keys::of(it, &indexers))
                .collect(),
        )
    }

    pub fn contains(&self, tag: Tag<'_>) -> bool {
        self.0.contains(&fingerprint_of(tag))
    }
}

impl Index for Tag<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        index(object, &mut |tag| keys.add(tag));
    }
}

fn index(object: &Object, add: &mut impl FnMut(Tag<'_>)) {
    if let Some(work) = decoded::<Work>(object) {
        of_work(&work, add);
    } else if let Some(binding) = decoded::<ResourceBinding>(object) {
        of_binding(&binding, object.namespace(), add);
    } else if let Some(policy) = decoded::<PropagationPolicy>(object) {
        of_policy(&policy, object, add);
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
    }
    // Bindings and Works are many, and no policy selects them.
    if object.kind().group() != "work.karmada.io" {
        for (key, value) in &object.labels() {
            for namespace in [object.namespace(), ""] {
                let label = (key.as_str(), value.as_str());
                add(Tag::Labelled { namespace, label });
            }
        }
    }
}

fn decoded<T: Typed>(object: &Object) -> Option<Arc<T>> {
    object.of_type()
}

fn of_policy(policy: &PropagationPolicy, object: &Object, add: &mut impl FnMut(Tag<'_>)) {
    for selector in &policy.spec.resource_selectors {
        let (group, namespace) = (selector.group(), object.namespace());
        let selected = &ObjectId::new(group, &selector.kind, namespace, &selector.name);
        match selector.telling_label(object.name()) {
            None => add(Tag::Selects(selected)),
            label => {
                add(Tag::SelectsLabel(selected, label));
                add(Tag::SelectsLabel(selected, None));
            }
        }
    }
}

fn of_work(work: &Work, add: &mut impl FnMut(Tag<'_>)) {
    let applied = conditions::find(work.conditions(), conditions::APPLIED);
    if let Some(cluster) = work.cluster()
        && applied.is_some_and(|applied| applied.reason == flotilla_api::Reason::AppliedFailed)
    {
        add(Tag::Failing(cluster));
    }
    let (Some(origin), Some(cluster)) = (work.origin(), work.cluster()) else {
        return;
    };
    of_template(&origin.template.id(), add);
    add(Tag::Tenant {
        cluster,
        namespace: &origin.template.namespace,
    });
    if let Some(policy) = origin
        .policy
        .as_ref()
        .filter(|_| origin.role == Role::Placed)
    {
        let namespace = &origin.template.namespace;
        if origin.share.is_some() {
            of_workload(policy, namespace, cluster, add);
        } else if work.report().is_some() && work.removal().is_none() {
            add(Tag::Companion {
                policy,
                namespace,
                cluster,
            });
        }
    }
    if let Some(mark) = work.mark() {
        add(Tag::Leaving(cluster));
        if let Some(copy) = work.copy_id()
            && mark.question.is_some()
            && mark.approved.is_none()
        {
            let namespace = &copy.namespace;
            add(Tag::Asked { cluster, namespace });
        }
        if let Some(policy) = origin
            .policy
            .as_ref()
            .filter(|_| mark.reason.is_indirect() && origin.share.is_some())
            .filter(|_| mark.replicas.is_none_or(|left| left == 0))
        {
            add(Tag::Departing {
                cluster,
                namespace: &origin.template.namespace,
                policy,
            });
        }
    }
    of_dependencies(&origin.needs, &origin.template.namespace, add);
    of_dependencies(&origin.refers_to, &origin.template.namespace, add);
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
        if binding.metadata.deletion_timestamp.is_none() {
            add(Tag::Held(&claim));
            let (policy, spec) = (&claim.policy, &binding.spec);
            for target in spec.clusters.iter().filter(|_| spec.is_workload()) {
                of_workload(policy, namespace, &target.name, add);
            }
            if spec.is_companion() {
                add(Tag::Companion {
                    policy,
                    namespace,
                    cluster: "",
                });
            }
            if binding.is_healthy_everywhere() {
                add(Tag::Healthy(&claim));
            }
        }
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

fn of_workload(policy: &PolicyRef, namespace: &str, cluster: &str, add: &mut impl FnMut(Tag<'_>)) {
    for namespace in [namespace, &policy.namespace] {
        add(Tag::Workload {
            policy,
            namespace,
            cluster,
        });
    }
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
