//! Every cache of the process, and who has read what. A change wakes the tasks that read it.

mod catalogs;
mod table;
mod tasks;
mod topics;

use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flotilla_api::ObjectId;
use flotilla_client::{Packer, fingerprint};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::catalogs::Catalogs;
use self::table::{Delta, Entry, State, Table};
pub use self::tasks::TaskId;
use self::tasks::{Origin, Tasks};
pub(crate) use self::topics::{Edit, Interest, Query, Reader};
use self::topics::{announce, topic};
use crate::index::fingerprint_of;
use crate::{
    Catalog, Cause, Change, Failure, Feed, Index, Indexer, Keys, Kind, Object, Site, Unknown,
};

/// A feed or a catalog that nothing has read for this many whole sweeps is dropped.
const IDLE_SWEEPS: u8 = 2;

/// Something that a planner wants to read and that nothing supplies yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Demand {
    Feed(Feed),
    Catalog(Site),
}

pub struct Caches {
    /// Signalled when there are new demands or woken tasks.
    pub(crate) news: Notify,
    /// These two are the [`Conventions`](crate::Conventions) of their names.
    status_in_spec: fn(&Object) -> u64,
    counts_deletions: fn(&Kind) -> bool,
    /// The feeds that are kept whether or not any plan reads them.
    sources: BTreeSet<Feed>,
    indexers: Vec<Indexer>,
    inner: Mutex<Inner>,
    /// One for each kind's objects on the hub, and one for its copies in all members.
    packers: Mutex<HashMap<(bool, Kind), Packer>>,
}

#[derive(Default)]
struct Inner {
    tables: BTreeMap<Feed, Table>,
    catalogs: Catalogs,
    demands: Vec<Demand>,
    tasks: Tasks,
}

/// Taking in what the servers say.
impl Caches {
    pub(crate) fn new(
        status_in_spec: fn(&Object) -> u64,
        counts_deletions: fn(&Kind) -> bool,
    ) -> Self {
        Self {
            news: Notify::new(),
            status_in_spec,
            counts_deletions,
            sources: BTreeSet::new(),
            indexers: Vec::new(),
            inner: Mutex::default(),
            packers: Mutex::default(),
        }
    }

    pub(crate) fn add_source(&mut self, feed: Feed) {
        self.table(&mut self.inner.lock(), &feed);
        self.sources.insert(feed);
    }

    /// Only objects that come after this are filed in the index.
    pub(crate) fn register(&mut self, indexer: Indexer) {
        if !self.indexers.iter().any(|it| it.name == indexer.name) {
            self.indexers.push(indexer);
        }
    }

    pub(crate) fn update(&self, feed: &Feed, change: Change) -> Vec<Edit> {
        let entry = |object| self.entry(feed, object);
        match change {
            Change::ListStarted => {
                self.begin_list(feed);
                Vec::new()
            }
            Change::Listed(object) => {
                let entry = entry(object);
                self.change(feed, |table| table.list(entry))
            }
            Change::Watched(object) => {
                let entry = entry(object);
                self.change(feed, |table| table.watched(entry))
            }
            Change::Deleted(object) => self.change(feed, |table| table.deleted(&object)),
            Change::ListEnded { version } => self.change(feed, |table| {
                table.state = State::Synced;
                table.end_list(version)
            }),
            Change::Failed(failure) => self.change(feed, |table| {
                // What was known stays the best knowledge through an outage, but not past its kind.
                if table.is_synced() && failure.cause != Cause::KindMissing {
                    return Vec::new();
                }
                table.state = State::Failed(failure);
                table.clear()
            }),
        }
    }

    fn begin_list(&self, feed: &Feed) {
        let tables = &mut self.inner.lock().tables;
        let Some(table) = tables.get_mut(feed) else {
            return;
        };
        table.begin_list();
        if table.is_synced() && feed.site == Site::Hub {
            let on_the_hub = tables.iter_mut().take_while(|(it, _)| it.site == Site::Hub);
            on_the_hub.for_each(|(_, table)| table.may_be_outdated = true);
        }
    }

