//! The indexes that only this crate reads.

use flotilla_api::Claim;
use flotilla_lookup::as_binding;
use flotilla_runtime::{Index, Indexer, Keys, Object};

pub(crate) fn all() -> Vec<Indexer> {
    vec![Indexer::of::<Held>(), Indexer::of::<Labelled>()]
}

/// The bindings that this incarnation of a policy claims, and that are not being deleted.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Held<'a> {
    All(&'a Claim),
    /// Those that are applied and healthy in every cluster.
    Healthy(&'a Claim),
}

impl Index for Held<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(binding) = as_binding(object).filter(|_| !object.is_terminating())
            && let Some(claim) = binding.claim()
        {
            keys.add(Held::All(&claim));
            if binding.is_healthy_everywhere() {
                keys.add(Held::Healthy(&claim));
            }
        }
    }
}

/// Users' objects in this namespace that have this label. No namespace finds them in all.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Labelled<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) label: (&'a str, &'a str),
}

impl Index for Labelled<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        // Bindings and Works are many, and no policy selects them.
        if object.kind().group() == "work.karmada.io" {
            return;
        }
        for (key, value) in &object.labels() {
            for namespace in [object.namespace(), ""] {
                let label = (key.as_str(), value.as_str());
                keys.add(Labelled { namespace, label });
            }
        }
    }
}
