//! The indexes that only this crate reads.

use flotilla_api::{Origin, PolicyRef, Role, Work};
use flotilla_lookup::as_binding;
use flotilla_runtime::{Index, Indexer, Keys, Object};

pub(crate) fn all() -> Vec<Indexer> {
    vec![
        Indexer::of::<Companion>(),
        Indexer::of::<Departing>(),
        Indexer::of::<Tenant>(),
        Indexer::of::<Workload>(),
    ]
}

/// Calls `act` with the origin and the cluster of an object that is a Work of Flotilla's.
fn with_work(object: &Object, act: impl FnOnce(&Work, &Origin, &str)) {
    if let Some(work) = object.of_type::<Work>()
        && let Some((origin, cluster)) = work.origin().zip(work.cluster())
    {
        act(&work, origin, cluster);
    }
}

/// The policy that placed a Work, unless it is only there as a dependency.
fn placed_by(origin: &Origin) -> Option<&PolicyRef> {
    (origin.policy.as_ref()).filter(|_| origin.role == Role::Placed)
}

/// The Works in this cluster whose templates are in this namespace.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Tenant<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) namespace: &'a str,
}

impl Index for Tenant<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        with_work(object, |_, origin, cluster| {
            let namespace = &origin.template.namespace;
            keys.add(Tenant { cluster, namespace });
        });
    }
}

/// The Works of the workloads that this policy places in this cluster. No namespace finds a
/// cluster-wide policy's in all.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Workload<'a> {
    pub(crate) policy: &'a PolicyRef,
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
}

impl Index for Workload<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        with_work(object, |_, origin, cluster| {
            if let Some(policy) = placed_by(origin).filter(|_| origin.share.is_some()) {
                for namespace in [&origin.template.namespace, &policy.namespace] {
                    keys.add(Workload {
                        policy,
                        namespace,
                        cluster,
                    });
                }
            }
        });
    }
}

/// The Works in this cluster with replicas that this policy placed, and that are moving away.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Departing<'a> {
    pub(crate) policy: &'a PolicyRef,
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
}

impl Index for Departing<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        with_work(object, |work, origin, cluster| {
            if let Some(mark) = work.mark()
                && let Some(policy) = &origin.policy
                && mark.reason.is_indirect()
                && origin.share.is_some()
                && mark.replicas.is_none_or(|left| left == 0)
            {
                let namespace = &origin.template.namespace;
                keys.add(Departing {
                    policy,
                    namespace,
                    cluster,
                });
            }
        });
    }
}

/// Of this policy's objects without replicas: the Works that this cluster has answered or, with
/// no cluster, the bindings.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Companion<'a> {
    pub(crate) policy: &'a PolicyRef,
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
}

impl Index for Companion<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        let mut add = |policy: &PolicyRef, namespace: &str, cluster: &str| {
            keys.add(Companion {
                policy,
                namespace,
                cluster,
            });
        };
        if let Some(binding) = as_binding(object)
            && !object.is_terminating()
            && binding.spec.is_companion()
            && let Some(claim) = binding.claim()
        {
            add(&claim.policy, object.namespace(), "");
        }
        with_work(object, |work, origin, cluster| {
            if let Some(policy) = placed_by(origin).filter(|_| origin.share.is_none())
                && work.report().is_some()
                && work.removal().is_none()
            {
                add(policy, &origin.template.namespace, cluster);
            }
        });
    }
}
