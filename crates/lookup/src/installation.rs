//! Whether Flotilla's CRDs are in place. Deleting one deletes its objects, which must not be taken
//! for a person's wish.

use std::sync::Arc;

use flotilla_api::install;
use flotilla_runtime::{Feed, Index, Keys, Live, Object, Read, Site, Target, Typed, Unknown, View};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// Flotilla's own CustomResourceDefinitions.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Installed;

impl Index for Installed {
    fn keys(object: &Object, keys: &mut Keys) {
        let is_a_definition = object.kind().is::<CustomResourceDefinition>();
        if is_a_definition && install::CRD_NAMES.contains(&object.name()) {
            keys.add(Installed);
        }
    }
}

/// Whether the cache shows all of Flotilla's CRDs, and none terminating.
pub fn is_installed(view: View<'_>) -> Result<bool, Unknown> {
    if view.agent().is_some() {
        return is_each_there(|name| {
            let feed = Feed::named::<CustomResourceDefinition>("", name);
            view.spec().object(&feed, "", name)
        });
    }
    let ours = view
        .spec()
        .objects_by_index(&Feed::definitions(), Installed)?;
    Ok(ours.len() == install::CRD_NAMES.len() && !ours.iter().any(|it| it.is_terminating()))
}

/// The same by a live read, for a removal or a change that a CRD's deletion could have caused.
pub fn is_installed_live(view: View<'_>) -> Result<bool, Unknown> {
    if view.agent().is_some() {
        return is_each_there(|name| {
            match view.live(&Target::hub::<CustomResourceDefinition>("", name))? {
                Live::Found(crd) => Ok(Some(crd)),
                Live::Absent | Live::KindMissing => Ok(None),
            }
        });
    }
    let kind = CustomResourceDefinition::kind_in("").clone();
    let found = view.answer(Read::List {
        site: Site::Hub,
        kind,
        namespace: String::new(),
    })?;
    Ok(are_all_there(&found))
}

/// An agent may read CRDs only by name. All are asked for before any answer is awaited.
fn is_each_there(
    read: impl Fn(&str) -> Result<Option<Arc<Object>>, Unknown>,
) -> Result<bool, Unknown> {
    let mut found = Vec::new();
    for answer in install::CRD_NAMES.map(read) {
        found.extend(answer?);
    }
    Ok(are_all_there(&found))
}

fn are_all_there(definitions: &[Arc<Object>]) -> bool {
    let is_there = |name: &&str| {
        definitions
            .iter()
            .any(|crd| crd.name() == *name && !crd.is_terminating())
    };
    install::CRD_NAMES.iter().all(is_there)
}
