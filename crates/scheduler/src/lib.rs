//! Divides a binding over clusters, and moves it when they fail and recover.
//!
//! [`decide`] is a pure function of [`Inputs`]. [`schedule`] gathers those from a view, and the
//! controllers write what it returns.

mod application;
mod case;
mod companion;
mod controller;
mod decide;
mod dependencies;
mod divide;
mod eviction;
mod failback;
mod figures;
mod filter;
mod index;
mod inputs;
mod job;
mod limits;
mod observe;
mod place;
mod rebalancer;
mod rejection;
mod reservation;
mod resumption;
mod room;
mod spread;
mod tasks;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use controller::{Queue, Scheduler};
pub use decide::{Outcome, decide};
pub use figures::Figures;
pub use inputs::{CopyReport, CopyState, Inputs, TemplateFacts};
pub use observe::{is_ours, schedule, schedule_supposing};
pub use rebalancer::Rebalancer;
pub use rejection::Rejection;
pub use reservation::Reservations;

/// The scheduler's two queues, and the controller of WorkloadRebalancers.
pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(Scheduler::new(Queue::Parallel)),
        Arc::new(Scheduler::new(Queue::Serial)),
        Arc::new(Rebalancer),
    ]
}
