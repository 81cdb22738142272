//! Tests that take `Fleet::shared()` and keep to their own namespaces.

mod clusters;
mod policies;
pub(crate) mod deletion;
mod moves;
mod ownership;
pub(crate) mod propagation;
mod recreation;
mod status;
mod deletions;
mod scheduling;
