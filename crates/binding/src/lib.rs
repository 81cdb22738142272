//! Turns a binding into Works, and holds the delete gate.
//!
//! [`works`] plans all the Works of one template. A copy is let go only by [`gate::gate`], for a
//! reason that [`fate`] or [`placement`] has found. [`rollout`] says which revision each Work is due.

mod brake;
mod carry;
mod fate;
mod flaps;
mod gate;
mod grants;
mod index;
mod left_data;
mod moves;
mod notes;
mod order;
mod placement;
mod render;
mod retention;
mod rollout;
mod scene;
mod shrink;
mod successor;
#[cfg(test)]
mod tests;
mod wanted;
mod works;

use std::sync::Arc;

use flotilla_api::SkippedNamespaces;
use flotilla_runtime::Controller;

use crate::wanted::Skipped;
pub use crate::wanted::SkippedKinds;

#[derive(Clone)]
pub struct Settings {
    /// Namespaces that are not sent to members.
    pub skipped_namespaces: SkippedNamespaces,
    /// Kinds that are not sent to members, and so are not waited for.
    pub skipped_kinds: SkippedKinds,
    /// The brake holds a cluster's removals when there are more than this many...
    pub brake_count: usize,
    /// ...and they are more than this percentage of its copies.
    pub brake_percent: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            skipped_namespaces: SkippedNamespaces::default(),
            skipped_kinds: Skipped::default().kinds,
            brake_count: 25,
            brake_percent: 50,
        }
    }
}

pub fn controllers(settings: Settings) -> Vec<Arc<dyn Controller>> {
    let brakes = brake::Brakes {
        count: settings.brake_count,
        percent: settings.brake_percent,
    };
    vec![
        Arc::new(works::Works {
            skipped: Skipped {
                namespaces: settings.skipped_namespaces,
                kinds: settings.skipped_kinds,
            },
        }),
        Arc::new(brakes),
    ]
}
