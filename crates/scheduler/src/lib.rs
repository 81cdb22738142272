//! Divides a binding over clusters, and moves it when they fail and recover.
//!
//! [`decide()`] is a pure function of [`Inputs`]. [`schedule`] gathers those from a view, and the
//! controllers write what it returns. A decision goes through these modules:
//!
//! | Module | Question |
//! |---|---|
//! | `filter` | Which clusters may it use, and which may it keep but not grow in? |
//! | `failover` | Which targets must it leave, and which clusters does it stay away from? |
//! | `place` | Which term of `clusterAffinities` takes it? |
//! | `spread` | Which clusters of that term? |
//! | `divide` | How many replicas in each, given its `room` and its `limits`? |
//! | `decide` | Is that safe to take, and what is the user told? |
//!
//! Three kinds of object have rules of their own: a `companion` without replicas follows its policy's
//! workloads, a `job` never runs twice, and a workload with data will `restart` where that is.

mod assignment;
mod companion;
mod context;
mod controller;
mod decide;
mod divide;
mod events;
mod failover;
mod figures;
mod filter;
mod index;
mod inputs;
mod job;
mod limits;
mod notes;
mod observe;
mod outcome;
mod place;
mod rebalancer;
mod rejection;
mod reservation;
mod restart;
mod room;
mod spec;
mod spread;
mod taints;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use controller::{Queue, Scheduler};
pub use decide::decide;
pub use figures::Figures;
pub use inputs::{CopyPhase, CopyReport, Inputs, TemplateFacts};
pub use observe::{schedule, schedule_supposing};
pub use outcome::Outcome;
pub use rebalancer::rebalancer;
pub use rejection::Rejection;
pub use reservation::Reservations;
pub use spec::is_ours;

/// The scheduler's two queues, and the controller of WorkloadRebalancers.
pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(Scheduler::new(Queue::Parallel)),
        Arc::new(Scheduler::new(Queue::Serial)),
        Arc::new(rebalancer()),
    ]
}