    /// The feeds that hold an object of a write's response, and do not have that version yet.
    pub(crate) fn feeds_behind(&self, site: &Site, object: &Object) -> Vec<Feed> {
        let first = Feed::all(site, object.kind());
        let mut feeds: Vec<Feed> = (self.inner.lock().tables.range(first..))
            .take_while(|(feed, _)| feed.site == *site && feed.kind == *object.kind())
            .filter(|(_, table)| !table.holds(object.key(), object.resource_version()))
            .map(|(feed, _)| feed.clone())
            .collect();
        feeds.retain(|feed| feed.admits(object));
        feeds
    }

    /// Like [`Caches::update`], for the response to a write.
    pub(crate) fn take_response(&self, feed: &Feed, object: Arc<Object>) -> Vec<Edit> {
        let entry = self.entry(feed, object);
        self.change(feed, |table| table.written(entry))
    }

    /// Takes in a watch event, unread, if it only repeats the response to a write.
    pub fn skips_echo(&self, feed: &Feed, key: &str, version: &str) -> bool {
        let mut inner = self.inner.lock();
        let table = inner.tables.get_mut(feed);
        let table = table.filter(|table| table.holds(key, version));
        let skipped = table.map(|table| table.watch_reached(version.parse().unwrap_or_default()));
        skipped.is_some()
    }

    /// Records what discovery found. A failure replaces nothing that was known.
    pub fn set_catalog(&self, site: &Site, found: Result<Catalog, Failure>) {
        let inner = &mut *self.inner.lock();
        inner.catalogs.set(site, found, &mut inner.tasks);
        self.signal(&inner.tasks);
    }

    /// Indexes an object and, unless its supplier still holds it, compresses it.
    fn entry(&self, feed: &Feed, mut object: Arc<Object>) -> Entry {
        let is_on_hub = feed.site == Site::Hub;
        let (keys, status) = match is_on_hub {
            true => (
                Keys::of(&object, &self.indexers),
                (self.status_in_spec)(&object),
            ),
            false => Default::default(),
        };
        if let Some(object) = Arc::get_mut(&mut object) {
            let mut packers = self.packers.lock();
            object.pack(packers.entry((is_on_hub, feed.kind.clone())).or_default());
        }
        Entry {
            keys: keys.into(),
            spec: object.spec_fingerprint() ^ status,
            object,
        }
    }

    /// Changes a table, and wakes those who read what has changed.
    fn change<D>(&self, feed: &Feed, act: impl FnOnce(&mut Table) -> D) -> Vec<Edit>
    where
        D: IntoIterator<Item = Delta>,
    {
        let Inner { tables, tasks, .. } = &mut *self.inner.lock();
        let Some(table) = tables.get_mut(feed) else {
            return Vec::new();
        };
        let state = table.state.clone();
        let origin = match state {
            State::Loading => Origin::Loaded,
            _ => Origin::Change,
        };
        let deltas = act(table);
        if table.state != state {
            tasks.publish(table.source, origin);
        }
        let announce = |delta| announce(tasks, table.source, delta, origin);
        let edits = deltas.into_iter().filter_map(announce).collect();
        self.signal(tasks);
        edits
    }

    fn signal(&self, tasks: &Tasks) {
        if !tasks.woken.is_empty() {
            self.news.notify_one();
        }
    }
}

