//! Carries status from Works to bindings and templates.

mod binding;
mod controller;
mod copies;
mod pacing;
mod refusal;
mod scheduled;
mod template;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub fn controllers() -> Vec<Arc<dyn Controller>> {
    vec![Arc::new(controller::Status)]
}
