//! Decides which key is worked on next: never one twice at once, fairly, and with bounded retries.

mod bursts;
mod pool;
mod siding;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;
use jiff::Timestamp;
use tokio::time::Instant;

use self::bursts::Bursts;
use self::pool::Pool;
pub(super) use self::pool::Urgency;
use self::siding::Siding;
use super::throttle::Throttle;
use crate::{Cause, Failure, Lane, Load, Rest, Store, TaskId};

/// With this many of a tenant's changes waiting for the hub, its status writes give way.
const CROWD: usize = 16;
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
    /// The resource version at which a first list showed its key, if nothing else has woken it.
    found_at: Option<u64>,
}

impl Job {
    pub(super) fn of(store: &Store, id: TaskId) -> Option<Self> {
        store.with_tasks(|tasks| {
            let task = tasks.get(id)?;
            let controller = store.controllers.get(task.controller)?;
            Some(Self {
                task: id,
                controller: controller.name(),
                key: task.key.clone(),
                lane: task.lane.clone(),
                workers: controller.workers(),
                pace: match controller.is_at_rest(&task.memo) {
                    true => Duration::ZERO,
                    false => controller.pace(),
                },
                stale: task.stale,
                found_at: task.found_at,
            })
        })
    }

    /// Of a task that has been woken. A pool of one worker has none to spare for the background,
    /// and goes by priority, so what it found at the start cannot wait there.
    pub(super) fn urgency(&self) -> Urgency {
        match self.found_at {
            Some(_) if self.workers > 1 => Urgency::Background,
            _ => Urgency::Change,
        }
    }

    fn pool(&self) -> PoolId {
        (self.controller, self.lane.pool.clone())
    }

    fn is_hub_side(&self) -> bool {
        self.lane.pool.is_empty()
    }
}

/// A task that is to run now.
pub(super) struct Turn {
    pub(super) task: TaskId,
    pub(super) tenant: Arc<str>,
    pub(super) load: Load,
}

