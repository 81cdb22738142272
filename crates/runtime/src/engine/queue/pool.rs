//! Shares one controller's workers between tenants, and between urgent work and the rest.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;

use crate::{Lane, TaskId};

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(in crate::engine) enum Urgency {
    Change,
    /// A status that has given way to changes.
    Report,
    /// Most likely there is nothing to do: a sweep, or a key that was found at the start.
    Background,
}

/// By priority, then by what was written last, then by arrival.
type Ticket = (i32, u64, Reverse<u64>, TaskId);

/// Tenants take turns.
#[derive(Default)]
struct Turns {
    order: VecDeque<Arc<str>>,
    tenants: HashMap<Arc<str>, BinaryHeap<Ticket>>,
    running: usize,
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

    /// Whether a task of this urgency waits, and may start.
    ///
    /// Changes may use every worker. The rest use half, and one while changes wait: so they never
    /// keep a change waiting, and never wait for good. A pool of one worker has none to spare.
    fn is_ready(&self, urgency: Urgency) -> bool {
        let (own, changes) = (self.of(urgency), self.of(Urgency::Change));
        let running: usize = self.turns.iter().map(|turns| turns.running).sum();
        let has_room = match urgency {
            Urgency::Change if self.workers == 1 => running == 0,
            Urgency::Change => own.running < self.workers,
            _ if self.workers == 1 => running == 0 && changes.order.is_empty(),
            _ if changes.order.is_empty() => own.running < self.workers / 2,
            _ => own.running == 0,
        };
        has_room && !own.order.is_empty()
    }

    /// Starts the next task that `is_waiting`: one that was promoted leaves a ticket behind.
    pub(super) fn start(
        &mut self,
        urgency: Urgency,
        is_waiting: impl Fn(TaskId) -> bool,
    ) -> Option<TaskId> {
        while self.is_ready(urgency) {
            let turns = &mut self.turns[urgency as usize];
            let tenant = turns.order.pop_front()?;
            let waiting = turns.tenants.get_mut(&tenant)?;
            let (.., task) = waiting.pop()?;
            if waiting.is_empty() {
                turns.tenants.remove(&tenant);
            } else {
                turns.order.push_back(tenant);
            }
            if is_waiting(task) {
                turns.running += 1;
                return Some(task);
            }
        }
        None
    }

    pub(super) fn finish(&mut self, urgency: Urgency) {
        self.turns[urgency as usize].running -= 1;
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
