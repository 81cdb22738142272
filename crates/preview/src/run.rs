//! Runs the planners on a copy of the hub until they rest, with a clock that skips every wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{ObjectId, ResourceBinding};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Catalog, Change, Controller, Demand, Feed, Object, Round, Scope, Site, Step, Store, Target,
    TaskId,
};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::Error;
use crate::edit::Edits;
use crate::hub::HubCopy;
use crate::members::{Copies, Journal, Members};
use crate::server::{Servers, Stored};
use crate::snapshot::{Snapshot, Source};
use crate::stages::{self, Approval};

/// Far more than a rollout over hundreds of clusters takes.
const WAVES: u32 = 50_000;
/// A key that asks to be looked at again, and then writes nothing, is looked at this many times,
/// each twice as late as the last.
const IDLE_LOOKS: u32 = 20;
const RETRY: SignedDuration = SignedDuration::from_secs(3);

/// The hub and the members once nothing is left to do.
pub(crate) struct Outcome {
    pub(crate) started: Timestamp,
    pub(crate) hub: Servers,
    /// What the members ran at the start.
    pub(crate) before: Copies,
    pub(crate) copies: Copies,
    pub(crate) journal: Journal,
    pub(crate) approvals: Vec<Approval>,
}

pub(crate) fn settle(
    snapshot: &Snapshot<'_>,
    edits: &Edits,
    now: Timestamp,
) -> Result<Outcome, Error> {
    let mut hub = HubCopy::new(snapshot, now);
    let members = Members::observe(&mut hub)?;
    let before = members.copies.clone();
    edits
        .all
        .iter()
        .try_for_each(|edit| hub.edit(edit, &edits.catalog))?;
    let mut run = Run {
        store: Store::with(&lookup::CONVENTIONS, controllers(), now),
        catalog: &edits.catalog,
        source: snapshot.source,
        started: now,
        hub,
        members,
        approvals: Vec::new(),
        feeds: Vec::new(),
        queued: BTreeSet::new(),
        timers: BTreeMap::new(),
        idle_looks: BTreeMap::new(),
    };
    for _ in 0..WAVES {
        if !run.advance()? {
            return Ok(Outcome {
                started: now,
                hub: run.hub.servers,
                before,
                copies: run.members.copies,
                journal: run.members.journal,
                approvals: run.approvals,
            });
        }
    }
    Err(Error::Restless)
}

/// Every role but execution, whose part [`Members`] plays.
fn controllers() -> Vec<Arc<dyn Controller>> {
    let mut clusters = flotilla_cluster::controllers();
    // No agent renews its Lease here, and a cluster is to stay as Ready as it is.
    clusters.retain(|controller| controller.name() == "cluster");
    [
        clusters,
        flotilla_detector::controllers(Default::default()),
        flotilla_scheduler::controllers(),
        flotilla_binding::controllers(Default::default()),
        flotilla_status::controllers(),
    ]
    .concat()
}

struct Run<'a> {
    store: Store,
    catalog: &'a Catalog,
    source: &'a dyn Source,
    started: Timestamp,
    hub: HubCopy<'a>,
    members: Members,
    approvals: Vec<Approval>,
    /// Each with the number of its kind's events that it has had.
    feeds: Vec<(Feed, usize)>,
    queued: BTreeSet<TaskId>,
    timers: BTreeMap<TaskId, Timestamp>,
    idle_looks: BTreeMap<TaskId, u32>,
}