/// Reading for a task. Each read subscribes the task to its answer, under the same lock.
impl Caches {
    /// The first read of a feed asks for it to be supplied.
    fn table<'a>(&self, inner: &'a mut Inner, feed: &Feed) -> (&'a Table, &'a mut Tasks) {
        let table = inner.tables.entry(feed.clone()).or_insert_with(|| {
            inner.demands.push(Demand::Feed(feed.clone()));
            self.news.notify_one();
            Table::of(feed, (self.counts_deletions)(&feed.kind))
        });
        table.idle_sweeps = 0;
        (table, &mut inner.tasks)
    }

    pub(crate) fn query(
        &self,
        reader: &mut Reader,
        feed: &Feed,
        query: Query<'_>,
        interest: Interest,
    ) -> Result<Vec<Arc<Object>>, Unknown> {
        let mut inner = self.inner.lock();
        let (table, tasks) = self.table(&mut inner, feed);
        // What a list has shown is known, though the list goes on. Only an absence is not.
        let is_listed = matches!(query, Query::One(key) if table.get(key).is_some());
        if !table.is_synced() && !is_listed {
            reader.subscribe(tasks, table.source);
            let State::Failed(failure) = &table.state else {
                return Err(Unknown::Pending);
            };
            let message = format!("cannot list {feed}: {failure}");
            return Err(Failure::new(failure.cause, message).into());
        }
        if interest != Interest::Nothing {
            reader.subscribe(tasks, topic(table.source, query, interest));
        }
        Ok(match query {
            Query::One(key) => table.get(key).into_iter().cloned().collect(),
            Query::Namespace(name) => table.under(&format!("{name}/")).cloned().collect(),
            Query::Indexed(key) => table.indexed(key).cloned().collect(),
            Query::All => table.under("").cloned().collect(),
        })
    }

    /// What to look a key up by. `None` if the feed has no such index.
    pub(crate) fn index_key<I: Index>(&self, feed: &Feed, key: I) -> Option<u64> {
        let is_registered = self.indexers.iter().any(|it| it.name == type_name::<I>());
        (is_registered && feed.site == Site::Hub).then(|| fingerprint_of(key))
    }

    /// Narrows what a task has read under an index key from the whole objects to their specs.
    pub(crate) fn narrow(&self, reader: &mut Reader, feed: &Feed, key: u64) {
        let [whole, spec] = [Interest::Whole, Interest::Spec]
            .map(|interest| topic(fingerprint(feed), Query::Indexed(key), interest));
        if reader.topics.contains(&whole) {
            reader.topics.retain(|topic| *topic != whole);
            reader.subscribe(&mut self.inner.lock().tasks, spec);
        }
    }

    /// Reads one object from whichever whole hub feed of its kind is running, and keeps none alive.
    pub(crate) fn query_if_watched(
        &self,
        reader: &mut Reader,
        id: &ObjectId,
        interest: Interest,
    ) -> Option<Arc<Object>> {
        let key = format!("{}/{}", id.namespace, id.name);
        let Inner { tables, tasks, .. } = &mut *self.inner.lock();
        let (source, object) = tables
            .iter()
            .take_while(|(feed, _)| feed.site == Site::Hub)
            .filter(|(feed, _)| feed.is_whole() && id.is(feed.kind.group(), feed.kind.name()))
            .find_map(|(_, table)| Some((table.source, table.get(&key)?)))?;
        reader.subscribe(tasks, topic(source, Query::One(&key), interest));
        Some(object.clone())
    }

    /// Reads a catalog for a task that cares about one group and kind of it, or about all.
    pub(crate) fn catalog(
        &self,
        reader: &mut Reader,
        site: &Site,
        kind: Option<(&str, &str)>,
    ) -> Result<Arc<Catalog>, Unknown> {
        let mut inner = self.inner.lock();
        let found = self.read_catalog(&mut inner, site);
        let kind = kind.filter(|_| matches!(found, Some(Ok(_))));
        reader.subscribe(&mut inner.tasks, catalogs::topic(site, kind));
        Ok(found.ok_or(Unknown::Pending)??)
    }

    fn read_catalog(&self, inner: &mut Inner, site: &Site) -> catalogs::Discovered {
        inner.catalogs.read(site, || {
            inner.demands.push(Demand::Catalog(site.clone()));
            self.news.notify_one();
        })
    }
}

/// Reading without a subscription, and so mostly for code that is not a planner.
impl Caches {
    /// What discovery last found on a server. The first call starts discovery there.
    pub fn discovered(&self, site: &Site) -> Option<Result<Arc<Catalog>, Failure>> {
        self.read_catalog(&mut self.inner.lock(), site)
    }

