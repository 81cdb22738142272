//! Why there is no explanation, or none yet.

use flotilla_api::ObjectId;
use flotilla_runtime::{Failure, Read};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Add the answers to these to [`crate::Observed`], and ask again.
    #[error("waiting for {} reads", .0.len())]
    Needs(Vec<Read>),
    #[error("the hub has no {0}: check the name, and the namespace that -n gives")]
    NotFound(ObjectId),
    #[error("{0} is one of Flotilla's own objects: explain a template, a policy or a cluster")]
    NotExplained(ObjectId),
    #[error("the hub lacks Flotilla's CRDs: run `flotilla init`")]
    NotInstalled,
    #[error("cannot read the hub: {0}")]
    Unreadable(#[from] Failure),
}
