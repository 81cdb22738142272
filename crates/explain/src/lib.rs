//! Says why a template, a policy or a cluster is as it is, and what to do about it.
//!
//! Nothing here does I/O. [`explain`] names the reads that it lacks, and its caller makes them
//! side by side and asks again. Every judgement is that of the planner that makes it.

mod binding;
mod cluster;
mod draft;
mod explanation;
mod liveness;
mod observed;
mod policy;
mod remedy;
mod rollout;
mod template;
mod text;

use flotilla_api::{
    Cluster, ObjectId, OverridePolicy, PropagationPolicy, ResourceInterpreterCustomization,
};
use flotilla_runtime::{Failure, Read, Target};

pub use explanation::*;
pub use observed::Observed;

use observed::Reader;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Add the answers to these to [`Observed`], and ask again.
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

/// Explains an object on the hub.
pub fn explain(subject: &Target, observed: &Observed) -> Result<Explanation, Error> {
    let (reader, kind) = (&Reader::new(observed), &subject.kind);
    let draft = if kind.is::<PropagationPolicy>() {
        policy::of_propagation(subject, reader)?
    } else if kind.is::<OverridePolicy>() || kind.is::<ResourceInterpreterCustomization>() {
        policy::of_rules(subject, reader)?
    } else if kind.is::<Cluster>() {
        cluster::explain(subject, reader)?
    } else if kind.group().ends_with(".karmada.io") {
        return Err(Error::NotExplained(subject.id()));
    } else {
        template::explain(subject, reader)?
    };
    Ok(draft.finish(reader))
}
