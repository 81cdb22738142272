//! Step 3: what each Work contains. `work` builds it around the manifest from
//! [`flotilla_copies::Manifests`]. `order` and `same_apply` say whether a changed one may go out yet.

mod defaults;
pub(crate) mod events;
mod markers;
pub(crate) mod order;
pub(crate) mod same_apply;
pub(crate) mod successor;
pub(crate) mod work;
