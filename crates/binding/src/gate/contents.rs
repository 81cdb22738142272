//! A namespace or a CustomResourceDefinition goes after the copies in it, so that execution can
//! tell whether anything else is.

use flotilla_api::{Hold, ObjectId, Work};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;

use crate::index;
use crate::scene::{Copy, Scene};

pub(crate) fn is_a_definition(id: &ObjectId) -> bool {
    id.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// What a container waits for, and whether that takes a person.
pub(super) fn awaited(
    copy: &Copy,
    scene: &Scene<'_>,
) -> Result<Option<(String, Option<Hold>)>, Unknown> {
    let (view, cluster) = (scene.view.spec(), copy.cluster_name.as_str());
    let is_held = |work: &Work| work.removal().is_some_and(|it| it.awaits_confirmation());
    if scene.id.is("", "Namespace") {
        let namespace = &scene.id.name;
        let inside = view.by_index::<Work>(index::Tenant { cluster, namespace })?;
        let will_go = inside.iter().any(|work| !is_held(work));
        return Ok(will_go.then(|| ("its contents go first".to_owned(), None)));
    }
    let manifest = copy.work.spec.workload.manifests.first();
    let Some(spec) = manifest
        .filter(|_| is_a_definition(scene.id))
        .map(|it| &it["spec"])
    else {
        return Ok(None);
    };
    let [group, kind] =
        [&spec["group"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap_or_default());
    let mut objects = view.by_index::<Work>(lookup::OfKind { group, kind })?;
    objects.retain(|work| work.cluster() == Some(cluster));
    let hold = objects
        .iter()
        .any(|work| is_held(work))
        .then_some(Hold::Contents);
    Ok((!objects.is_empty()).then(|| (format!("the copies of {kind} objects go first"), hold)))
}
