//! Whether Flotilla's CRDs are in place. Deleting one deletes its objects, which must not be taken
//! for a person's wish.

use std::sync::Arc;

use flotilla_api::{CustomResourceDefinition as Crd, install};
use flotilla_runtime::{Feed, Index, Keys, Live, Object, Read, Site, Target, Typed, Unknown, View};

/// Flotilla's own CustomResourceDefinitions.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Installed;

impl Index for Installed {
    fn keys(object: &Object, keys: &mut Keys) {
        if object.kind().is::<Crd>() && install::CRD_NAMES.contains(&object.name()) {
            keys.add(Installed);
        }
    }
}

/// Whether the cache shows all of Flotilla's CRDs, and none terminating.
pub fn is_installed(view: View<'_>) -> Result<bool, Unknown> {
    let view = view.spec();
    let ours = match view.agent() {
        None => view.objects_by_index(&Feed::definitions(), Installed)?,
        Some(_) => by_name(|name| view.object(&Feed::named::<Crd>("", name), "", name))?,
    };
    Ok(are_all_there(&ours))
}

/// The same by a live read, for a removal or a change that a CRD's deletion could have caused.
pub fn is_installed_live(view: View<'_>) -> Result<bool, Unknown> {
    let mut found = match view.agent() {
        None => view.answer(Read::list(&Site::Hub, Crd::kind_in(""), ""))?,
        Some(_) => by_name(|name| match view.live(&Target::hub::<Crd>("", name))? {
            Live::Found(crd) => Ok(Some(crd)),
            Live::Absent | Live::KindMissing => Ok(None),
        })?,
    };
    found.retain(|crd| Installed.finds(crd));
    Ok(are_all_there(&found))
}

/// An agent may read CRDs only by name. All are asked for before any answer is awaited.
fn by_name<T>(read: impl Fn(&str) -> Result<Option<T>, Unknown>) -> Result<Vec<T>, Unknown> {
    let answers = install::CRD_NAMES.map(read);
    answers.into_iter().filter_map(Result::transpose).collect()
}

fn are_all_there(ours: &[Arc<Object>]) -> bool {
    ours.len() == install::CRD_NAMES.len() && !ours.iter().any(|it| it.is_terminating())
}
