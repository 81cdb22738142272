//! Turns a binding into one Work for each cluster, and decides when a copy may be deleted.
//!
//! `controller` plans all the Works of one template, in four steps. Each uses only those before it.
//!
//! | Step | Its question |
//! |---|---|
//! | `observe` | What is there? What has become of each copy's template, and what still uses the copy? |
//! | `decide` | What is wanted? Which clusters, shares and revisions, and which copies are to go, for what reason? |
//! | `render` | What does each Work contain? |
//! | `gate` | May this copy go, or shrink, now? |
//!
//! **Where a deletion is decided:** `decide/removal.rs` has the reasons for one, and
//! `gate/approve.rs` is the only place that approves it. `brake`, a controller of its own, holds
//! back removals when there are too many in one cluster.

mod brake;
mod controller;
mod decide;
mod finalizer;
mod gate;
mod index;
mod notes;
mod observe;
mod output;
mod placement;
mod render;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_runtime::Controller;

pub use crate::settings::{Settings, SkippedKinds};

pub fn controllers(settings: Settings) -> Vec<Arc<dyn Controller>> {
    let brakes = brake::Brakes {
        count: settings.brake_count,
        percent: settings.brake_percent,
    };
    vec![Arc::new(controller::Works(settings)), Arc::new(brakes)]
}
