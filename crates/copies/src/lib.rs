//! A template's copies, as the `binding` and `rollout` controllers must both read them.
//!
//! [`Observed`] has the copies that exist, and [`Desired`] those that should. [`Manifests`] builds
//! the manifest for one cluster, from the template as it is or from one of its stored
//! [`revisions`]. Nothing here is a controller, and nothing here decides that a copy may go.

mod copy;
mod dependents;
mod desired;
mod manifest;
mod observed;
pub mod revisions;

pub use copy::Copy;
pub use dependents::{dependents_in, staged_dependents};
pub use desired::{Desired, Target};
pub use manifest::{Manifest, Manifests, RenderError, Tenancy};
pub use observed::Observed;
