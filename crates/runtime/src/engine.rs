//! The thin loop around the planners: supplies their caches, queues their keys, makes their writes.

mod events;
mod notices;
mod supply;
#[cfg(test)]
mod tests;
mod throttle;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::time::after;
use flotilla_client::{Connection, Fence, PANICS, supervise};
use jiff::Timestamp;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, interval_at, sleep, sleep_until};

use self::worker::Worker;
use crate::{Cause, Demand, Failure, Metrics, Queue, Rest, Sites, Store, TaskId, Turn};

/// Every key is planned again this often, in case a planner depends on what it did not read.
const SWEEP: Duration = Duration::from_mins(5);
/// A sweep would only lengthen a burst, so up to this many in a row are left out.
const SKIPPED_SWEEPS: u32 = 5;
/// Background work starts this many keys at a time, this far apart, so that a change never finds
/// the threads taken.
const BACKGROUND: (usize, Duration) = (16, Duration::from_millis(1));
/// The same while a cache loads, since a change may be waiting for that cache.
const WHILE_LOADING: (usize, Duration) = (4, Duration::from_millis(10));
/// A cache that takes longer than this to load is waiting for its server, and not for the threads.
const LOADING: Duration = Duration::from_secs(3);

/// Runs controllers for one term of leadership.
pub struct Engine {
    store: Arc<Store>,
    sites: Sites,
    metrics: Arc<Metrics>,
    fence: Fence,
}

impl Engine {
    /// An agent must also [set](Sites::set) the connection to its member.
    pub fn new(mut store: Store, hub: &Connection, metrics: Arc<Metrics>, fence: Fence) -> Self {
        let sites = Sites::new(hub, &fence);
        if store.agent.is_none() && store.controllers.iter().any(|it| it.reaches_members()) {
            store.add((store.conventions.connector)(sites.clone()));
        }
        Self {
            store: Arc::new(store),
            sites,
            metrics,
            fence,
        }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    /// Dropping the future stops every watch and every write.
    pub async fn run(self) -> Infallible {
        let Self {
            store,
            sites,
            metrics,
            fence,
        } = self;
        let mut supplies = Supplies::default();
        let (events, recorder) = events::channel(sites.clone());
        // An agent may not write events. What it has to say is in its Works' conditions.
        if store.agent.is_none() {
            supplies.running.spawn(recorder);
        } else {
            drop(recorder);
        }
        let worker = Arc::new(Worker {
            store: store.clone(),
            sites: sites.clone(),
            metrics: metrics.clone(),
            events,
            throttle: Default::default(),
        });
        let (mut queue, mut rounds, clock) = (Queue::default(), Rounds::default(), Clock::new());
        let mut sweeps = interval_at(Instant::now() + SWEEP, SWEEP);
        let mut reopenings = fence.reopenings();
        let [mut demanded_at, mut next_batch] = [Instant::now(); 2];
        let (mut skipped_sweeps, mut depths) = (0, BTreeMap::new());

        loop {
            for demand in store.caches.take_demands() {
                supplies.start(demand, &store, &sites);
                demanded_at = Instant::now();
            }
            queue.take_woken(&store, clock.now());
            while let Some(turn) = queue.pop(clock.now()) {
                rounds.start(&worker, turn);
            }
            metrics.queued(queue.depths(), &mut depths);
            let is_queueing = queue.depths().values().any(|depth| *depth > 0);
            let is_idle = |tenant: &str| !is_queueing && !rounds.has_any_of(tenant);
            let next_notice = worker.events.notices.lock().next_due(is_idle);

            tokio::select! {
                () = store.caches.news.notified() => {}
                () = sites.recovered() => queue.retry_now(clock.now()),
                Ok(()) = reopenings.changed() => queue.retry_now(clock.now()),
                () = sleep(queue.next_due().map_or(SWEEP, |due| clock.until(due))) => {}
                Some(_) = supplies.running.join_next() => {}
                Some((task, mut rest)) = rounds.next() => {
                    rest.recheck = rest.recheck.map(|time| clock.at(time));
                    queue.finish(&store, task, rest, clock.now());
                }
                () = sleep_until(next_batch), if queue.has_background_work() => {
                    let is_loading = demanded_at.elapsed() < LOADING && store.caches.is_loading();
                    let (count, pause) = if is_loading { WHILE_LOADING } else { BACKGROUND };
                    for turn in (0..count).map_while(|_| queue.pop_background()) {
                        rounds.start(&worker, turn);
                    }
                    next_batch = Instant::now() + pause;
                }
                Some(()) = worker.events.turn_of_a_notice(next_notice) => {
                    worker.events.record_a_notice(|tenant| !rounds.has_any_of(tenant));
                }
                _ = sweeps.tick() => {
                    worker.throttle.sweep();
                    if queue.has_a_burst() && skipped_sweeps < SKIPPED_SWEEPS {
                        skipped_sweeps += 1;
                        continue;
                    }
                    skipped_sweeps = 0;
                    let (tasks, unread) = store.caches.sweep();
                    supplies.stop(unread.into_iter().map(Demand::Feed));
                    supplies.stop(store.caches.sweep_catalogs().into_iter().map(Demand::Catalog));
                    sites.forget_departed();
                    queue.sweep(&store, tasks, clock.now());
                }
            }
        }
    }
}

/// The queue's clock. Unlike the wall clock that planners read, it never jumps.
struct Clock(Instant);

impl Clock {
    fn new() -> Self {
        Self(Instant::now())
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.0.elapsed()
    }

