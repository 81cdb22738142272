//! The keys that each controller looks after, and what each of them read when it was last planned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flotilla_api::ObjectId;

use crate::pacing::Pacing;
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
    pub(crate) pacing: Pacing,
    /// Something that it read has changed since.
    pub(crate) stale: bool,
    /// Set while its key was only found in a first list and is yet to be planned: the highest
    /// resource version that it was found at.
    pub(crate) found_at: Option<u64>,
    /// Sorted.
    topics: Vec<Topic>,
}

/// Why tasks are woken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Change,
    /// A cache has read what was there before.
    Loaded,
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
    pub(crate) fn seed(
        &mut self,
        controller: usize,
        (key, lane): (ObjectId, Lane),
        found_at: Option<u64>,
    ) -> TaskId {
        let key = Arc::new(key);
        let id = *self
            .ids
            .entry((controller, key.clone()))
            .or_insert_with(|| {
                self.issued += 1;
                TaskId(self.issued)
            });
        let task = self.tasks.entry(id).or_insert_with(|| Task {
            controller,
            key,
            lane: lane.clone(),
            memo: Memo::default(),
            pacing: Pacing::default(),
            stale: false,
            found_at,
            topics: Vec::new(),
        });
        task.lane = lane;
        task.found_at = task.found_at.and(task.found_at.max(found_at));
        self.wake(id, found_at.map_or(Origin::Change, |_| Origin::Loaded));
        id
    }

    /// Like [`Tasks::seed`], after an edit. A task that has been planned is left alone, unless its
    /// lane changes: if the edit concerns it, it is woken by what it read.
    pub(crate) fn edited(
        &mut self,
        controller: usize,
        (key, lane): (ObjectId, Lane),
        found_at: Option<u64>,
    ) {
        let id = self.ids.get(&(controller, Arc::new(key.clone())));
        let task = id.and_then(|id| self.tasks.get(id));
        if task.is_none_or(|task| task.found_at.is_some() || task.lane != lane) {
            self.seed(controller, (key, lane), found_at);
        }
    }

    pub(crate) fn subscribe(&mut self, id: TaskId, topic: Topic) {
        if let Some(task) = self.tasks.get_mut(&id)
            && let Err(at) = task.topics.binary_search(&topic)
        {
            task.topics.insert(at, topic);
            self.readers.insert((topic, id));
        }
    }

    /// Drops the subscriptions that the last plan did not renew.
    pub(crate) fn keep_only(&mut self, id: TaskId, mut read: Vec<Topic>) {
        let Some(task) = self.tasks.get_mut(&id) else {
            return;
        };
        read.sort_unstable();
        task.topics.retain(|topic| {
            read.binary_search(topic).is_ok() || !self.readers.remove(&(*topic, id))
        });
    }

    pub(super) fn publish(&mut self, topic: Topic, origin: Origin) {
        let readers = self
            .readers
            .range((topic, TaskId(0))..=(topic, TaskId(u64::MAX)));
        for id in readers.map(|(_, id)| *id).collect::<Vec<_>>() {
            self.wake(id, origin);
        }
    }

    fn wake(&mut self, id: TaskId, origin: Origin) {
        let Some(task) = self.tasks.get_mut(&id) else {
            return;
        };
        let is_promoted = task
            .found_at
            .take_if(|_| origin == Origin::Change)
            .is_some();
        if !std::mem::replace(&mut task.stale, true) || is_promoted {
            self.woken.push(id);
        }
    }

    pub(crate) fn forget(&mut self, id: TaskId) {
        self.keep_only(id, Vec::new());
        if let Some(task) = self.tasks.remove(&id) {
            self.ids.remove(&(task.controller, task.key));
        }
    }
}
