//! Runs Flotilla's two long-lived processes, the controller and the agent, with `/healthz`,
//! `/readyz` and `/metrics`.

pub mod agent;
mod census;
pub mod controller;
mod endpoints;
mod leadership;
mod listen;
mod propagation_time;
mod roles;

pub use census::take_census;
pub use listen::{ListenError, listen};
pub use roles::{Role, Settings};
