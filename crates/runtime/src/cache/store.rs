//! Every cache of the process. A change to one wakes the tasks that read what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::ObjectId;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::table::{Delta, State, Table};
use super::tasks::{Tasks, Topic};
use super::{Facet, fingerprint};
use crate::{Catalog, Cause, Controller, Failure, Feed, Lane, Object, Site, TaskId, Unknown};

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
                .map(|feed| (feed.clone(), Table::default()))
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
        }
    }

    pub fn apply(&self, feed: &Feed, change: Change) {
        let mut inner = self.inner.lock();
        let Inner { tables, tasks, .. } = &mut *inner;
        let Some(table) = tables.get_mut(feed) else {
            return;
        };
        let was_synced = matches!(table.state, State::Synced);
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
            tasks.publish(fingerprint(feed));
        }
        deltas
            .iter()
            .for_each(|delta| self.announce(tasks, feed, delta));
        self.signal(&inner);
    }

    /// Lets planners see this process's own write before the watch brings it.
    pub(crate) fn written(&self, site: &Site, object: &Object) {
        let is_for_it = |feed: &&Feed| feed.site == *site && feed.kind == *object.kind();
        let first = Feed {
            site: site.clone(),
            kind: object.kind().clone(),
            scope: super::Scope::All,
        };
        let feeds: Vec<Feed> = self
            .inner
            .lock()
            .tables
            .range(first..)
            .map(|(feed, _)| feed)
            .take_while(is_for_it)
            .cloned()
            .collect();
        for feed in feeds.iter().filter(|feed| feed.admits(object)) {
            let Ok(cached) = Object::for_cache(feed, object.json()) else {
                continue;
            };
            let mut inner = self.inner.lock();
            if let Some(delta) = inner
                .tables
                .get_mut(feed)
                .and_then(|table| table.written(cached))
            {
                self.announce(&mut inner.tasks, feed, &delta);
            }
            self.signal(&inner);
        }
    }

    fn announce(&self, tasks: &mut Tasks, feed: &Feed, (before, after): &Delta) {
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
        let tags = before
            .iter()
            .chain(after)
            .flat_map(|side| &side.tags)
            .copied()
            .map(Query::Tagged);
        let places = [
            Query::One(&object.key),
            Query::Namespace(object.namespace()),
            Query::All,
        ];
        let source = fingerprint(feed);
        for query in tags.chain(places) {
            facets
                .iter()
                .for_each(|facet| tasks.publish(fingerprint((source, query, facet))));
        }
        let tags_of = |side: &Option<Arc<Object>>| side.as_ref().map(|object| object.tags.clone());
        let starts_to_terminate = object.is_terminating() && spec_changed;
        if let Some(object) = after
            .as_ref()
            .filter(|_| tags_of(before) != tags_of(after) || starts_to_terminate)
        {
            for (index, controller) in self.controllers.iter().enumerate() {
                if let Some((key, lane)) = controller.key_for(feed, object) {
                    tasks.seed(index, key, lane);
                }
            }
        }
    }

    /// Records what discovery found. A failure replaces nothing that was known.
    pub fn set_catalog(&self, site: &Site, found: Result<Catalog, Failure>) {
        let mut inner = self.inner.lock();
        let Inner {
            catalogs, tasks, ..
        } = &mut *inner;
        let slot = catalogs.entry(site.clone()).or_default();
        let found = found.map(Arc::new);
        match (&*slot, &found) {
            (Some(Ok(_)), Err(_)) => return,
            (Some(known), _) if *known == found => return,
            (Some(Ok(before)), Ok(after)) => {
                before.differences(after).for_each(|(group, kind)| {
                    tasks.publish(fingerprint((site, Some((group.as_str(), kind.as_str())))));
                });
            }
            _ => {}
        }
        tasks.publish(fingerprint((site, None::<(&str, &str)>)));
        *slot = Some(found);
        self.signal(&inner);
    }

    /// Reads a cache for a task, and subscribes the task to the answer under the same lock.
    pub(crate) fn query(
        &self,
        task: TaskId,
        feed: &Feed,
        (query, facet): (Query<'_>, Facet),
        read: &mut BTreeSet<Topic>,
    ) -> Result<Vec<Arc<Object>>, Unknown> {
        let mut inner = self.inner.lock();
        let Inner {
            tables,
            tasks,
            demands,
            ..
        } = &mut *inner;
        let table = tables.entry(feed.clone()).or_insert_with(|| {
            demands.push(Demand::Feed(feed.clone()));
            self.news.notify_one();
            Table::default()
        });
        table.idle_sweeps = 0;
        let source = fingerprint(feed);
        let synced = matches!(table.state, State::Synced);
        let topic = if synced {
            fingerprint((source, query, facet))
        } else {
            source
        };
        read.insert(topic);
        tasks.subscribe(task, topic);
        match (&table.state, query) {
            (State::Loading, _) => Err(Unknown::Pending),
            (State::Failed(failure), _) => {
                Err(Failure::new(failure.cause, format!("cannot list {feed}: {failure}")).into())
            }
            (_, Query::One(key)) => Ok(table.get(key).into_iter().cloned().collect()),
            (_, Query::Namespace(name)) => Ok(table.under(&format!("{name}/")).cloned().collect()),
            (_, Query::Tagged(tag)) => Ok(table.tagged(tag).cloned().collect()),
            (_, Query::All) => Ok(table.under("").cloned().collect()),
        }
    }

    /// Reads one object from whichever whole hub feed of its kind is running, and keeps none alive.
    pub(crate) fn query_if_watched(
        &self,
        task: TaskId,
        (id, facet): (&ObjectId, Facet),
        read: &mut BTreeSet<Topic>,
    ) -> Option<Arc<Object>> {
        let key = format!("{}/{}", id.namespace, id.name);
        let mut inner = self.inner.lock();
        let Inner { tables, tasks, .. } = &mut *inner;
        let (feed, object) = tables
            .iter()
            .take_while(|(feed, _)| feed.site == Site::Hub)
            .filter(|(feed, _)| feed.is_whole() && id.is(feed.kind.group(), feed.kind.name()))
            .find_map(|(feed, table)| Some((feed, table.get(&key)?)))?;
        let topic = fingerprint((fingerprint(feed), Query::One(&key), facet));
        read.insert(topic);
        tasks.subscribe(task, topic);
        Some(object.clone())
    }

    /// Reads a catalog for a task that cares about one group and kind of it, or about all.
    pub(crate) fn catalog(
        &self,
        task: TaskId,
        site: &Site,
        part: Option<(&str, &str)>,
        read: &mut BTreeSet<Topic>,
    ) -> Result<Arc<Catalog>, Unknown> {
        let slot = self.discovered(site);
        let topic = fingerprint((site, part.filter(|_| matches!(slot, Some(Ok(_))))));
        read.insert(topic);
        let mut inner = self.inner.lock();
        inner.tasks.subscribe(task, topic);
        if inner.catalogs.get(site) != Some(&slot) {
            inner.tasks.publish(topic);
        }
        Ok(slot.ok_or(Unknown::Pending)??)
    }

    /// What discovery last found on a server. The first call starts discovery there.
    pub fn discovered(&self, site: &Site) -> Option<Result<Arc<Catalog>, Failure>> {
        let mut inner = self.inner.lock();
        inner.idle_catalogs.remove(site);
        let Inner {
            catalogs, demands, ..
        } = &mut *inner;
        let slot = catalogs.entry(site.clone()).or_insert_with(|| {
            demands.push(Demand::Catalog(site.clone()));
            self.news.notify_one();
            None
        });
        slot.clone()
    }

    /// A cached object, for code that is not a planner and so is not woken by it.
    pub fn peek(&self, feed: &Feed, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.inner
            .lock()
            .tables
            .get(feed)?
            .get(&format!("{namespace}/{name}"))
            .cloned()
    }

    /// All of a cache or what it has under one tag, once it has loaded. It starts no watch.
    pub fn loaded(&self, feed: &Feed, tag: Option<super::Tag<'_>>) -> Option<Vec<Arc<Object>>> {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed)?;
        matches!(table.state, State::Synced).then(|| match tag {
            Some(tag) => table.tagged(fingerprint(tag)).cloned().collect(),
            None => table.under("").cloned().collect(),
        })
    }

    /// Whether the caches that keys come from have loaded.
    pub fn is_synced(&self) -> bool {
        let inner = self.inner.lock();
        let state = |feed| inner.tables.get(feed).map(|table| &table.state);
        self.sources
            .iter()
            .all(|feed| matches!(state(feed), Some(State::Synced)))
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

    /// Drops and returns the catalogs that nothing has read in two whole sweeps, which are those
    /// of members that have left.
    pub(crate) fn sweep_catalogs(&self) -> Vec<Site> {
        let mut inner = self.inner.lock();
        let Inner {
            catalogs,
            idle_catalogs,
            ..
        } = &mut *inner;
        for site in catalogs.keys() {
            *idle_catalogs.entry(site.clone()).or_default() += 1;
        }
        let unread = idle_catalogs.extract_if(.., |_, sweeps| *sweeps > 2);
        let unread: Vec<Site> = unread.map(|(site, _)| site).collect();
        catalogs.retain(|site, _| !unread.contains(site));
        unread
    }

    /// Makes a controller look after a key that no object brings.
    pub fn seed(&self, controller: usize, key: ObjectId) -> TaskId {
        let mut inner = self.inner.lock();
        let id = inner.tasks.seed(controller, key, Lane::default());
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

    /// Whether any interpreter script is installed, and so any planner might run one.
    pub(crate) fn has_scripts(&self) -> bool {
        let inner = self.inner.lock();
        let mut feeds = Feed::of::<flotilla_api::ResourceInterpreterCustomization>();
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
