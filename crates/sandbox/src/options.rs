//! The shape of a sandbox.

use std::path::PathBuf;

/// Each member takes one `/16` of `10.0.0.0/8` for its Services, and two processes.
pub const MAX_MEMBERS: usize = 100;

#[derive(Clone, Debug)]
pub struct Options {
    /// A new or empty directory, or one that a sandbox used before.
    pub dir: PathBuf,
    /// Added to the flags of the hub's API server.
    pub hub_flags: Vec<String>,
    /// Added to the flags of every API server.
    pub api_server_flags: Vec<String>,
    /// Added to the environment of every server, for settings of Go's runtime.
    pub server_env: &'static [(&'static str, &'static str)],
    /// Named `cluster1`, `cluster2` and so on, in this order.
    pub members: Vec<Workloads>,
}

impl Options {
    /// A hub, and this many members that run their workloads.
    pub fn new(dir: impl Into<PathBuf>, members: u8) -> Self {
        Self {
            dir: dir.into(),
            hub_flags: Vec::new(),
            api_server_flags: Vec::new(),
            server_env: &[],
            members: vec![Workloads::Run; members.into()],
        }
    }
}

/// What a cluster does with a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workloads {
    /// The real controllers make its pods, and the simulated nodes turn them Ready.
    Run,
    /// Nothing, as on the hub.
    Stored,
}
