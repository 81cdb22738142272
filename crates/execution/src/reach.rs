//! Which process writes to a cluster: the hub's controller, or the cluster's agent.

use flotilla_api::{Cluster, SyncMode};
use flotilla_runtime::View;

/// The hub's controller writes to Push clusters, and an agent to its Pull cluster.
pub(crate) fn is_reached(cluster: &Cluster, view: View<'_>) -> bool {
    (cluster.spec.sync_mode == SyncMode::Pull) == view.agent().is_some()
}

/// Whether another process answers for a cluster's Works. While a Pull cluster is not Ready, the
/// hub does, as for any cluster that it cannot reach: it says so, and lets a deleted one go.
pub(crate) fn is_left_to_another_process(cluster: &Cluster, view: View<'_>) -> bool {
    !is_reached(cluster, view) && (cluster.is_ready() || view.agent().is_some())
}