    /// What it will show at a time on the wall clock.
    fn at(&self, time: Timestamp) -> Timestamp {
        after(self.now(), time.duration_since(Timestamp::now()))
    }

    /// No longer than to the next sweep, so that no timer is out of tokio's range.
    fn until(&self, due: Timestamp) -> Duration {
        let left = Duration::try_from(due.duration_since(self.now()));
        left.unwrap_or_default().min(SWEEP)
    }
}

/// The watches and the discovery that are running.
#[derive(Default)]
struct Supplies {
    running: JoinSet<()>,
    by_demand: HashMap<Demand, AbortHandle>,
}

impl Supplies {
    fn start(&mut self, demand: Demand, store: &Arc<Store>, sites: &Sites) {
        let what = match &demand {
            Demand::Feed(feed) => format!("the watch of {feed}"),
            Demand::Catalog(site) => format!("the discovery of {site}"),
        };
        let (wanted, store, sites) = (demand.clone(), store.clone(), sites.clone());
        let supply = supervise(what, move || {
            supply::run(wanted.clone(), store.clone(), sites.clone())
        });
        self.by_demand.insert(demand, self.running.spawn(supply));
    }

    fn stop(&mut self, demands: impl Iterator<Item = Demand>) {
        let stopped = demands.filter_map(|demand| self.by_demand.remove(&demand));
        stopped.for_each(|supply| supply.abort());
    }
}

/// The rounds that are under way.
#[derive(Default)]
struct Rounds {
    running: JoinSet<Rest>,
    tasks: HashMap<Id, Turn>,
}

impl Rounds {
    fn start(&mut self, worker: &Arc<Worker>, turn: Turn) {
        let spawned = self.running.spawn(worker.clone().run(turn.clone()));
        self.tasks.insert(spawned.id(), turn);
    }

    fn has_any_of(&self, tenant: &str) -> bool {
        self.tasks.values().any(|turn| &*turn.tenant == tenant)
    }

    async fn next(&mut self) -> Option<(TaskId, Rest)> {
        let ended = self.running.join_next_with_id().await?;
        let (id, rest) = ended.unwrap_or_else(|error| {
            PANICS.inc();
            let rest = Rest {
                failure: Some(Failure::new(Cause::Other, "its planner panicked")),
                ..Rest::default()
            };
            (error.id(), rest)
        });
        Some((self.tasks.remove(&id)?.task, rest))
    }
}
