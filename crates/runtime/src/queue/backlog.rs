//! Counts each tenant's unfinished keys, which tells a burst from a fault, and remembers the keys
//! whose status waits for a burst to pass.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Load, TaskId};

/// This many keys are a burst: twice a pool's workers, and so more than it gets through at once.
pub(super) const BURST: usize = 16;

/// Of one tenant.
#[derive(Default)]
pub(super) struct Backlog {
    /// Changes that wait for a worker, and need only the hub. Those for a member are left out, so
    /// that a slow member delays no other's reports.
    pub(super) deliveries: usize,
    /// By controller: the keys that are queued, run, or have a report that waits for deliveries.
    pub(super) unfinished: BTreeMap<&'static str, usize>,
    /// Each with the load that it waits behind.
    pub(super) waiting: BTreeSet<(Load, TaskId)>,
}

impl Backlog {
    /// Whether other controllers are far behind. Its own keys are left out, or those that wait for
    /// a burst would make one.
    pub(super) fn is_a_burst_to(&self, controller: &str) -> bool {
        let own = self.unfinished.get(controller).copied();
        self.total() - own.unwrap_or_default() >= BURST
    }

    pub(super) fn total(&self) -> usize {
        self.unfinished.values().sum()
    }

    /// Takes out the keys whose load has passed.
    pub(super) fn release(&mut self) -> BTreeSet<(Load, TaskId)> {
        match (self.deliveries, self.total()) {
            (0, ..BURST) => std::mem::take(&mut self.waiting),
            (0, _) => self.waiting.split_off(&(Load::Crowded, TaskId(0))),
            _ => BTreeSet::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.deliveries == 0 && self.total() == 0 && self.waiting.is_empty()
    }
}
