//! A Namespace or a CustomResourceDefinition goes after the copies that it contains, so that
//! execution can tell whether anything else is in it.

use std::sync::Arc;

use flotilla_api::{Hold, Work};
use flotilla_copies::Copy;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};

use crate::decide::wait::Wait;
use crate::index;

pub(super) fn in_the_way(
    copy: &Copy,
    view: View<'_>,
) -> Result<(Option<Wait>, Option<Hold>), Unknown> {
    let (view, cluster, id) = (view.spec(), &*copy.cluster_name, copy.origin.template.id());
    let is_held = |work: &Arc<Work>| work.removal().is_some_and(|it| it.awaits_confirmation());
    if id.is_namespace() {
        let namespace = &id.name;
        let inside = view.by_index::<Work>(index::Tenant { cluster, namespace })?;
        // Held copies are not waited for: execution finds them there, and leaves the namespace.
        let will_go = !inside.iter().all(is_held);
        return Ok((will_go.then_some(Wait::Contents), None));
    }
    let Some(manifest) = copy.work.manifest().filter(|_| id.is_definition()) else {
        return Ok((None, None));
    };
    let spec = &manifest["spec"];
    let [group, kind] =
        [&spec["group"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap_or_default());
    let mut objects = view.by_index::<Work>(lookup::OfKind { group, kind })?;
    objects.retain(|work| work.cluster() == Some(cluster));
    Ok((
        (!objects.is_empty()).then_some(Wait::ObjectsOfItsKind),
        objects.iter().any(is_held).then_some(Hold::Contents),
    ))
}
