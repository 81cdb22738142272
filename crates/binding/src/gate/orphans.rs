//! A workload that is deleted with `--cascade=orphan` keeps running, and so must its dependencies.

use flotilla_api::{Work, keys};
use flotilla_copies::Copy;
use flotilla_runtime::{Unknown, View, Write};

use crate::index;

pub(super) fn is_protected(work: &Work) -> bool {
    (work.metadata.annotations.as_ref()).is_some_and(|all| all.contains_key(keys::NEEDED_BY_ORPHAN))
}

/// An orphan's Work is all that says what it needs, so its dependencies are marked before it goes.
pub(super) fn protect_dependencies(orphan: &Copy, view: View<'_>) -> Result<Vec<Write>, Unknown> {
    if orphan.origin.references().next().is_none() {
        return Ok(Vec::new());
    }
    let protect = |work: &Work| {
        let (id, labels) = (
            work.origin()?.template.id(),
            &work.manifest()?["metadata"]["labels"],
        );
        let labels = serde_json::from_value(labels.clone()).unwrap_or_default();
        orphan
            .origin
            .references()
            .find(|it| it.selects(&id, &labels))?;
        let mut after = work.clone();
        let annotations = after.metadata.annotations.get_or_insert_default();
        annotations.insert(keys::NEEDED_BY_ORPHAN.to_owned(), "true".to_owned());
        Write::update(work, &after)
    };
    let beside = view.spec().by_index::<Work>(index::Tenant {
        cluster: &orphan.cluster_name,
        namespace: &orphan.origin.template.namespace,
    })?;
    Ok(beside.iter().filter_map(|work| protect(work)).collect())
}
