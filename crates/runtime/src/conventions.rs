//! What the runtime has to be told about the API that its controllers serve.

use std::sync::Arc;

use crate::{Controller, Feed, Indexer, Kind, Object, Sites, Unknown, View, Write};

pub struct Conventions {
    /// The indexes that several controllers read.
    pub indexes: fn() -> Vec<Indexer>,
    /// A fingerprint of the part of an object's status that wakes readers of [`View::spec`] too.
    pub status_in_spec: fn(&Object) -> u64,
    /// Whether the caches keep [`View::deletions`] for a kind.
    pub counts_deletions: fn(&Kind) -> bool,
    /// Whether controllers that [need the installation](Controller::needs_installation) may plan.
    pub is_installed: fn(View<'_>) -> Result<bool, Unknown>,
    /// The feeds of users' own code. While one has any object, any plan may run long.
    pub user_code: fn() -> Vec<Feed>,
    /// The part of a feed that the agent of a cluster may read, and is all that it needs.
    pub narrow_for_agent: fn(&Feed, &str) -> Feed,
    /// The controller that gives each member its connection.
    pub connector: fn(Sites) -> Arc<dyn Controller>,
    /// The log's line for a write that has a reason.
    pub log_line: fn(&Write) -> String,
}

#[cfg(test)]
pub(crate) static PLAIN: Conventions = Conventions {
    indexes: Vec::new,
    status_in_spec: |_| 0,
    counts_deletions: |_| true,
    is_installed: |_| Ok(true),
    user_code: Vec::new,
    narrow_for_agent: |feed, _| feed.clone(),
    connector: |_| unreachable!("no test's controller reaches members"),
    log_line: |write| write.why.clone(),
};
