//! The keys that each controller looks after, and what each of them read when it was last planned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flotilla_api::ObjectId;

use crate::{Lane, Memo};

/// One key of one controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub(crate) u64);

/// Stands for something that can be read and can change.
pub(crate) type Topic = u64;

pub(crate) struct Task {
    pub(crate) controller: usize,
    pub(crate) key: Arc<ObjectId>,
    pub(crate) lane: Lane,
    pub(crate) memo: Memo,
    /// Something that it read has changed since.
    pub(crate) stale: bool,
    topics: Vec<Topic>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    tasks: BTreeMap<TaskId, Task>,
    ids: HashMap<(usize, Arc<ObjectId>), TaskId>,
    readers: BTreeSet<(Topic, TaskId)>,
    pub(super) woken: Vec<TaskId>,
    issued: u64,
}

impl Tasks {
    pub(crate) fn get(&mut self, id: TaskId) -> Option<&mut Task> {
        self.tasks.get_mut(&id)
    }

    pub(super) fn ids(&self) -> Vec<TaskId> {
        self.tasks.keys().copied().collect()
    }

    /// Starts to look after a key, or wakes it.
    pub(super) fn seed(&mut self, controller: usize, key: ObjectId, lane: Lane) -> TaskId {
        let key = Arc::new(key);
        let id = *self
            .ids
            .entry((controller, key.clone()))
            .or_insert_with(|| {
                self.issued += 1;
                TaskId(self.issued)
            });
        let memo = Memo::default();
        let task = Task {
            controller,
            key,
            lane: lane.clone(),
            memo,
            stale: false,
            topics: Vec::new(),
        };
        self.tasks.entry(id).or_insert(task).lane = lane;
        self.wake(id);
        id
    }

    pub(crate) fn subscribe(&mut self, id: TaskId, topic: Topic) {
        if let Some(task) = self.tasks.get_mut(&id)
            && self.readers.insert((topic, id))
        {
            task.topics.push(topic);
        }
    }

    /// Drops the subscriptions that the last plan did not renew.
    pub(crate) fn keep_only(&mut self, id: TaskId, read: &BTreeSet<Topic>) {
        let Some(task) = self.tasks.get_mut(&id) else {
            return;
        };
        task.topics
            .retain(|topic| read.contains(topic) || !self.readers.remove(&(*topic, id)));
    }

    pub(super) fn publish(&mut self, topic: Topic) {
        let readers = self
            .readers
            .range((topic, TaskId(0))..=(topic, TaskId(u64::MAX)));
        for id in readers.map(|(_, id)| *id).collect::<Vec<_>>() {
            self.wake(id);
        }
    }

    fn wake(&mut self, id: TaskId) {
        if let Some(task) = self.tasks.get_mut(&id)
            && !std::mem::replace(&mut task.stale, true)
        {
            self.woken.push(id);
        }
    }

    pub(crate) fn forget(&mut self, id: TaskId) {
        self.keep_only(id, &BTreeSet::new());
        if let Some(task) = self.tasks.remove(&id) {
            self.ids.remove(&(task.controller, task.key));
        }
    }
}
