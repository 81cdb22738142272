//! The shape of a sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Each member takes one `/16` of `10.0.0.0/8` for its Services, and two processes.
pub const MAX_MEMBERS: usize = 100;

#[derive(Clone, Debug)]
pub struct Options {
    /// A new or empty directory, or one that a sandbox used before.
    pub dir: PathBuf,
    /// Added to the flags of the hub's API server.
    pub hub_flags: Vec<String>,
    /// Named `cluster1`, `cluster2` and so on, in this order.
    pub members: Vec<MemberOptions>,
}

impl Options {
    /// A hub and `members` default members.
    pub fn new(dir: impl Into<PathBuf>, members: u8) -> Self {
        Self {
            dir: dir.into(),
            hub_flags: Vec::new(),
            members: vec![MemberOptions::default(); members.into()],
        }
    }
}

#[derive(Clone, Debug)]
pub struct MemberOptions {
    /// Added to the flags of the member's API server.
    pub flags: Vec<String>,
    /// Named `node1`, `node2` and so on, in this order.
    pub nodes: Vec<NodeOptions>,
    pub workloads: Workloads,
}

/// What a cluster does with a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workloads {
    /// The real controllers make its pods, and the simulated nodes turn them Ready.
    Run,
    /// Nothing, as on the hub.
    Stored,
}

impl Default for MemberOptions {
    fn default() -> Self {
        Self {
            flags: Vec::new(),
            nodes: vec![NodeOptions::default(); 3],
            workloads: Workloads::Run,
        }
    }
}

#[derive(Clone, Debug)]
pub struct NodeOptions {
    /// Quantities by resource name.
    pub capacity: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

impl NodeOptions {
    /// Sets the capacity for one resource, as in `with("nvidia.com/gpu", "4")`.
    #[must_use]
    pub fn with(mut self, resource: &str, quantity: &str) -> Self {
        self.capacity.insert(resource.into(), quantity.into());
        self
    }
}

impl Default for NodeOptions {
    fn default() -> Self {
        Self {
            capacity: BTreeMap::new(),
            labels: BTreeMap::new(),
        }
        .with("cpu", "32")
        .with("memory", "128Gi")
        .with("ephemeral-storage", "1Ti")
        .with("pods", "500")
    }
}
