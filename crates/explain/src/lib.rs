//! Says why a template, a policy or a cluster is as it is, and what to do about it.
//!
//! Nothing here does I/O. [`explain`] names the reads that it lacks, and its caller makes them
//! side by side and asks again. How bad something is comes from `flotilla_api::State` and
//! the status controller's own code, so it agrees with `flotilla status` and the metrics.

mod binding;
mod builder;
mod cluster;
mod error;
mod explanation;
mod liveness;
mod observed;
mod policy;
mod template;
mod text;

use flotilla_api::{Cluster, OverridePolicy, PropagationPolicy, ResourceInterpreterCustomization};
use flotilla_runtime::Target;

pub use error::Error;
pub use explanation::*;
pub use observed::Observed;

use observed::Reader;

/// Explains an object on the hub.
pub fn explain(subject: &Target, observed: &Observed) -> Result<Explanation, Error> {
    let (reader, kind) = (&Reader::new(observed), &subject.kind);
    let builder = if kind.is::<PropagationPolicy>() {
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
    Ok(builder.finish(reader))
}
