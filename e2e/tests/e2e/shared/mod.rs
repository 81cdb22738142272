//! Tests that take `Fleet::shared()` and keep to their own namespaces.

pub(crate) mod clients;
mod clusters;
pub(crate) mod data;
pub(crate) mod deletion;
mod deletions;
mod drift;
mod explain;
pub(crate) mod intact;
pub(crate) mod kubeconfigs;
mod moves;
mod overview;
mod ownership;
mod per_cluster;
mod plan;
mod policies;
pub(crate) mod propagation;
mod quotas;
mod recreation;
pub(crate) mod rollouts;
mod scheduling;
mod status;
pub(crate) mod takeover;
mod tenants;
