//! Carries status from Works to bindings and templates.

mod binding;
mod controller;
mod copies;
mod pacing;
mod refusal;
mod scheduled;
mod survey;
mod template;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use survey::{CopyReport, Progress, survey};

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![Arc::new(controller::Status)]
}