type PoolId = (&'static str, Arc<str>);

/// What is known of a task that is not simply idle.
struct Entry {
    job: Job,
    state: State,
    /// It is counted toward a burst. A retry is not, or one sick member would make a lasting one.
    is_counted: bool,
    patience: Patience,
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
    Running(Urgency),
}

/// How far a task has come in giving way. Being woken meanwhile does not cost it its place.
#[derive(Clone, Copy, PartialEq)]
enum Patience {
    Untried,
    Until(Instant),
    /// It gives way to nothing until it has written, or has nothing more to write.
    Spent,
}

#[derive(Default)]
pub(super) struct Queue {
    entries: HashMap<TaskId, Entry>,
    pools: HashMap<PoolId, Pool>,
    /// Pools that may have both a waiting change or report and a worker for it.
    runnable: BTreeSet<PoolId>,
    /// The same for background work, and the pool whose turn it was last.
    in_background: (BTreeSet<PoolId>, Option<PoolId>),
    siding: Siding,
    bursts: Bursts,
    timers: BTreeSet<(Instant, TaskId)>,
    awaiting_a_server: HashSet<TaskId>,
    depths: BTreeMap<&'static str, i64>,
}

impl Queue {
    /// The throttle for the writes of its rounds.
    pub(super) fn throttle(&self) -> Arc<Throttle> {
        self.siding.throttle.clone()
    }

    pub(super) fn push(&mut self, job: Job, urgency: Urgency) {
        let task = job.task;
        let fresh = Entry {
            job,
            state: State::Resting,
            is_counted: false,
            patience: Patience::Untried,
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
        match entry.state {
            State::Resting => {
                if let Some(later) = entry.not_before.filter(|time| *time > Instant::now()) {
                    return self.set_timer(task, Some(later));
                }
                *self.depths.entry(entry.job.controller).or_default() += 1;
            }
            State::Queued(before) if urgency < before => {}
            _ => return,
        }
        entry.state = State::Queued(urgency);
        let job = &entry.job;
        if urgency != Urgency::Background && entry.failures == 0 && !entry.is_counted {
            entry.is_counted = true;
            self.bursts.queued(job);
        }
        let pool = self.pools.entry(job.pool()).or_default();
        pool.workers = job.workers;
        if urgency == Urgency::Background {
            pool.push(task, &job.lane, urgency, job.found_at.unwrap_or_default());
            self.in_background.0.insert(job.pool());
        } else {
            pool.push(task, &job.lane, urgency, 0);
            self.runnable.insert(job.pool());
        }
        if urgency == Urgency::Change && job.is_hub_side() {
            self.siding.change_queued(&job.lane.tenant);
        }
    }

    /// A change or a report to start now, if a pool has one and a worker for it.
    pub(super) fn pop(&mut self) -> Option<Turn> {
        while let Some(&(_, task)) = self
            .timers
            .first()
            .filter(|(due, _)| *due <= Instant::now())
        {
            self.set_timer(task, None);
            self.enqueue(task, Urgency::Change);
        }
        for (end, task) in self.siding.release() {
            let entry = self.entries.get_mut(&task);
            if let Some(entry) = entry.filter(|it| it.patience == Patience::Until(end)) {
                entry.patience = Patience::Spent;
                self.enqueue(task, Urgency::Report);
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

    pub(super) fn has_a_burst(&self) -> bool {
        self.bursts.are_under_way()
    }

    pub(super) fn has_background_work(&self) -> bool {
        !self.in_background.0.is_empty()
    }

    /// Like [`Queue::pop`], for background work. Pools take turns at it.
    pub(super) fn pop_background(&mut self) -> Option<Turn> {
        loop {
            let (pools, last) = &mut self.in_background;
            let after = last.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
            let next = pools.range((after, Bound::Unbounded)).next();
            let pool = last.insert(next.or(pools.first())?.clone()).clone();
            if let Some(turn) = self.start(&pool, Urgency::Background) {
                return Some(turn);
            }
            self.in_background.0.remove(&pool);
        }
    }

    fn start(&mut self, pool: &PoolId, urgency: Urgency) -> Option<Turn> {
        let pool = self.pools.get_mut(pool)?;
        let state_of = |task| self.entries.get(&task).map(|entry| entry.state);
        let task = pool.start(urgency, |it| state_of(it) == Some(State::Queued(urgency)))?;
        let entry = self.entries.get_mut(&task)?;
        let tenant = entry.job.lane.tenant.clone();
        entry.state = State::Running(urgency);
        *self.depths.entry(entry.job.controller).or_default() -= 1;
        if urgency == Urgency::Change && entry.job.is_hub_side() {
            self.siding.change_started(&tenant);
        }
        if std::mem::take(&mut entry.is_counted) {
            self.bursts.started(&entry.job);
        }
        let backlog = self.siding.backlog(&tenant).max(pool.changes_of(&tenant));
        let load = if backlog >= CROWD && entry.patience != Patience::Spent {
            Load::Crowded
        } else if self.bursts.surround(&entry.job) {
            Load::Burst
        } else {
            Load::Calm
        };
        self.awaiting_a_server.remove(&task);
        self.set_timer(task, None);
        Some(Turn { task, tenant, load })
    }

    /// Ends a round. `job` is `None` if the round let go of its task.
    pub(super) fn finish(&mut self, task: TaskId, job: Option<Job>, rest: Rest) {
        let Some(mut entry) = self.entries.remove(&task) else {
            return;
        };
        let id = entry.job.pool();
        if let (Some(pool), State::Running(urgency)) = (self.pools.get_mut(&id), entry.state) {
            pool.finish(urgency, &entry.job.lane.tenant);
            if pool.has_waiting(Urgency::Background) {
                self.in_background.0.insert(id.clone());
            }
        }
        self.runnable.insert(id);
        let Some(job) = job else { return };
        let now = Instant::now();
        let mut again = job.stale.then(|| job.urgency());
        // A round that had to wait for a cache has not had its look.
        let mut wait = job.found_at.map_or(job.pace, |_| Duration::ZERO);
        wait = wait.max(rest.breather);
        let mut timer = rest.recheck.map(|time| now + until(time));
        if let Some(failure) = &rest.failure {
            entry.failures = entry.failures.saturating_add(1);
            log(&job, failure, entry.last_failure);
            let retry = now + backoff(entry.failures, failure);
            timer = Some(timer.map_or(retry, |recheck| recheck.min(retry)));
            match failure.cause {
                Cause::Busy(asked) => wait = wait.max(asked.min(LONGEST_RETRY)),
                Cause::Conflict | Cause::InvalidField | Cause::Invalid => {}
                _ => drop(self.awaiting_a_server.insert(task)),
            }
        } else {
            entry.failures = 0;
        }
        match entry.patience {
            Patience::Spent if !rest.gave_way && !rest.wrote && rest.recheck.is_some() => {}
            _ if !rest.gave_way => entry.patience = Patience::Untried,
            Patience::Untried => {
                entry.patience = Patience::Until(self.siding.hold(&job.lane.tenant, task));
            }
            Patience::Until(_) => {}
            Patience::Spent => again = again.or(Some(Urgency::Report)),
        }
        if again.is_none() && timer.is_none() && wait.is_zero() && !rest.gave_way {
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
        if let Some(urgency) = again {
            self.enqueue(task, urgency);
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
        let timer = self.timers.first().map(|(due, _)| *due);
        timer.into_iter().chain(self.siding.next_due()).min()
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
    // A refused credential or a wrong cluster is told once, on its Cluster, and a missing namespace is on its way.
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

#[cfg(test)]
mod tests;
