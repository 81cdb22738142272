//! The indexes that only this crate reads.

use flotilla_api::{PolicyRef, Role, Work};
use flotilla_lookup::as_binding;
use flotilla_runtime::{Index, Keys, Object};

/// The Works in this cluster whose templates are in this namespace.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Tenant<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) namespace: &'a str,
}

impl Index for Tenant<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(work) = object.of_type::<Work>()
            && let Some((origin, cluster)) = work.origin().zip(work.cluster())
        {
            let namespace = &origin.template.namespace;
            keys.add(Tenant { cluster, namespace });
        }
    }
}

/// Some of what one policy has placed from one namespace.
#[derive(Clone, Copy, Hash)]
pub(crate) struct OfPolicy<'a>(
    pub(crate) &'a PolicyRef,
    pub(crate) &'a str,
    pub(crate) Part<'a>,
);

/// A *companion* is an object without replicas. The strings name a cluster.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Part<'a> {
    /// The Works of workloads. No namespace finds a cluster-wide policy's in all.
    WorkloadsIn(&'a str),
    /// The Works of workloads that are moving away.
    WorkloadsLeaving(&'a str),
    /// The bindings of companions.
    Companions,
    /// The Works of companions on which the member has reported.
    CompanionsTriedIn(&'a str),
}

impl Index for OfPolicy<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(binding) = as_binding(object)
            && !object.is_terminating()
            && binding.spec.is_companion()
            && let Some(claim) = binding.claim()
        {
            let namespace = object.namespace();
            keys.add(OfPolicy(&claim.policy, namespace, Part::Companions));
        }
        if let Some(work) = object.of_type::<Work>()
            && let Some((origin, cluster)) = work.origin().zip(work.cluster())
            && let Some(policy) = &origin.policy
        {
            let mut add = |namespace, part| keys.add(OfPolicy(policy, namespace, part));
            let (namespace, is_placed) = (&origin.template.namespace, origin.role == Role::Placed);
            if origin.share.is_none() {
                if is_placed && work.report().is_some() && work.removal().is_none() {
                    add(namespace, Part::CompanionsTriedIn(cluster));
                }
                return;
            }
            if is_placed {
                add(namespace, Part::WorkloadsIn(cluster));
                add(&policy.namespace, Part::WorkloadsIn(cluster));
            }
            let mark = work.mark().filter(|it| it.reason.is_indirect());
            if mark.is_some_and(|it| it.replicas.is_none_or(|left| left == 0)) {
                add(namespace, Part::WorkloadsLeaving(cluster));
            }
        }
    }
}
