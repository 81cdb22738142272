//! Where a tenant's status writes wait while its changes queue for the hub's controllers.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::TaskId;
use crate::engine::throttle::Throttle;

/// However long the deliveries take.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Siding {
    /// How many changes of each tenant wait for a worker. Those for a member are left out, so
    /// that a slow one delays no other's reports.
    backlogs: HashMap<Arc<str>, usize>,
    /// What waits there waits for the hub too.
    pub(super) throttle: Arc<Throttle>,
    /// Each task with the end of its wait, the earliest first.
    waiting: HashMap<Arc<str>, VecDeque<(Instant, TaskId)>>,
}

impl Siding {
    pub(super) fn backlog(&self, tenant: &str) -> usize {
        self.backlogs.get(tenant).copied().unwrap_or_default() + self.throttle.backlog(tenant)
    }

    pub(super) fn change_queued(&mut self, tenant: &Arc<str>) {
        *self.backlogs.entry(tenant.clone()).or_default() += 1;
    }

    pub(super) fn change_started(&mut self, tenant: &str) {
        match self.backlogs.get_mut(tenant) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.backlogs.remove(tenant)),
        }
    }

    /// Returns when the wait ends at the latest.
    pub(super) fn hold(&mut self, tenant: &Arc<str>, task: TaskId) -> Instant {
        let end = Instant::now() + LONGEST_WAIT;
        let waiting = self.waiting.entry(tenant.clone()).or_default();
        waiting.push_back((end, task));
        end
    }

    /// Takes out the tasks that need wait no more, each with what `hold` returned for it.
    pub(super) fn release(&mut self) -> Vec<(Instant, TaskId)> {
        let (now, mut released) = (Instant::now(), Vec::new());
        self.waiting.retain(|tenant, waiting| {
            let is_busy = self.backlogs.contains_key(tenant) || self.throttle.backlog(tenant) > 0;
            let count = match is_busy {
                true => waiting.partition_point(|(end, _)| *end <= now),
                false => waiting.len(),
            };
            released.extend(waiting.drain(..count));
            !waiting.is_empty()
        });
        released
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        let firsts = self.waiting.values().filter_map(VecDeque::front);
        firsts.map(|(end, _)| *end).min()
    }
}
