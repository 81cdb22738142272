//! What an unjoin is told.

use std::time::Duration;

use crate::hub::Kubeconfig;

#[derive(Clone, Debug)]
pub struct Options {
    pub cluster: String,
    /// An administrator's, for the member. Without one, the hub's own credentials are used.
    pub kubeconfig: Option<Kubeconfig>,
    /// Move nothing, and leave every copy running.
    pub keep: bool,
    /// Go on if the cluster is dead or a copy cannot be moved.
    pub force: bool,
    /// For the workloads to move, and again for the Cluster to go.
    pub timeout: Duration,
}
