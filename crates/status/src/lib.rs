//! Carries status from Works to bindings and templates.

mod aggregate;
mod binding;
mod controller;
mod copies;
mod copy;
mod problems;
mod refusal;
mod scheduled;
mod survey;
mod template;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use copy::{Copy, Progress, Wanted};
pub use problems::{NOT_READY, problems_of, starting};
pub use survey::{Survey, survey};

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![Arc::new(controller::Status)]
}
