//! The indexes that only this crate reads.

use flotilla_api::PolicyRef;
use flotilla_lookup::as_binding;
use flotilla_runtime::{Index, Indexer, Keys, Object};

pub(crate) fn all() -> Vec<Indexer> {
    vec![
        Indexer::of::<Group>(),
        Indexer::of::<Grown>(),
        Indexer::of::<Workload>(),
    ]
}

/// The bindings in this workload affinity or anti-affinity group.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Group<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) group: &'a str,
}

impl Index for Group<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(binding) = as_binding(object)
            && let Some(groups) = &binding.spec.workload_affinity_groups
        {
            let namespace = object.namespace();
            for group in [&groups.affinity_group, &groups.anti_affinity_group] {
                if !group.is_empty() {
                    keys.add(Group { namespace, group });
                }
            }
        }
    }
}

/// The bindings that were last given more replicas in this minute of the Unix epoch.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Grown {
    pub(crate) minute: i64,
}

impl Index for Grown {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(growth) = as_binding(object).and_then(|it| it.decision()?.growth) {
            let minute = growth.at.as_second().div_euclid(60);
            keys.add(Grown { minute });
        }
    }
}

/// The bindings of the workloads that this policy places in this cluster. No namespace finds a
/// cluster-wide policy's in all.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Workload<'a> {
    pub(crate) policy: &'a PolicyRef,
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
}

impl Index for Workload<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(binding) = as_binding(object)
            && !object.is_terminating()
            && binding.spec.is_workload()
            && let Some(claim) = binding.claim()
        {
            let policy = &claim.policy;
            for cluster in binding.spec.clusters.iter().map(|it| it.name.as_str()) {
                for namespace in [object.namespace(), &policy.namespace] {
                    keys.add(Workload {
                        policy,
                        namespace,
                        cluster,
                    });
                }
            }
        }
    }
}
