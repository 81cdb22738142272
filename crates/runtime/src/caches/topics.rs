//! What a task can subscribe to, and whom a change of an object wakes.

use std::sync::Arc;

use flotilla_client::fingerprint;

use super::table::Delta;
use super::tasks::{Origin, TaskId, Tasks, Topic};
use crate::Object;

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