    pub fn peek(&self, feed: &Feed, namespace: &str, name: &str) -> Option<Arc<Object>> {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed)?;
        table.get(&format!("{namespace}/{name}")).cloned()
    }

    /// All of a cache, once it has loaded. It starts no watch.
    pub fn peek_all(&self, feed: &Feed) -> Option<Vec<Arc<Object>>> {
        self.if_synced(feed, |table| table.under("").cloned().collect())
    }

    /// Like [`Caches::peek_all`], for what a key finds in an index that is registered.
    pub fn peek_by_index(&self, feed: &Feed, key: impl Index) -> Option<Vec<Arc<Object>>> {
        let key = self.index_key(feed, key)?;
        self.if_synced(feed, |table| table.indexed(key).cloned().collect())
    }

    /// Whether a cache that has loaded holds anything under an index key.
    pub(crate) fn has_indexed(&self, feed: &Feed, key: u64) -> bool {
        self.if_synced(feed, |table| table.indexed(key).next().is_some()) == Some(true)
    }

    pub(crate) fn has_objects(&self, feed: &Feed) -> bool {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed);
        table.is_some_and(|table| table.under("").next().is_some())
    }

    pub(crate) fn may_be_outdated(&self, feed: &Feed) -> bool {
        self.if_synced(feed, |table| table.may_be_outdated) == Some(true)
    }

    pub(crate) fn deletions(&self, feed: &Feed, namespace: &str) -> u64 {
        let inner = self.inner.lock();
        let counts = inner.tables.get(feed).and_then(|it| it.deletions.as_ref());
        counts.and_then(|it| it.get(namespace)).map_or(0, |it| *it)
    }

    fn if_synced<R>(&self, feed: &Feed, read: impl FnOnce(&Table) -> R) -> Option<R> {
        let inner = self.inner.lock();
        inner.tables.get(feed).filter(|it| it.is_synced()).map(read)
    }

    /// Whether the caches that keys come from have loaded.
    pub fn is_synced(&self) -> bool {
        (self.sources.iter()).all(|feed| self.if_synced(feed, |_| ()).is_some())
    }

    /// Whether any cache has yet to hear from its server.
    pub(crate) fn is_loading(&self) -> bool {
        let inner = self.inner.lock();
        inner.tables.values().any(|it| it.state == State::Loading) || inner.catalogs.are_loading()
    }
}

/// For the engine or the model, which runs the tasks.
impl Caches {
    pub fn take_demands(&self) -> Vec<Demand> {
        std::mem::take(&mut self.inner.lock().demands)
    }

    pub fn take_woken(&self) -> Vec<TaskId> {
        std::mem::take(&mut self.inner.lock().tasks.woken)
    }

    /// Whether something that a task read has changed since its last plan.
    pub fn is_stale(&self, id: TaskId) -> bool {
        self.with_tasks(|tasks| tasks.get(id).is_some_and(|task| task.stale))
    }

    /// Starts a sweep: returns every task, to be planned again, and drops and returns the feeds
    /// that no plan reads any more.
    pub fn sweep(&self) -> (Vec<TaskId>, Vec<Feed>) {
        let mut inner = self.inner.lock();
        let unread = inner.tables.extract_if(.., |feed, table| {
            table.idle_sweeps = table.idle_sweeps.saturating_add(1);
            table.idle_sweeps > IDLE_SWEEPS && !self.sources.contains(feed)
        });
        let unread = unread.map(|(feed, _)| feed).collect();
        (inner.tasks.ids(), unread)
    }

    /// Drops and returns the catalogs that nothing reads any more: those of members that have left.
    pub(crate) fn sweep_catalogs(&self) -> Vec<Site> {
        self.inner.lock().catalogs.sweep(IDLE_SWEEPS)
    }

    pub(crate) fn with_tasks<R>(&self, act: impl FnOnce(&mut Tasks) -> R) -> R {
        let tasks = &mut self.inner.lock().tasks;
        let result = act(tasks);
        self.signal(tasks);
        result
    }
}
