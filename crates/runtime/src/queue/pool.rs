//! Shares one controller's workers between tenants, and between urgent work and the rest.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Lane, TaskId};

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Change,
    /// A status that has waited for a burst.
    Report,
    /// Most likely there is nothing to do: a sweep, or a key that was found at the start.
    Background,
}

/// A task's place in its tenant's queue: by priority, then by what was written last, then by arrival.
type Ticket = (i32, u64, Reverse<u64>, TaskId);

/// The tasks of one urgency. Their tenants take turns.
#[derive(Default)]
struct Turns {
    order: VecDeque<Arc<str>>,
    tenants: HashMap<Arc<str>, BinaryHeap<Ticket>>,
    /// How many workers each tenant holds, if any.
    running: HashMap<Arc<str>, usize>,
}

#[derive(Default)]
pub(super) struct Pool {
    pub(super) workers: usize,
    /// By urgency.
    turns: [Turns; 3],
    pushed: u64,
}

impl Pool {
    pub(super) fn push(&mut self, task: TaskId, lane: &Lane, urgency: Urgency, recency: u64) {
        let turns = &mut self.turns[urgency as usize];
        let waiting = turns.tenants.entry(lane.tenant.clone()).or_default();
        if waiting.is_empty() {
            turns.order.push_back(lane.tenant.clone());
        }
        self.pushed += 1;
        waiting.push((lane.priority, recency, Reverse(self.pushed), task));
    }

    /// How many tasks of this urgency may run at once.
    ///
    /// Changes may use every worker. The rest use half, and one while changes wait: so they never
    /// keep a change waiting, and never wait for good. A pool of one worker has none to spare.
    fn room(&self, urgency: Urgency) -> usize {
        let changes_wait = self.has_waiting(Urgency::Change);
        let is_idle = self.turns.iter().all(|turns| turns.running.is_empty());
        match urgency {
            Urgency::Change if self.workers == 1 => is_idle.into(),
            Urgency::Change => self.workers,
            _ if self.workers == 1 => (is_idle && !changes_wait).into(),
            _ if changes_wait => 1,
            _ => self.workers / 2,
        }
    }

    /// The place in the order of the tenant whose task may start now.
    ///
    /// A tenant's objects may each take seconds. So while some tenants hold several workers, one
    /// that holds none gets another, and waits for nobody's tasks to end.
    fn next_tenant(&self, urgency: Urgency) -> Option<usize> {
        let (Turns { order, running, .. }, room) = (self.of(urgency), self.room(urgency));
        if running.values().sum::<usize>() < room {
            return (!order.is_empty()).then_some(0);
        }
        // Reports and background work keep to one worker while changes wait. But those changes may
        // be another tenant's, and wait for hours.
        let holders = match urgency {
            Urgency::Change => room,
            _ => self.workers / 2,
        };
        let is_new = |tenant| !running.contains_key(tenant);
        (running.len() < holders).then(|| order.iter().position(is_new))?
    }

    /// Starts the next task that `is_waiting`: one that was promoted leaves a ticket behind.
    pub(super) fn start(
        &mut self,
        urgency: Urgency,
        is_waiting: impl Fn(TaskId) -> bool,
    ) -> Option<TaskId> {
        while let Some(place) = self.next_tenant(urgency) {
            let turns = &mut self.turns[urgency as usize];
            let tenant = turns.order.remove(place)?;
            let waiting = turns.tenants.get_mut(&tenant)?;
            let (.., task) = waiting.pop()?;
            if waiting.is_empty() {
                turns.tenants.remove(&tenant);
            } else {
                turns.order.push_back(tenant.clone());
            }
            if is_waiting(task) {
                *turns.running.entry(tenant).or_default() += 1;
                return Some(task);
            }
        }
        None
    }

    pub(super) fn finish(&mut self, urgency: Urgency, tenant: &str) {
        let running = &mut self.turns[urgency as usize].running;
        match running.get_mut(tenant) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(running.remove(tenant)),
        }
    }

    pub(super) fn has_waiting(&self, urgency: Urgency) -> bool {
        !self.of(urgency).order.is_empty()
    }

    pub(super) fn changes_of(&self, tenant: &str) -> usize {
        let waiting = self.of(Urgency::Change).tenants.get(tenant);
        waiting.map_or(0, BinaryHeap::len)
    }

    fn of(&self, urgency: Urgency) -> &Turns {
        &self.turns[urgency as usize]
    }
}
