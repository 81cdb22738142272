//! Decides which key is worked on next: never one twice at once, fairly, and with bounded retries.
//!
//! It has no clock of its own, and given the same seed and the same calls it gives the same turns.

mod backlog;
mod job;
mod pool;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::time::after;
use flotilla_client::{FIRST_RETRY, LONGEST_RETRY, backoff};
use jiff::Timestamp;

use self::backlog::{BURST, Backlog};
use self::job::{Job, PoolId};
use self::pool::{Pool, Urgency};
use crate::{Cause, Failure, Load, Rest, Store, TaskId};

/// A task that is to run now.
#[derive(Clone, Debug)]
pub struct Turn {
    pub task: TaskId,
    pub tenant: Arc<str>,
    pub load: Load,
}

/// What is known of a task that is not simply idle.
struct Entry {
    job: Job,
    state: State,
    /// It is among its tenant's unfinished keys. A retry is not, or one sick member would make a
    /// lasting burst.
    is_counted: bool,
    /// When it is queued again, and how urgently.
    timer: Option<(Timestamp, Urgency)>,
    /// Its pace, its cost or the server's Retry-After keeps it from running sooner.
    not_before: Timestamp,
    failures: u32,
    last_failure: Option<Cause>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// With the load that its status waits behind, if any.
    Resting(Option<Load>),
    Queued(Urgency),
    Running(Urgency),
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<TaskId, Entry>,
    pools: HashMap<PoolId, Pool>,
    /// Pools that may have both a waiting change or report and a worker for it.
    runnable: BTreeSet<PoolId>,
    /// The same for background work.
    runnable_in_background: BTreeSet<PoolId>,
    last_in_background: Option<PoolId>,
    /// By tenant.
    backlogs: HashMap<Arc<str>, Backlog>,
    timers: BTreeSet<(Timestamp, TaskId)>,
    awaiting_a_server: BTreeSet<TaskId>,
    /// How many keys of each controller wait for a worker.
    depths: BTreeMap<&'static str, i64>,
    jitter: fastrand::Rng,
}

impl Queue {
    pub fn with_seed(seed: u64) -> Self {
        Self {
            jitter: fastrand::Rng::with_seed(seed),
            ..Self::default()
        }
    }

    /// Queues the tasks that the store has woken.
    pub fn take_woken(&mut self, store: &Store, now: Timestamp) {
        for task in store.caches.take_woken() {
            // A round sees its own writes, so the wake-ups that they cause are spent.
            if let Some(job) = Job::of(store, task).filter(|job| job.stale) {
                let urgency = job.urgency();
                self.push(job, urgency, now);
            }
        }
    }

    /// Queues tasks as background work.
    pub fn sweep(&mut self, store: &Store, tasks: Vec<TaskId>, now: Timestamp) {
        for job in tasks.into_iter().filter_map(|task| Job::of(store, task)) {
            self.push(job, Urgency::Background, now);
        }
    }

    fn push(&mut self, job: Job, urgency: Urgency, now: Timestamp) {
        let task = job.task;
        self.entries.entry(task).or_insert(Entry {
            job,
            state: State::Resting(None),
            is_counted: false,
            timer: None,
            not_before: now,
            failures: 0,
            last_failure: None,
        });
        self.enqueue(task, urgency, now);
    }

