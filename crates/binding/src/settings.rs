//! What the controller's flags set.

use std::sync::Arc;

use flotilla_api::SkippedNamespaces;
use flotilla_runtime::Kind;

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

/// Says whether the detector passes over a kind.
pub type SkippedKinds = Arc<dyn Fn(&Kind) -> bool + Send + Sync>;

impl Default for Settings {
    fn default() -> Self {
        Self {
            skipped_namespaces: SkippedNamespaces::default(),
            skipped_kinds: Arc::new(|_| false),
            brake_count: 25,
            brake_percent: 50,
        }
    }
}
