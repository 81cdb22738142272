//! One controller process: the runtime's own store and rounds, with every delay left to the caller.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{ResourceBinding, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Change, Controller, Demand, Feed, Load, Read, Round, Scope, Step, Store, TaskId, Write,
};
use jiff::{SignedDuration, Timestamp};

use crate::server::{Servers, Stored};
use crate::{Sabotage, kinds};

const RETRY: SignedDuration = SignedDuration::from_secs(3);

pub(crate) struct Process {
    pub(crate) store: Store,
    /// How many of its kind's events each feed has had. `None` until it has listed.
    feeds: Vec<(Feed, Option<usize>)>,
    queued: BTreeSet<TaskId>,
    running: BTreeMap<TaskId, (Round, Vec<Request>)>,
    timers: BTreeMap<TaskId, Timestamp>,
}

pub(crate) enum Request {
    Read(Read),
    Write(Box<Write>),
}

/// Something that can happen next in a process.
#[derive(Clone, Copy)]
pub(crate) enum Move {
    Deliver(usize),
    Plan(TaskId),
    Send(TaskId),
}

impl Process {
    pub(crate) fn start(controllers: Vec<Arc<dyn Controller>>, now: Timestamp) -> Self {
        let (feeds, queued, running, timers) = Default::default();
        Self {
            store: Store::with(&lookup::CONVENTIONS, controllers, now),
            feeds,
            queued,
            running,
            timers,
        }
    }

    /// All that can happen next. The feeds of servers that are down stand still.
    pub(crate) fn moves(
        &mut self,
        servers: &Servers,
        is_up: impl Fn(&Feed) -> bool,
        mut each: impl FnMut(Move),
    ) {
        for demand in self.store.take_demands() {
            match demand {
                Demand::Feed(feed) => self.feeds.push((feed, None)),
                Demand::Catalog(site) => self.store.set_catalog(&site, Ok(kinds::catalog())),
            }
        }
        let woken = self
            .store
            .take_woken()
            .into_iter()
            .filter(|task| self.store.is_stale(*task));
        let due = self
            .timers
            .extract_if(.., |_, due| *due <= servers.now)
            .map(|(task, _)| task);
        self.queued.extend(
            woken
                .chain(due)
                .filter(|task| !self.running.contains_key(task)),
        );

        for (index, (feed, had)) in self.feeds.iter().enumerate() {
            if *had != Some(servers.log(&feed.site, &feed.kind).len()) && is_up(feed) {
                each(Move::Deliver(index));
            }
        }
        self.queued.iter().for_each(|task| each(Move::Plan(*task)));
        for (task, (_, requests)) in &self.running {
            each(if requests.is_empty() {
                Move::Plan(*task)
            } else {
                Move::Send(*task)
            });
        }
    }

    pub(crate) fn deliver(&mut self, index: usize, servers: &Servers, sabotage: Sabotage) {
        let (feed, had) = &mut self.feeds[index];
        let log = servers.log(&feed.site, &feed.kind);
        let object = |stored: &Stored| {
            feed.decode(&stored.json)
                .expect("the model writes valid objects")
        };
        let Some(next) = had else {
            self.store.apply(feed, Change::ListStarted);
            for (_, stored) in servers
                .list(&feed.site, &feed.kind)
                .filter(|(_, stored)| admits(feed, stored))
            {
                self.store.apply(feed, Change::Listed(object(stored)));
            }
            self.store.apply(
                feed,
                Change::ListEnded {
                    version: servers.version,
                },
            );
            return *had = Some(log.len());
        };
        let event = &log[*next];
        *next += 1;
        let is_deaf = sabotage == Sabotage::DeafToBindings && feed.kind.is::<ResourceBinding>();
        if !event.is_deletion && admits(feed, &event.after) {
            self.store
                .apply(feed, Change::Watched(object(&event.after)));
        } else if event
            .before
            .as_ref()
            .is_some_and(|before| admits(feed, before))
            && !is_deaf
        {
            self.store
                .apply(feed, Change::Deleted(object(&event.after)));
        }
    }

    /// Every key is planned again.
    pub(crate) fn sweep(&mut self) {
        self.queued.extend(self.store.sweep().0);
    }

    /// Every watch has expired.
    pub(crate) fn relist(&mut self) {
        self.feeds.iter_mut().for_each(|(_, had)| *had = None);
    }

    /// A round that starts here may be told that its tenant's deliveries are queueing.
    pub(crate) fn plan(&mut self, task: TaskId, load: Load, now: Timestamp) {
        self.queued.remove(&task);
        self.timers.remove(&task);
        let resumed = self.running.remove(&task).map(|(round, _)| round);
        let start = || Some(Round::start(&self.store, task)?.under(load));
        let Some(mut round) = resumed.or_else(start) else {
            return;
        };
        let requests = match round.step(&self.store, now) {
            Step::Read(reads) => reads.into_iter().map(Request::Read).collect(),
            Step::Write(writes) => writes
                .into_iter()
                .map(|write| Request::Write(Box::new(write)))
                .collect(),
            Step::Rest(rest) => {
                let recheck = rest
                    .recheck
                    .map(|due| due.max(now + SignedDuration::from_millis(10)));
                let due = recheck
                    .into_iter()
                    .chain(rest.failure.map(|_| now + RETRY))
                    .min();
                self.timers.extend(due.map(|due| (task, due)));
                let again = rest.waits_behind.is_some() || self.store.is_stale(task);
                return self.queued.extend(again.then_some(task));
            }
        };
        self.running.insert(task, (round, requests));
    }

    /// One of a round's requests, which are all on their way at once, and the round to answer.
    pub(crate) fn take_request(
        &mut self,
        task: TaskId,
        rng: &mut fastrand::Rng,
    ) -> (Request, &mut Round, &Store) {
        let (round, requests) = self
            .running
            .get_mut(&task)
            .expect("only a running task sends");
        (
            requests.swap_remove(rng.usize(..requests.len())),
            round,
            &self.store,
        )
    }

    pub(crate) fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }
}

fn admits(feed: &Feed, stored: &Stored) -> bool {
    let meta = &stored.value["metadata"];
    match &feed.scope {
        Scope::All | Scope::Outline => true,
        Scope::Namespace(namespace) => meta["namespace"] == **namespace,
        Scope::Named { namespace, name } => {
            meta["namespace"].as_str().unwrap_or_default() == &**namespace && meta["name"] == **name
        }
        Scope::Managed => meta["labels"][keys::MANAGED] == "true",
    }
}