    fn enqueue(&mut self, task: TaskId, urgency: Urgency, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&task) else {
            return;
        };
        let (job, later) = (&entry.job, entry.not_before);
        match entry.state {
            State::Resting(_) if later > now => {
                // A sweep must not turn a deadline into background work.
                let sooner = entry.timer.filter(|(due, asked)| {
                    *due <= later || (urgency, *asked) == (Urgency::Background, Urgency::Change)
                });
                let urgency = sooner.map_or(urgency, |(_, asked)| asked.min(urgency));
                return self.set_timer(task, Some((later, urgency)));
            }
            State::Resting(behind) => {
                *self.depths.entry(job.controller).or_default() += 1;
                if let Some((load, backlog)) = behind.zip(self.backlogs.get_mut(&job.lane.tenant)) {
                    backlog.waiting.remove(&(load, task));
                }
            }
            State::Queued(before) if urgency < before => {}
            _ => return,
        }
        entry.state = State::Queued(urgency);
        let pool = self.pools.entry(job.pool()).or_default();
        pool.workers = job.workers;
        if urgency == Urgency::Background {
            pool.push(task, &job.lane, urgency, job.found_at.unwrap_or_default());
            self.runnable_in_background.insert(job.pool());
            return;
        }
        pool.push(task, &job.lane, urgency, 0);
        self.runnable.insert(job.pool());
        let backlog = self.backlogs.entry(job.lane.tenant.clone()).or_default();
        if urgency == Urgency::Change && job.waits_only_for_the_hub() {
            backlog.deliveries += 1;
        }
        if entry.failures == 0 && !std::mem::replace(&mut entry.is_counted, true) {
            *backlog.unfinished.entry(job.controller).or_default() += 1;
        }
    }

    /// A change or a report to start now, if a pool has one and a worker for it.
    pub fn pop(&mut self, now: Timestamp) -> Option<Turn> {
        while let Some(&(_, task)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            let timer = self.entries.get_mut(&task).and_then(|it| it.timer.take());
            if let Some((_, urgency)) = timer {
                self.enqueue(task, urgency, now);
            }
        }
        loop {
            let pool = self.runnable.first()?.clone();
            let turn = self.start(&pool, Urgency::Change);
            if let Some(turn) = turn.or_else(|| self.start(&pool, Urgency::Report)) {
                return Some(turn);
            }
            self.runnable.pop_first();
        }
    }

    /// Like [`Queue::pop`], for background work. Pools take turns at it.
    pub fn pop_background(&mut self) -> Option<Turn> {
        loop {
            let (pools, last) = (&self.runnable_in_background, &mut self.last_in_background);
            let after = last.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
            let next = pools.range((after, Bound::Unbounded)).next();
            let pool = last.insert(next.or(pools.first())?.clone()).clone();
            if let Some(turn) = self.start(&pool, Urgency::Background) {
                return Some(turn);
            }
            self.runnable_in_background.remove(&pool);
        }
    }

    fn start(&mut self, pool: &PoolId, urgency: Urgency) -> Option<Turn> {
        let pool = self.pools.get_mut(pool)?;
        let state_of = |task| self.entries.get(&task).map(|entry| entry.state);
        let task = pool.start(urgency, |it| state_of(it) == Some(State::Queued(urgency)))?;
        let entry = self.entries.get_mut(&task)?;
        entry.state = State::Running(urgency);
        let (job, tenant) = (&entry.job, entry.job.lane.tenant.clone());
        *self.depths.entry(job.controller).or_default() -= 1;
        let backlog = self.backlogs.entry(tenant.clone()).or_default();
        if urgency == Urgency::Change && job.waits_only_for_the_hub() {
            backlog.deliveries -= 1;
        }
        let deliveries = backlog.deliveries.max(pool.changes_of(&tenant));
        // A report has had its wait for the deliveries.
        let load = if deliveries >= BURST && urgency != Urgency::Report {
            Load::Crowded
        } else if backlog.is_a_burst_to(job.controller) {
            Load::Burst
        } else {
            Load::Calm
        };
        self.awaiting_a_server.remove(&task);
        self.set_timer(task, None);
        Some(Turn { task, tenant, load })
    }

    /// Ends a turn.
    pub fn finish(&mut self, store: &Store, task: TaskId, rest: Rest, now: Timestamp) {
        self.end(task, Job::of(store, task), &rest, now);
    }

    /// `job` is `None` if the round let go of its task.
    fn end(&mut self, task: TaskId, job: Option<Job>, rest: &Rest, now: Timestamp) {
        let Some(entry) = self.entries.remove(&task) else {
            return;
        };
        let (id, tenant) = (entry.job.pool(), entry.job.lane.tenant.clone());
        if let (Some(pool), State::Running(urgency)) = (self.pools.get_mut(&id), entry.state) {
            pool.finish(urgency, &tenant);
            if pool.has_waiting(Urgency::Background) {
                self.runnable_in_background.insert(id.clone());
            }
        }
        if let Some(backlog) = self.backlogs.get_mut(&tenant).filter(|_| entry.is_counted) {
            (backlog.unfinished.entry(id.0)).and_modify(|count| *count -= 1);
        }
        self.runnable.insert(id);
        if let Some(job) = job {
            self.schedule(Entry { job, ..entry }, rest, now);
        }
        self.release(&tenant, now);
    }

    /// Decides when a task whose round has ended runs again.
    fn schedule(&mut self, mut entry: Entry, rest: &Rest, now: Timestamp) {
        let (job, behind) = (&entry.job, rest.waits_behind);
        let (task, again) = (job.task, job.stale.then(|| job.urgency()));
        // A round that had to wait for a cache has not had its look.
        let pace = job.found_at.map_or(job.pace, |_| Duration::ZERO);
        let mut pause = pace.max(rest.cooldown);
        // A planner that asks for the present must not spin.
        let soon = after(now, FIRST_RETRY);
        let recheck = rest.recheck.map(|at| if at > now { at } else { soon });
        let urgency = behind.map_or(Urgency::Change, |_| Urgency::Report);
        let mut timer = recheck.map(|at| (at, urgency));
        if let Some(failure) = &rest.failure {
            entry.failures = entry.failures.saturating_add(1);
            log(job, failure, entry.last_failure);
            let wait = backoff(entry.failures, failure, self.jitter.f64());
            let retry = (after(now, wait), Urgency::Change);
            timer = Some(timer.map_or(retry, |recheck| recheck.min(retry)));
            match failure.cause {
                Cause::Busy(asked) => pause = pause.max(asked.min(LONGEST_RETRY)),
                Cause::Conflict | Cause::InvalidField | Cause::Invalid => {}
                _ => drop(self.awaiting_a_server.insert(task)),
            }
        } else {
            entry.failures = 0;
        }
        if again.is_none() && timer.is_none() && pause.is_zero() {
            return;
        }
        entry.is_counted = behind == Some(Load::Crowded);
        if let Some(load) = behind {
            let backlog = self.backlogs.entry(job.lane.tenant.clone()).or_default();
            backlog.waiting.insert((load, task));
            *backlog.unfinished.entry(job.controller).or_default() += usize::from(entry.is_counted);
        }
        entry.state = State::Resting(behind);
        entry.not_before = after(now, pause);
        entry.last_failure = rest.failure.as_ref().map(|failure| failure.cause);
        self.entries.insert(task, entry);
        self.set_timer(task, timer);
        if let Some(urgency) = again {
            self.enqueue(task, urgency, now);
        }
    }

    /// Queues the reports of a tenant that need wait no longer.
    fn release(&mut self, tenant: &str, now: Timestamp) {
        let Some(backlog) = self.backlogs.get_mut(tenant) else {
            return;
        };
        if backlog.is_empty() {
            self.backlogs.remove(tenant);
            return;
        }
        for (_, task) in backlog.release() {
            self.enqueue(task, Urgency::Report, now);
        }
    }

    /// Cuts short the backoff of the tasks that a server's return, or a new credential, may help.
    pub fn retry_now(&mut self, now: Timestamp) {
        for task in std::mem::take(&mut self.awaiting_a_server) {
            self.entries
                .entry(task)
                .and_modify(|entry| entry.failures = 0);
            self.enqueue(task, Urgency::Change, now);
        }
    }

    /// When [`Queue::pop`] next has something, if nothing else happens.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(crate) fn has_a_burst(&self) -> bool {
        self.backlogs.values().any(|it| it.total() >= BURST)
    }

    pub(crate) fn has_background_work(&self) -> bool {
        !self.runnable_in_background.is_empty()
    }

    pub(crate) fn depths(&self) -> &BTreeMap<&'static str, i64> {
        &self.depths
    }

    fn set_timer(&mut self, task: TaskId, timer: Option<(Timestamp, Urgency)>) {
        let Some(entry) = self.entries.get_mut(&task) else {
            return;
        };
        if let Some((before, _)) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(before, task));
        }
        self.timers.extend(timer.map(|(due, _)| (due, task)));
    }
}

fn log(job: &Job, failure: &Failure, before: Option<Cause>) {
    // A refused credential or a wrong cluster is told once, on its Cluster. A missing namespace or
    // kind is on its way.
    let is_expected = failure.is_routine()
        || matches!(
            failure.cause,
            Cause::Unauthorized
                | Cause::WrongCluster
                | Cause::NamespaceMissing
                | Cause::KindMissing
        );
    if is_expected || before == Some(failure.cause) {
        tracing::debug!(controller = job.controller, "{}: {failure}", job.key);
    } else {
        tracing::warn!(controller = job.controller, "{}: {failure}", job.key);
    }
}
