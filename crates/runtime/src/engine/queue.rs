//! Decides which key is worked on next: never one twice at once, fairly, and with bounded retries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::{Cause, Failure, Lane, Rest, Store, TaskId};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A timer is cut to this. The sweep plans the key again before then, which sets it anew.
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

/// How long to wait after the given number of failures in a row.
pub(crate) fn backoff(failures: u32, last: &Failure) -> Duration {
    let doubled = FIRST_RETRY
        .saturating_mul(1 << failures.saturating_sub(1).min(16))
        .min(LONGEST_RETRY);
    let jittered = doubled.mul_f64(1.0 - fastrand::f64() / 2.0);
    match last.cause {
        Cause::Busy(asked) => jittered.max(asked.min(LONGEST_RETRY)),
        _ => jittered,
    }
}

/// A task, and how its controller wants it queued.
#[derive(Clone)]
pub(super) struct Job {
    task: TaskId,
    controller: &'static str,
    key: Arc<ObjectId>,
    lane: Lane,
    workers: usize,
    pace: Duration,
    /// Something that it read has changed since its last plan.
    pub(super) stale: bool,
}

impl Job {
    pub(super) fn of(store: &Store, task: TaskId) -> Option<Self> {
        let (controller, key, lane) = store.describe(task)?;
        Some(Self {
            task,
            controller: controller.name(),
            key,
            lane,
            workers: controller.workers(),
            pace: controller.pace(),
            stale: store.is_stale(task),
        })
    }

