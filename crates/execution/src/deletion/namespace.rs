//! Decides whether a member's namespace can be deleted without taking anything with it.

use flotilla_api::{OwnerReference, group_of, keys};
use flotilla_runtime::{Catalog, Cause, Object, Read, Site, Unknown, View};

use crate::markers::Markers;

/// `None` only if Flotilla created the namespace and live lists show nothing of value in it.
pub(crate) fn reason_to_keep(
    site: &Site,
    name: &str,
    markers: &Markers,
    view: View<'_>,
) -> Result<Option<String>, Unknown> {
    if markers.get(keys::CREATED).is_none() {
        return Ok(Some("Flotilla did not create it".to_owned()));
    }
    let catalog = view.catalog(site)?;
    let may_hold_objects = |gap: &&str| !group_of(gap).ends_with("metrics.k8s.io");
    if let Some(gap) = catalog.gaps().find(may_hold_objects) {
        return Ok(Some(format!("what it holds of {gap} cannot be listed")));
    }
    let kinds = catalog
        .stored()
        .filter(|kind| kind.is_namespaced() && kind.name() != "Event");
    let list = |kind| Read::list(site, kind, name);
    // All are asked for before any answer is awaited.
    let answers: Vec<_> = kinds.map(|kind| view.answer(list(kind))).collect();
    for answer in answers {
        match answer {
            Ok(objects) => {
                let mut own = objects.iter().filter(|it| !is_default(it));
                if let Some(kept) = own.find(|it| !is_garbage(it, &catalog)) {
                    return Ok(Some(format!("it still holds {}", kept.id())));
                }
            }
            Err(Unknown::Failed(failure)) if failure.cause == Cause::KindMissing => {}
            Err(Unknown::Failed(failure))
                if matches!(failure.cause, Cause::Forbidden | Cause::Other) =>
            {
                return Ok(Some(format!("what it holds cannot be listed: {failure}")));
            }
            Err(unknown) => return Err(unknown),
        }
    }
    Ok(None)
}

fn is_default(object: &Object) -> bool {
    let kind = object.kind();
    matches!(
        (kind.group(), kind.name(), object.name()),
        ("", "ServiceAccount", "default") | ("", "ConfigMap", "kube-root-ca.crt")
    )
}

/// An owner inside the namespace is either gone, or listed and judged for itself.
fn is_garbage(object: &Object, catalog: &Catalog) -> bool {
    let owners = object.meta().owner_references.unwrap_or_default();
    let is_inside = |owner: &OwnerReference| {
        let versions = catalog.versions(group_of(&owner.api_version), &owner.kind);
        versions.first().is_some_and(|kind| kind.is_namespaced())
    };
    object.is_terminating() || (!owners.is_empty() && owners.iter().all(is_inside))
}
