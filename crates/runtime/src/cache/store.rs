//! Every cache of the process. A change to one wakes the tasks that read what changed.

mod catalogs;
mod queries;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flotilla_api::ObjectId;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::packing::Packer;
use super::table::{Delta, State, Table};
use super::tasks::{News, Tasks};
use super::{Facet, fingerprint};
use crate::{Catalog, Cause, Controller, Failure, Feed, Kind, Lane, Object, Site, TaskId};

/// What a feed tells its cache.
#[derive(Debug)]
pub enum Change {
    ListStarted,
    Listed(Object),
    ListEnded { version: u64 },
    Watched(Object),
    Deleted(Object),
    Failed(Failure),
}

/// Something that a planner wants to read and that nothing supplies yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Demand {
    Feed(Feed),
    Catalog(Site),
}

/// A read of one cache.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Query<'a> {
    /// By `namespace/name`.
    One(&'a str),
    Namespace(&'a str),
    Tagged(u64),
    All,
}

pub struct Store {
    pub(crate) controllers: Vec<Arc<dyn Controller>>,
    pub(crate) started: Timestamp,
    /// The cluster whose agent this process is.
    pub(crate) agent: Option<String>,
    /// Signalled when there are new demands or woken tasks.
    pub(crate) news: Notify,
    sources: BTreeSet<Feed>,
    inner: Mutex<Inner>,
    /// One for each kind's objects on the hub, and one for its copies in all members.
    packers: Mutex<HashMap<(bool, Kind), Packer>>,
}

#[derive(Default)]
struct Inner {
    tables: BTreeMap<Feed, Table>,
    /// Absent until demanded, and `None` until discovered.
    catalogs: BTreeMap<Site, Option<Result<Arc<Catalog>, Failure>>>,
    /// The sweeps since each catalog was last read, for those that were not read since the last.
    idle_catalogs: BTreeMap<Site, u8>,
    demands: Vec<Demand>,
    tasks: Tasks,
}

impl Store {
    pub fn new(controllers: Vec<Arc<dyn Controller>>, started: Timestamp) -> Self {
        let sources: BTreeSet<Feed> = controllers.iter().flat_map(|c| c.sources()).collect();
        let inner = Inner {
            tables: sources
                .iter()
                .map(|feed| (feed.clone(), Table::of(feed)))
                .collect(),
            demands: sources.iter().cloned().map(Demand::Feed).collect(),
            ..Inner::default()
        };
        Self {
            controllers,
            started,
            agent: None,
            news: Notify::new(),
            sources,
            inner: Mutex::new(inner),
            packers: Mutex::default(),
        }
    }

    pub fn apply(&self, feed: &Feed, mut change: Change) {
        if let Change::Listed(object) | Change::Watched(object) = &mut change {
            self.pack(feed, object);
        }
        let mut inner = self.inner.lock();
        let Inner { tables, tasks, .. } = &mut *inner;
        let Some(table) = tables.get_mut(feed) else {
            return;
        };
        let was_synced = matches!(table.state, State::Synced);
        let news = match table.state {
            State::Loading => News::Loaded,
            _ => News::Change,
        };
        let mut next_state = None;
        let deltas: Vec<Delta> = match change {
            Change::ListStarted => {
                table.begin_list();
                Vec::new()
            }
            Change::Listed(object) => table.list(object).into_iter().collect(),
            Change::Watched(object) => table.watched(object).into_iter().collect(),
            Change::Deleted(object) => table.deleted(&object).into_iter().collect(),
            Change::ListEnded { version } => {
                next_state = (!was_synced).then_some(State::Synced);
                table.end_list(version)
            }
            // What was known stays the best knowledge through an outage, but not past its kind.
            Change::Failed(failure) if was_synced && failure.cause != Cause::KindMissing => {
                Vec::new()
            }
            Change::Failed(failure) => {
                let is_known = matches!(&table.state, State::Failed(known) if *known == failure);
                next_state = (!is_known).then_some(State::Failed(failure));
                table.clear()
            }
        };
        if let Some(state) = next_state {
            table.state = state;
            tasks.publish(table.source, news);
        }
        deltas
            .iter()
            .for_each(|delta| self.announce(tasks, feed, delta, news));
        self.signal(&inner);
    }

    fn pack(&self, feed: &Feed, object: &mut Object) {
        let mut packers = self.packers.lock();
        let packer = packers.entry((feed.site == Site::Hub, feed.kind.clone()));
        packer.or_default().pack(&mut object.json);
    }

    /// Takes in a watch event, unread, if it only repeats the response to a write.
    pub(crate) fn skips_echo(&self, feed: &Feed, key: &str, version: &str) -> bool {
        let mut inner = self.inner.lock();
        let table = inner.tables.get_mut(feed);
        let table = table.filter(|table| table.holds(key, version));
        let skipped = table.map(|table| table.watch_reached(version.parse().unwrap_or_default()));
        skipped.is_some()
    }

    /// Lets planners see this process's own write before the watch brings it.
    pub(crate) fn written(&self, site: &Site, object: &Object) {
        let first = Feed {
            site: site.clone(),
            kind: object.kind().clone(),
            scope: super::Scope::All,
        };
        let feeds: Vec<Feed> = (self.inner.lock().tables.range(first..))
            .take_while(|(feed, _)| feed.site == *site && feed.kind == *object.kind())
            .filter(|(_, table)| !table.holds(&object.key, object.resource_version()))
            .map(|(feed, _)| feed.clone())
            .collect();
        for feed in feeds.iter().filter(|feed| feed.admits(object)) {
            let Ok(mut cached) = Object::for_cache(feed, &object.json()) else {
                continue;
            };
            self.pack(feed, &mut cached);
            let mut inner = self.inner.lock();
            if let Some(delta) = inner
                .tables
                .get_mut(feed)
                .and_then(|table| table.written(cached))
            {
                self.announce(&mut inner.tasks, feed, &delta, News::Change);
            }
            self.signal(&inner);
        }
    }

    fn announce(&self, tasks: &mut Tasks, feed: &Feed, (before, after): &Delta, news: News) {
        let print = |side: &Option<Arc<Object>>| side.as_ref().map(|object| object.spec_print);
        let spec_changed = print(before) != print(after);
        let facets: &[Facet] = if spec_changed {
            &[Facet::Whole, Facet::Spec]
        } else {
            &[Facet::Whole]
        };
        let Some(object) = after.as_ref().or(before.as_ref()) else {
            return;
        };
        let [old_tags, new_tags] = [before, after].map(|side| side.as_ref().map(|it| &*it.tags));
        let is_retagged = old_tags != new_tags;
        let tags = new_tags.into_iter().chain(old_tags.filter(|_| is_retagged));
        let tags = tags.flatten().copied().map(Query::Tagged);
        let places = [
            Query::One(&object.key),
            Query::Namespace(object.namespace()),
            Query::All,
        ];
        let source = fingerprint(feed);
        for query in tags.chain(places) {
            for facet in facets {
                tasks.publish(fingerprint((source, query, facet)), news);
            }
        }
        if after.is_none() || !spec_changed {
            return;
        }
        for (index, controller) in self.controllers.iter().enumerate() {
            let Some((key, lane)) = controller.key_for(feed, object) else {
                continue;
            };
            if is_retagged || object.is_terminating() {
                // Every tenant waits for the clusters and namespaces, so those never wait.
                let may_wait = news == News::Loaded && !key.namespace.is_empty();
                tasks.seed(index, (key, lane), object.sequence().filter(|_| may_wait));
            } else {
                tasks.wake_if_unplanned(index, key, news);
            }
        }
    }

    /// Whether the caches that keys come from have loaded.
    pub fn is_synced(&self) -> bool {
        let inner = self.inner.lock();
        let state = |feed| inner.tables.get(feed).map(|table| &table.state);
        self.sources
            .iter()
            .all(|feed| matches!(state(feed), Some(State::Synced)))
    }

    /// Whether any cache has yet to hear from its server.
    pub(crate) fn is_loading(&self) -> bool {
        let inner = self.inner.lock();
        let mut states = inner.tables.values().map(|table| &table.state);
        states.any(|it| matches!(it, State::Loading))
            || inner.catalogs.values().any(Option::is_none)
    }

    pub fn take_demands(&self) -> Vec<Demand> {
        std::mem::take(&mut self.inner.lock().demands)
    }

    pub fn take_woken(&self) -> Vec<TaskId> {
        std::mem::take(&mut self.inner.lock().tasks.woken)
    }

    /// Starts a sweep: returns every task, to be planned again, and drops and returns the feeds
    /// that no plan has read in two whole sweeps.
    pub fn sweep(&self) -> (Vec<TaskId>, Vec<Feed>) {
        let mut inner = self.inner.lock();
        let mut unread = Vec::new();
        inner.tables.retain(|feed, table| {
            table.idle_sweeps = table.idle_sweeps.saturating_add(1);
            let keep = table.idle_sweeps <= 2 || self.sources.contains(feed);
            unread.extend((!keep).then(|| feed.clone()));
            keep
        });
        (inner.tasks.ids(), unread)
    }

    /// Makes a controller look after a key that no object brings.
    pub fn seed(&self, controller: usize, key: ObjectId) -> TaskId {
        let mut inner = self.inner.lock();
        let id = inner.tasks.seed(controller, (key, Lane::default()), None);
        self.signal(&inner);
        id
    }

    /// The controller, key and lane of a task that still exists.
    pub fn describe(&self, id: TaskId) -> Option<(&Arc<dyn Controller>, Arc<ObjectId>, Lane)> {
        self.with_tasks(|tasks| {
            let task = tasks.get(id)?;
            Some((
                self.controllers.get(task.controller)?,
                task.key.clone(),
                task.lane.clone(),
            ))
        })
    }

    /// Whether something that a task read has changed since its last plan.
    pub fn is_stale(&self, id: TaskId) -> bool {
        self.with_tasks(|tasks| tasks.get(id).is_some_and(|task| task.stale))
    }

    /// Whether there is any script or override policy, and so any planner might run one.
    pub(crate) fn has_scripts_or_overrides(&self) -> bool {
        let inner = self.inner.lock();
        let mut feeds = Feed::of::<flotilla_api::ResourceInterpreterCustomization>()
            .chain(Feed::of::<flotilla_api::OverridePolicy>());
        feeds.any(|feed| {
            inner
                .tables
                .get(&feed)
                .is_some_and(|table| table.under("").next().is_some())
        })
    }

    pub(crate) fn with_tasks<R>(&self, act: impl FnOnce(&mut Tasks) -> R) -> R {
        act(&mut self.inner.lock().tasks)
    }

    fn signal(&self, inner: &Inner) {
        if !inner.tasks.woken.is_empty() {
            self.news.notify_one();
        }
    }
}
