//! A hub and members on this machine, as real Kubernetes control planes over simulated nodes.

mod cluster;
mod directory;
mod error;
mod etcd;
mod files;
mod flags;
mod nodes;
mod options;
mod pki;
mod port;
mod process;
mod programs;
mod sandbox;

pub use cluster::Cluster;
pub use directory::{Down, default_dir, down};
pub use error::Error;
pub use etcd::Snapshot;
pub use nodes::{OUTCOME_ANNOTATION, UNPULLABLE};
pub use options::{MAX_MEMBERS, Options, Workloads};
pub use port::Port;
pub use process::Process;
pub use programs::{ChartTools, Programs, Sources};
pub use sandbox::Sandbox;
