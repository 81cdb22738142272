//! The controllers of a Cluster: its readiness, capacity, taints and namespace, and what keeps
//! changes from reaching it.
//!
//! Most are pure planners. The [`Monitor`] is the part that probes and watches the members.

mod agent_lease;
mod delivering;
mod heartbeat;
mod hub_restore;
mod lifecycle;
mod monitor;
mod record_backup;
mod strays;
mod taint_policy;
mod taints;
mod write_probe;

use std::sync::Arc;

use flotilla_runtime::{Controller, PerObject};

pub use agent_lease::renew_lease;
pub use delivering::Process;
pub use monitor::{Monitor, Settings};
pub use strays::{StraySearch, Strays};
pub use taints::is_automatic_taint;
pub use write_probe::WriteProbe;

/// Those of the role `cluster`, but for the [`Monitor`]. Their names are labels of metrics.
pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(PerObject::new("cluster", lifecycle::plan)),
        Arc::new(PerObject::new("heartbeat", heartbeat::plan)),
        Arc::new(PerObject::new("keeper", record_backup::plan)),
        Arc::new(hub_restore::HubRestore),
        Arc::new(PerObject::new("taint-policy", taint_policy::plan)),
    ]
}
