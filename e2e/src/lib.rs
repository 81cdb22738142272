//! Drives the built `flotilla` binary and the real kubectl against a sandbox.
//!
//! Changes that a user would make go through kubectl. Reads go through a client in this process,
//! since polling with kubectl would take the CPU that the servers need.

mod alerts;
mod app;
pub mod bench;
mod binary;
mod controller;
mod discovery;
mod editing;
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
mod proxy;
mod relay;
mod scratch;
mod shared;
mod shares;
pub mod soak;
mod wait;
mod webhook;

use std::sync::LazyLock;

pub use app::{App, Split, says};
pub use binary::{binary, flotilla};
pub use controller::{Controller, get_from};
pub use fleet::{Fleet, FleetOptions};
pub use flotilla_sandbox::{MemberOptions, NodeOptions, OUTCOME_ANNOTATION, Stop, UNPULLABLE};
pub use gateway::Gateway;
pub use helm::{Helm, repository};
pub use kubectl::Kubectl;
pub use kubelet::Kubelet;
pub use local_pods::LocalPods;
pub use metrics::{Metrics, Writes};
pub use output::Output;
pub use proxy::Proxy;
pub use relay::Relay;
pub use scratch::Scratch;
pub use shared::{Exclusive, Shared};
pub use wait::{condition, consistently, eventually, eventually_within};
pub use webhook::Webhook;

/// Runs `future` on the runtime that also carries the simulated nodes.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().expect("a tokio runtime"));
    RUNTIME.block_on(future)
}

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
