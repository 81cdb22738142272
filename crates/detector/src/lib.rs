//! Turns templates and policies into claims and bindings, and tells each policy how it fares.

mod claim;
mod index;
mod settings;
mod status;
mod template;
#[cfg(test)]
mod testing;
mod watches;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use claim::{Defeat, Standing, standings};
pub use flotilla_api::SkippedNamespaces;
pub use settings::{Exclusion, InvalidApi, Settings, SkippedApis};

/// The controllers of the detector role.
pub fn controllers(settings: Settings) -> Vec<Arc<dyn Controller>> {
    vec![
        Arc::new(template::Templates(settings.clone())),
        Arc::new(watches::Watches(settings.clone())),
        Arc::new(status::PropagationStatus(settings)),
        Arc::new(status::OverrideStatus),
        Arc::new(status::CustomizationStatus),
    ]
}
