//! The thin loop around the planners: supplies their caches, queues their keys, makes their writes.

mod credentials;
mod events;
mod leader;
mod metrics;
mod notices;
mod queue;
mod sites;
mod supply;
mod throttle;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, interval_at, sleep_until};

pub use leader::{Election, Fence};
pub use metrics::Metrics;
pub(crate) use queue::backoff;
pub use sites::Sites;

use self::credentials::Credentials;
use self::queue::{Job, Queue, Turn, Urgency};
use self::worker::Worker;
use crate::panics::PANICS;
use crate::{Cause, Connection, Controller, Demand, Failure, Rest, Store, TaskId, supervise};

const SWEEP: Duration = Duration::from_secs(300);
/// A sweep that falls in a burst is left out, unless the last one was this long ago.
const LATEST_SWEEP: Duration = Duration::from_mins(30);
/// Background work starts this many keys at a time, this far apart, so that a change never finds
/// the threads taken. It leaves more to the caches for the first seconds of their loading.
const BACKGROUND: (usize, Duration) = (16, Duration::from_millis(1));
const WHILE_LOADING: (usize, Duration) = (4, Duration::from_millis(10));
const LOADING: Duration = Duration::from_secs(3);

/// Runs controllers for one term of leadership.
pub struct Engine {
    store: Arc<Store>,
    sites: Sites,
    metrics: Arc<Metrics>,
    fence: Fence,
}

impl Engine {
    pub fn new(
        hub: &Connection,
        mut controllers: Vec<Arc<dyn Controller>>,
        metrics: Arc<Metrics>,
        fence: Fence,
    ) -> Self {
        let sites = Sites::new(hub, &fence);
        if controllers
            .iter()
            .any(|controller| controller.reaches_members())
        {
            controllers.push(Arc::new(Credentials(sites.clone())));
        }
        Self {
            store: Arc::new(Store::new(controllers, Timestamp::now())),
            sites,
            metrics,
            fence,
        }
    }

    /// For the agent of one member. Of the hub's Clusters and Works, its planners see only that
    /// member's.
    pub fn for_agent(
        hub: &Connection,
        (cluster, member): (&str, &Connection),
        controllers: Vec<Arc<dyn Controller>>,
        metrics: Arc<Metrics>,
        fence: Fence,
    ) -> Self {
        let sites = Sites::new(hub, &fence);
        sites.set(member.site(), Ok(member.clone()));
        let mut store = Store::new(controllers, Timestamp::now());
        store.agent = Some(cluster.to_owned());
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
        let mut background = JoinSet::new();
        let (events, recorder) = events::channel(sites.clone());
        // An agent may not write events. What it has to say is in its Works' conditions.
        if store.agent.is_none() {
            background.spawn(recorder);
        } else {
            drop(recorder);
        }
        let mut queue = Queue::default();
        let worker = Arc::new(Worker {
            store: store.clone(),
            sites: sites.clone(),
            metrics: metrics.clone(),
            events,
            throttle: queue.throttle(),
        });
        let mut supplies: HashMap<Demand, AbortHandle> = HashMap::new();
        let mut rounds = Rounds::default();
        let mut sweeps = interval_at(Instant::now() + SWEEP, SWEEP);
        let mut lease = fence.renewals();
        let (mut demanded_at, mut next_batch) = (Instant::now(), Instant::now());
        let mut swept_at = Instant::now();
        let mut depths = BTreeMap::new();

        loop {
            for demand in store.take_demands() {
                let what = match &demand {
                    Demand::Feed(feed) => format!("the watch of {feed}"),
                    Demand::Catalog(site) => format!("the discovery of {site}"),
                };
                let (wanted, store, sites) = (demand.clone(), store.clone(), sites.clone());
                let supply = supervise(what, move || {
                    supply::run(wanted.clone(), store.clone(), sites.clone())
                });
                supplies.insert(demand, background.spawn(supply));
                demanded_at = Instant::now();
            }
            for job in store
                .take_woken()
                .into_iter()
                .filter_map(|task| Job::of(&store, task))
            {
                // A round sees its own writes, so the wake-ups that they cause are spent.
                if job.stale {
                    let urgency = job.urgency();
                    queue.push(job, urgency);
                }
            }
            while let Some(turn) = queue.pop() {
                rounds.start(&worker, turn);
            }
            metrics.queued(queue.depths(), &mut depths);
            let is_queueing = queue.depths().values().any(|depth| *depth > 0);
            worker.events.notices.set_queueing(is_queueing);

            tokio::select! {
                () = store.news.notified() => {}
                () = sites.recovered() => queue.retry_now(),
                () = lease.resumed() => queue.retry_now(),
                () = sleep_until(queue.next_due().unwrap_or(Instant::now() + SWEEP)) => {}
                Some(_) = background.join_next() => {}
                Some((task, rest)) = rounds.next() => queue.finish(task, Job::of(&store, task), rest),
                () = sleep_until(next_batch), if queue.has_background_work() => {
                    let is_loading = demanded_at.elapsed() < LOADING && store.is_loading();
                    let (count, pause) = if is_loading { WHILE_LOADING } else { BACKGROUND };
                    for turn in (0..count).map_while(|_| queue.pop_background()) {
                        rounds.start(&worker, turn);
                    }
                    next_batch = Instant::now() + pause;
                }
                _ = sweeps.tick() => {
                    worker.throttle.sweep();
                    if queue.has_a_burst() && swept_at.elapsed() < LATEST_SWEEP {
                        continue;
                    }
                    swept_at = Instant::now();
                    let (tasks, unread) = store.sweep();
                    for feed in unread {
                        supplies.remove(&Demand::Feed(feed)).inspect(AbortHandle::abort);
                    }
                    for site in store.sweep_catalogs() {
                        supplies.remove(&Demand::Catalog(site)).inspect(AbortHandle::abort);
                    }
                    sites.forget_departed();
                    for job in tasks.into_iter().filter_map(|task| Job::of(&store, task)) {
                        queue.push(job, Urgency::Background);
                    }
                }
            }
        }
    }
}

/// The rounds that are under way.
#[derive(Default)]
struct Rounds {
    running: JoinSet<Rest>,
    tasks: HashMap<Id, TaskId>,
}

impl Rounds {
    fn start(&mut self, worker: &Arc<Worker>, turn: Turn) {
        let task = turn.task;
        let spawned = self.running.spawn(worker.clone().run(turn));
        self.tasks.insert(spawned.id(), task);
    }

    async fn next(&mut self) -> Option<(TaskId, Rest)> {
        let ended = self.running.join_next_with_id().await?;
        let (id, rest) = ended.unwrap_or_else(|error| {
            PANICS.inc();
            let failure = Some(Failure::new(Cause::Other, "its planner panicked"));
            (
                error.id(),
                Rest {
                    failure,
                    ..Rest::default()
                },
            )
        });
        Some((self.tasks.remove(&id)?, rest))
    }
}
