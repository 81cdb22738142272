//! Counts each tenant's queued changes and reports, which tells a burst from a fault.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{CROWD, Job};

/// By tenant, then by controller.
#[derive(Default)]
pub(super) struct Bursts(HashMap<Arc<str>, BTreeMap<&'static str, usize>>);

impl Bursts {
    pub(super) fn queued(&mut self, job: &Job) {
        let counts = self.0.entry(job.lane.tenant.clone()).or_default();
        *counts.entry(job.controller).or_default() += 1;
    }

    pub(super) fn started(&mut self, job: &Job) {
        let Some(counts) = self.0.get_mut(&job.lane.tenant) else {
            return;
        };
        counts.entry(job.controller).and_modify(|count| *count -= 1);
        if counts.values().all(|count| *count == 0) {
            self.0.remove(&job.lane.tenant);
        }
    }

    /// Its own controller's keys are left out, or those that wait for a burst would make one.
    pub(super) fn surround(&self, job: &Job) -> bool {
        let counts = self.0.get(&job.lane.tenant).into_iter().flatten();
        let others = counts.filter(|(controller, _)| **controller != job.controller);
        others.map(|(_, count)| count).sum::<usize>() >= CROWD
    }

    pub(super) fn are_under_way(&self) -> bool {
        (self.0.values()).any(|counts| counts.values().sum::<usize>() >= CROWD)
    }
}
