//! Member health, capacity and taints, and joining and leaving a fleet.

mod delivery;
mod heartbeat;
mod join;
mod keeper;
mod leave;
mod lifecycle;
mod monitor;
mod refusals;
mod relocation;
mod strays;
mod taint_policy;
mod taints;
pub mod upkeep;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use delivery::Delivery;
pub use heartbeat::renew_lease;
pub use join::pull::{AgentOptions, PullError, agent_manifests, join_pull, remove_agent};
pub use join::{JoinError, JoinOptions, Joined, Location, Outcome, Route, identify, join};
pub use leave::Account;
pub use monitor::{Monitor, Settings};
pub use refusals::Refusals;
pub use strays::{StraySearch, Strays};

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
