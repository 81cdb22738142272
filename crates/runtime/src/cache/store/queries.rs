//! Reads of the caches. Those for a task subscribe it to their answers.

use std::sync::Arc;

use flotilla_api::ObjectId;

use super::{Demand, Inner, Query, Store};
use crate::cache::table::{State, Table};
use crate::cache::tasks::Topic;
use crate::cache::{Facet, fingerprint};
use crate::{Failure, Feed, Object, Site, Tag, TaskId, Unknown};

impl Store {
    /// Reads a cache for a task, and subscribes the task to the answer under the same lock.
    pub(crate) fn query(
        &self,
        task: TaskId,
        feed: &Feed,
        (query, facet): (Query<'_>, Facet),
        read: &mut Vec<Topic>,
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
            Table::of(feed)
        });
        table.idle_sweeps = 0;
        // What a list has shown is known, though the list goes on. Only an absence is not.
        let is_known = matches!(table.state, State::Synced)
            || matches!(query, Query::One(key) if table.get(key).is_some());
        let topic = if is_known {
            fingerprint((table.source, query, facet))
        } else {
            table.source
        };
        read.push(topic);
        tasks.subscribe(task, topic);
        match (&table.state, query) {
            (State::Loading, _) if !is_known => Err(Unknown::Pending),
            (State::Failed(failure), _) if !is_known => {
                Err(Failure::new(failure.cause, format!("cannot list {feed}: {failure}")).into())
            }
            (_, Query::One(key)) => Ok(table.get(key).into_iter().cloned().collect()),
            (_, Query::Namespace(name)) => Ok(table.under(&format!("{name}/")).cloned().collect()),
            (_, Query::Tagged(tag)) => Ok(table.tagged(tag).cloned().collect()),
            (_, Query::All) => Ok(table.under("").cloned().collect()),
        }
    }

    /// Whether a cache that has loaded holds anything under a tag. It subscribes to nothing.
    pub(crate) fn has_tagged(&self, feed: &Feed, tag: u64) -> bool {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed);
        table.is_some_and(|it| matches!(it.state, State::Synced) && it.tagged(tag).next().is_some())
    }

    pub(crate) fn departures(&self, feed: &Feed, namespace: &str) -> u64 {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed);
        let count = table.and_then(|table| table.departures.get(namespace));
        count.copied().unwrap_or_default()
    }

    /// Narrows what a task has read under a tag from the whole objects to their specs.
    pub(crate) fn narrow(&self, task: TaskId, feed: &Feed, tag: u64, read: &mut [Topic]) {
        let [whole, spec] = [Facet::Whole, Facet::Spec]
            .map(|facet| fingerprint((fingerprint(feed), Query::Tagged(tag), facet)));
        for topic in read.iter_mut().filter(|topic| **topic == whole) {
            *topic = spec;
            self.inner.lock().tasks.subscribe(task, spec);
        }
    }

    /// Reads one object from whichever whole hub feed of its kind is running, and keeps none alive.
    pub(crate) fn query_if_watched(
        &self,
        task: TaskId,
        (id, facet): (&ObjectId, Facet),
        read: &mut Vec<Topic>,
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
        read.push(topic);
        tasks.subscribe(task, topic);
        Some(object.clone())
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
    pub fn loaded(&self, feed: &Feed, tag: Option<Tag<'_>>) -> Option<Vec<Arc<Object>>> {
        let inner = self.inner.lock();
        let table = inner.tables.get(feed)?;
        matches!(table.state, State::Synced).then(|| match tag {
            Some(tag) => table.tagged(fingerprint(tag)).cloned().collect(),
            None => table.under("").cloned().collect(),
        })
    }
}
