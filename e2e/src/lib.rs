//! Drives the built `flotilla` binary and the real kubectl against a sandbox.
//!
//! A run of kubectl costs as much CPU as fifty requests, which the servers need. So reads and the
//! simplest writes go through a client in this process, and send what kubectl would.

mod alerts;
mod app;
pub mod bench;
mod binary;
mod controller;
mod discovery;
mod editing;
mod etcd;
mod expect;
mod explain;
mod fleet;
mod gateway;
mod helm;
mod kubectl;
mod kubelet;
mod local_pods;
mod metrics;
mod output;
mod pool;
mod proxy;
mod relay;
mod runtime;
mod scratch;
mod shares;
pub mod soak;
mod tls;
mod wait;
mod webhook;

pub use app::{App, Split, says};
pub use binary::{binary, flotilla};
pub use controller::{Controller, get_from};
pub use etcd::{Checkpoint, Etcd};
pub use fleet::{Fleet, FleetOptions, GO_SETTINGS};
pub use flotilla_sandbox::{OUTCOME_ANNOTATION, UNPULLABLE};
pub use gateway::Gateway;
pub use helm::{Helm, repository};
pub use kubectl::Kubectl;
pub use kubelet::Kubelet;
pub use local_pods::LocalPods;
pub use metrics::{Metrics, Writes};
pub use output::Output;
pub use pool::Loan;
pub use proxy::Proxy;
pub use relay::Relay;
pub use runtime::block_on;
pub use scratch::Scratch;
pub use wait::{condition, eventually};
pub use webhook::Webhook;

/// `Ok(())` if the condition holds, else an error that quotes it. For the body of a wait.
#[macro_export]
macro_rules! holds {
    ($condition:expr) => {
        if $condition {
            anyhow::Ok(())
        } else {
            Err(anyhow::anyhow!("not true: {}", stringify!($condition)))
        }
    };
}
