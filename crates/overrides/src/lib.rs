//! Override policies applied to a manifest. Nothing here does I/O.

mod applied;
mod apply;
mod bounds;
mod budget;
mod cluster_facts;
mod container;
mod editor;
mod embedded;
mod error;
mod final_fields;
mod image;
mod limits;
mod overrider;
mod overruns;
mod patch;
mod pod_security;
mod protected_fields;
mod selecting;
mod validate;
mod variables;

pub use applied::{Applied, PolicyName};
pub use apply::{Overrides, apply};
pub use bounds::{Bounds, Reach};
pub use cluster_facts::{AsRecorded, ClusterFacts, FactsUsed, as_recorded};
pub use error::Error;
pub use pod_security::PodSecurity;
pub use selecting::selecting;
pub use validate::validate;
