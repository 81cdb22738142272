//! The controllers of a Cluster: its health, capacity, taints and namespace, and what its member
//! has that it should not.

mod delivery;
mod heartbeat;
mod keeper;
mod lifecycle;
mod monitor;
mod refusals;
mod relocation;
mod strays;
mod taint_policy;
mod taints;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use delivery::Delivery;
pub use heartbeat::renew_lease;
pub use monitor::{Monitor, Settings};
pub use refusals::Refusals;
pub use strays::{StraySearch, Strays};
pub use taints::is_automatic_taint;

/// The planners. What takes probes and watches of members is the [`Monitor`]'s.
pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(lifecycle::Lifecycle),
        Arc::new(heartbeat::Heartbeats),
        Arc::new(keeper::Keeper),
        Arc::new(relocation::Relocation),
        Arc::new(taint_policy::TaintPolicyStatus),
    ]
}
