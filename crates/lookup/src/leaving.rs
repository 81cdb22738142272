//! The Works whose copies are to be deleted or shrunk.

use flotilla_api::Work;
use flotilla_runtime::{Index, Keys, Object};

/// The Works in this cluster that carry the delete gate's mark.
#[derive(Clone, Copy, Hash)]
pub struct Leaving<'a>(pub &'a str);

impl Index for Leaving<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(work) = object.of_type::<Work>()
            && let Some(cluster) = work.cluster()
            && work.origin().is_some()
            && work.mark().is_some()
        {
            keys.add(Leaving(cluster));
        }
    }
}