    fn pool(&self) -> PoolId {
        (self.controller, self.lane.pool.clone())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    Change,
    /// Runs only when its pool has nothing else to do.
    Sweep,
}

/// By priority, then by arrival.
type Ticket = (i32, Reverse<u64>, TaskId);
type PoolId = (&'static str, Arc<str>);

#[derive(Default)]
struct Pool {
    workers: usize,
    busy: usize,
    turns: VecDeque<Arc<str>>,
    tenants: HashMap<Arc<str>, BinaryHeap<Ticket>>,
    sweep: VecDeque<TaskId>,
}

impl Pool {
    fn next(&mut self) -> Option<TaskId> {
        let Some(tenant) = self.turns.pop_front() else {
            return self.sweep.pop_front();
        };
        let waiting = self.tenants.get_mut(&tenant)?;
        let (_, _, task) = waiting.pop()?;
        if waiting.is_empty() {
            self.tenants.remove(&tenant);
        } else {
            self.turns.push_back(tenant);
        }
        Some(task)
    }
}

/// What is known of a task that is not simply idle.
struct Entry {
    job: Job,
    state: State,
    timer: Option<Instant>,
    /// Its pace, or the server's Retry-After, keeps it from running sooner.
    not_before: Option<Instant>,
    failures: u32,
    last_failure: Option<Cause>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Resting,
    Queued(Urgency),
    Running,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: HashMap<TaskId, Entry>,
    pools: HashMap<PoolId, Pool>,
    /// Pools that may have both a waiting task and a free worker.
    runnable: BTreeSet<PoolId>,
    timers: BTreeSet<(Instant, TaskId)>,
    awaiting_a_server: HashSet<TaskId>,
    depths: BTreeMap<&'static str, i64>,
    pushed: u64,
}

impl Queue {
    pub(super) fn push(&mut self, job: Job, urgency: Urgency) {
        let task = job.task;
        let fresh = Entry {
            job,
            state: State::Resting,
            timer: None,
            not_before: None,
            failures: 0,
            last_failure: None,
        };
        self.entries.entry(task).or_insert(fresh);
        self.enqueue(task, urgency);
    }

    fn enqueue(&mut self, task: TaskId, urgency: Urgency) {
        let Some(entry) = self.entries.get_mut(&task) else {
            return;
        };
        match (entry.state, urgency) {
            (State::Resting, _) => {}
            (State::Queued(Urgency::Sweep), Urgency::Change) => {
                *self.depths.entry(entry.job.controller).or_default() -= 1
            }
            _ => return,
        }
        if let Some(later) = entry.not_before.filter(|time| *time > Instant::now()) {
            return self.set_timer(task, Some(later));
        }
        entry.state = State::Queued(urgency);
        *self.depths.entry(entry.job.controller).or_default() += 1;
        let Job { lane, workers, .. } = &entry.job;
        let pool = self.pools.entry(entry.job.pool()).or_default();
        pool.workers = *workers;
        self.runnable.insert(entry.job.pool());
        if urgency == Urgency::Sweep {
            return pool.sweep.push_back(task);
        }
        self.pushed += 1;
        let waiting = pool.tenants.entry(lane.tenant.clone()).or_default();
        if waiting.is_empty() {
            pool.turns.push_back(lane.tenant.clone());
        }
        waiting.push((lane.priority, Reverse(self.pushed), task));
    }

    /// A task to start now, if a pool has one and a worker for it.
    pub(super) fn pop(&mut self) -> Option<TaskId> {
        while let Some(&(_, task)) = self
            .timers
            .first()
            .filter(|(due, _)| *due <= Instant::now())
        {
            self.set_timer(task, None);
            self.enqueue(task, Urgency::Change);
        }
        loop {
            let pool = self.pools.get_mut(self.runnable.first()?)?;
            let Some(task) = (pool.busy < pool.workers).then(|| pool.next()).flatten() else {
                self.runnable.pop_first();
                continue;
            };
            // A task that was promoted from the sweep is still listed there.
            if let Some(entry) = self
                .entries
                .get_mut(&task)
                .filter(|entry| matches!(entry.state, State::Queued(_)))
            {
                pool.busy += 1;
                entry.state = State::Running;
                *self.depths.entry(entry.job.controller).or_default() -= 1;
                self.awaiting_a_server.remove(&task);
                self.set_timer(task, None);
                return Some(task);
            }
        }
    }

    /// Ends a round. `job` is `None` if the round let go of its task.
    pub(super) fn finish(&mut self, task: TaskId, job: Option<Job>, rest: Rest) {
        let Some(mut entry) = self.entries.remove(&task) else {
            return;
        };
        self.pools
            .entry(entry.job.pool())
            .and_modify(|pool| pool.busy -= 1);
        self.runnable.insert(entry.job.pool());
        let Some(job) = job else { return };
        let now = Instant::now();
        let again = job.stale;
        let mut wait = job.pace;
        let mut timer = rest.recheck.map(|time| now + until(time));
        if let Some(failure) = &rest.failure {
            entry.failures = entry.failures.saturating_add(1);
            log(&job, failure, entry.last_failure);
            let retry = now + backoff(entry.failures, failure);
            timer = Some(timer.map_or(retry, |recheck| recheck.min(retry)));
            match failure.cause {
                Cause::Busy(asked) => wait = wait.max(asked.min(LONGEST_RETRY)),
                Cause::Conflict | Cause::Immutable | Cause::Invalid => {}
                _ => drop(self.awaiting_a_server.insert(task)),
            }
        } else {
            entry.failures = 0;
        }
        if !again && timer.is_none() && wait.is_zero() {
            return;
        }
        let (last_failure, not_before) =
            (rest.failure.map(|failure| failure.cause), Some(now + wait));
        self.entries.insert(
            task,
            Entry {
                job,
                state: State::Resting,
                not_before,
                last_failure,
                ..entry
            },
        );
        self.set_timer(task, timer);
        if again {
            self.enqueue(task, Urgency::Change);
        }
    }

    /// Cuts short the backoff of the tasks that a server's return, or a new credential, may help.
    pub(super) fn retry_now(&mut self) {
        for task in std::mem::take(&mut self.awaiting_a_server) {
            self.entries
                .entry(task)
                .and_modify(|entry| entry.failures = 0);
            self.enqueue(task, Urgency::Change);
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn depths(&self) -> &BTreeMap<&'static str, i64> {
        &self.depths
    }

    fn set_timer(&mut self, task: TaskId, due: Option<Instant>) {
        let Some(entry) = self.entries.get_mut(&task) else {
            return;
        };
        if let Some(before) = std::mem::replace(&mut entry.timer, due) {
            self.timers.remove(&(before, task));
        }
        self.timers.extend(due.map(|due| (due, task)));
    }
}

/// Never zero, so that a planner that asks for the present cannot spin.
fn until(time: Timestamp) -> Duration {
    let left = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    left.clamp(Duration::from_millis(10), LONGEST_TIMER)
}

fn log(job: &Job, failure: &Failure, before: Option<Cause>) {
    // A refused credential is told once, on its Cluster, and a missing namespace is on its way.
    let is_expected = failure.is_routine()
        || matches!(
            failure.cause,
            Cause::Unauthorized | Cause::NamespaceMissing | Cause::KindMissing
        );
    if is_expected || before == Some(failure.cause) {
        tracing::debug!(controller = job.controller, "{}: {failure}", job.key);
    } else {
        tracing::warn!(controller = job.controller, "{}: {failure}", job.key);
    }
}

#[cfg(test)]
mod tests;
