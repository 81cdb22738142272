//! Finds etcd and the Kubernetes programs, and installs them into a cache if they are missing.

mod cache;
mod chart_tools;
mod conda;
mod kubernetes;
mod releases;
mod sources;

pub use chart_tools::ChartTools;
pub use kubernetes::Programs;
pub use sources::Sources;