impl Run<'_> {
    /// Plans every key that is awake. If none is, the members answer; then people approve; then
    /// time passes.
    fn advance(&mut self) -> Result<bool, Error> {
        self.deliver()?;
        self.queued.extend(self.store.take_woken());
        let mut wave: Vec<_> = std::mem::take(&mut self.queued).into_iter().collect();
        wave.retain(|task| self.store.is_stale(*task));
        if wave.is_empty() {
            if self.members.answer(&mut self.hub.servers, self.source) {
                return Ok(true);
            }
            let given = stages::approve(&mut self.hub.servers);
            if !given.is_empty() {
                self.approvals.extend(given);
                return Ok(true);
            }
            let Some(next) = self.timers.values().min().copied() else {
                return Ok(false);
            };
            self.hub.servers.now = self.hub.servers.now.max(next);
            let due = self.timers.iter().filter(|(_, due)| **due == next);
            wave.extend(due.map(|(task, _)| *task));
            for task in &wave {
                *self.idle_looks.entry(*task).or_default() += 1;
            }
        }
        let priority = |task| self.store.describe(task).map(|(.., lane)| lane.priority);
        wave.sort_by_cached_key(|task| Reverse(priority(*task)));
        for task in wave {
            self.look_at(task)?;
            self.deliver()?;
        }
        Ok(true)
    }

    fn look_at(&mut self, task: TaskId) -> Result<(), Error> {
        self.timers.remove(&task);
        let (Some((_, key, _)), Some(mut round)) =
            (self.store.describe(task), Round::start(&self.store, task))
        else {
            return Ok(());
        };
        let controller = round.controller();
        let now = if self.is_timeless(controller, &key) {
            self.started
        } else {
            self.hub.servers.now
        };
        let rest = loop {
            match round.step(&self.store, now) {
                Step::Read(reads) => {
                    for read in reads {
                        let answer = self.hub.read(&read)?;
                        round.answer(read, answer);
                    }
                }
                Step::Write(writes) => {
                    let version = self.hub.servers.version;
                    for write in writes {
                        let result = self.hub.perform(&write)?;
                        round.record(&self.store, flotilla_runtime::Outcome { write, result });
                    }
                    if self.hub.servers.version != version {
                        self.idle_looks.remove(&task);
                    }
                }
                Step::Rest(rest) => break rest,
            }
        };
        self.queued
            .extend(self.store.is_stale(task).then_some(task));
        let idle = self.idle_looks.get(&task).copied().unwrap_or_default();
        if idle < IDLE_LOOKS && !self.is_timeless(controller, &key) {
            let soonest = now + SignedDuration::from_millis(250 << idle);
            let asked = rest.recheck.into_iter();
            let due = asked.chain(rest.failure.map(|_| now + RETRY)).min();
            self.timers.extend(due.map(|due| (task, due.max(soonest))));
        }
        Ok(())
    }

    /// Members publish nothing here. With time, the room that is reserved in them would seem
    /// free to a binding that has found none.
    fn is_timeless(&self, controller: &str, key: &ObjectId) -> bool {
        let has_no_room = || {
            let at = Target::hub::<ResourceBinding>(&key.namespace, &key.name);
            let binding = ResourceBinding::deserialize(self.hub.servers.get(&at)?).ok()?;
            binding
                .decision()?
                .failure
                .filter(|_| binding.spec.competes())
        };
        controller.starts_with("scheduler") && has_no_room().is_some()
    }

    /// Starts the feeds that planners have asked for, and brings every cache up to date.
    fn deliver(&mut self) -> Result<(), Error> {
        for demand in self.store.take_demands() {
            match demand {
                Demand::Catalog(site) => self.store.set_catalog(&site, Ok(self.catalog.clone())),
                Demand::Feed(feed) => self.start(feed)?,
            }
        }
        for (feed, had) in &mut self.feeds {
            let log = self.hub.servers.log(&Site::Hub, &feed.kind);
            for event in &log[*had..] {
                let change = if event.is_deletion {
                    Change::Deleted
                } else {
                    Change::Watched
                };
                if let Some(object) = admitted(feed, &event.after) {
                    self.store.apply(feed, change(object));
                }
            }
            *had = log.len();
        }
        Ok(())
    }

    fn start(&mut self, feed: Feed) -> Result<(), Error> {
        let namespace: &str = match &feed.scope {
            Scope::Namespace(name) => name,
            _ => "",
        };
        self.hub.load(&feed.kind, namespace)?;
        let servers = &self.hub.servers;
        self.store.apply(&feed, Change::ListStarted);
        let listed = servers.list(&feed.site, &feed.kind);
        for object in listed.filter_map(|(_, stored)| admitted(&feed, stored)) {
            self.store.apply(&feed, Change::Listed(object));
        }
        let version = servers.version;
        self.store.apply(&feed, Change::ListEnded { version });
        let had = servers.log(&Site::Hub, &feed.kind).len();
        self.feeds.push((feed, had));
        Ok(())
    }
}

fn admitted(feed: &Feed, stored: &Stored) -> Option<std::sync::Arc<Object>> {
    let object = feed.decode(&stored.json).ok();
    object.filter(|object| feed.admits(object))
}
