//! Turns templates and policies into claims and bindings, and tells each policy how it fares.
//!
//! `watches` brings in the kinds that policies select. `template` keeps each template's claim and
//! binding. `status` writes the status of policies and scripts.

mod claim_result;
mod index;
mod policy;
mod settings;
mod skipped_apis;
mod status;
mod template;
#[cfg(test)]
mod testing;
mod typos;
mod watches;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use claim_result::{ClaimResult, LossReason, claim_results};
pub use flotilla_api::SkippedNamespaces;
pub use settings::{Exclusion, Settings};
pub use skipped_apis::{InvalidApi, SkippedApis};

/// The controllers of the detector role.
pub fn controllers(settings: Settings) -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(template::Templates(settings.clone())),
        Arc::new(watches::controller(settings.clone())),
        Arc::new(status::PropagationStatus(settings)),
        Arc::new(status::override_status()),
        Arc::new(status::customization_status()),
    ]
}
