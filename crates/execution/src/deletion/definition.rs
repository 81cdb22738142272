//! Decides whether a member's CustomResourceDefinition can be deleted without taking objects with it.

use flotilla_api::CustomResourceDefinition;
use flotilla_runtime::{Cause, Kind, Object, Read, Site, Unknown, View};

/// `None` only if a live list shows no object of its kind. It goes by the definition itself, since
/// discovery may not have its kind yet, or any more.
pub(crate) fn reason_to_keep(
    site: &Site,
    definition: &Object,
    view: View<'_>,
) -> Result<Option<String>, Unknown> {
    let spec = definition.decode::<CustomResourceDefinition>()?.spec;
    let Some(version) = spec.versions.iter().find(|version| version.served) else {
        let reason = "it serves no version, so its objects cannot be listed";
        return Ok(Some(reason.to_owned()));
    };
    let kind = Kind::new(
        &format!("{}/{}", spec.group, version.name),
        &spec.names.kind,
        &spec.names.plural,
        spec.scope == "Namespaced",
    );
    match view.answer(Read::list(site, &kind, "")) {
        Ok(objects) => {
            let kept = objects.iter().find(|object| !object.is_terminating());
            Ok(kept.map(|kept| format!("{} would be deleted with it", kept.id())))
        }
        Err(Unknown::Failed(failure))
            if matches!(failure.cause, Cause::Forbidden | Cause::KindMissing) =>
        {
            Ok(Some(format!("its objects cannot be listed: {failure}")))
        }
        Err(unknown) => Err(unknown),
    }
}
