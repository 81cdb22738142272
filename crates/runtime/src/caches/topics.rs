//! What a task can subscribe to, and whom a change of an object wakes.

use std::sync::Arc;

use flotilla_client::fingerprint;

use super::table::Delta;
use super::tasks::{Origin, TaskId, Tasks, Topic};
use crate::{Feed, Kind, Object, Site};

/// Which objects of one cache a read asks for.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Query<'a> {
    /// By `namespace/name`.
    One(&'a str),
    Namespace(&'a str),
    Indexed(u64),
    All,
}

/// Which changes of an object wake its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Interest {
    Whole,
    Spec,
    Nothing,
}

/// A task that reads, and the topics that its present plan has subscribed to.
pub(crate) struct Reader {
    pub(crate) task: TaskId,
    pub(crate) topics: Vec<Topic>,
}

impl Reader {
    pub(super) fn subscribe(&mut self, tasks: &mut Tasks, topic: Topic) {
        self.topics.push(topic);
        tasks.subscribe(self.task, topic);
    }

    pub(crate) fn await_list(&mut self, tasks: &mut Tasks, kind: &Kind) {
        self.subscribe(tasks, end_of_list(&Site::Hub, kind));
    }
}

impl Tasks {
    pub(crate) fn announce_list(&mut self, feed: &Feed) {
        self.publish(end_of_list(&feed.site, &feed.kind), Origin::Change);
    }
}

/// An object that has appeared, or whose spec has changed.
pub(crate) struct Edit {
    pub(crate) object: Arc<Object>,
    pub(crate) is_new: bool,
    /// It was there before the cache was.
    pub(crate) is_from_first_list: bool,
}

/// Stands for the answer to a query of the table with this `source`.
pub(super) fn topic(source: u64, query: Query<'_>, interest: Interest) -> Topic {
    fingerprint((source, query, interest))
}

/// Stands for the end of a list of a kind, in any version.
fn end_of_list(site: &Site, kind: &Kind) -> Topic {
    fingerprint(("listed", site, kind.group(), kind.name()))
}

/// Wakes the readers of every query whose answer has changed.
pub(super) fn announce(
    tasks: &mut Tasks,
    source: u64,
    delta: Delta,
    origin: Origin,
) -> Option<Edit> {
    let (before, after) = delta;
    let is_edit = before.as_ref().map(|it| it.spec) != after.as_ref().map(|it| it.spec);
    let object = &after.as_ref().or(before.as_ref())?.object;
    let [old, new] = [&before, &after].map(|side| side.as_ref().map(|it| &*it.keys));
    let keys = new.into_iter().chain(old.filter(|_| old != new)).flatten();
    let places = [
        Query::One(object.key()),
        Query::Namespace(object.namespace()),
        Query::All,
    ];
    for query in keys.copied().map(Query::Indexed).chain(places) {
        tasks.publish(topic(source, query, Interest::Whole), origin);
        if is_edit {
            tasks.publish(topic(source, query, Interest::Spec), origin);
        }
    }
    after.filter(|_| is_edit).map(|entry| Edit {
        object: entry.object,
        is_new: before.is_none(),
        is_from_first_list: origin == Origin::Loaded,
    })
}
