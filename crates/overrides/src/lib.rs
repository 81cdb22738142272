//! Override policies applied to a manifest. Nothing here does I/O.

mod applied;
mod apply;
mod bounds;
mod budget;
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
mod readings;
mod selecting;
mod validate;
mod variables;

pub use applied::{Applied, PolicyName};
pub use apply::{Overrides, apply};
pub use bounds::{Bounds, Reach};
pub use error::Error;
pub use pod_security::PodSecurity;
pub use readings::{AsRead, Questions, Readings, as_read};
pub use selecting::selecting;
pub use validate::validate;
