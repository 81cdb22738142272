//! What the queue needs to know of a task.

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;

use super::pool::Urgency;
use crate::{Lane, Store, TaskId};

/// A controller's name, and the pool of a [`Lane`].
pub(super) type PoolId = (&'static str, Arc<str>);

#[derive(Clone)]
pub(super) struct Job {
    pub(super) task: TaskId,
    pub(super) controller: &'static str,
    pub(super) key: Arc<ObjectId>,
    pub(super) lane: Lane,
    pub(super) workers: usize,
    pub(super) pace: Duration,
    /// Something that it read has changed since its last plan.
    pub(super) stale: bool,
    /// The resource version at which a first list showed its key, if nothing else has woken it.
    pub(super) found_at: Option<u64>,
}

impl Job {
    pub(super) fn of(store: &Store, id: TaskId) -> Option<Self> {
        store.caches.with_tasks(|tasks| {
            let task = tasks.get(id)?;
            let controller = store.controllers.get(task.controller)?;
            Some(Self {
                task: id,
                controller: controller.name(),
                key: task.key.clone(),
                lane: task.lane.clone(),
                workers: controller.workers(),
                pace: controller.pace(),
                stale: task.stale,
                found_at: task.found_at,
            })
        })
    }

    /// Of a task that has been woken. A pool of one worker has none to spare for the background,
    /// and goes by priority, so what it found at the start cannot wait there.
    pub(super) fn urgency(&self) -> Urgency {
        match self.found_at {
            Some(_) if self.workers > 1 => Urgency::Background,
            _ => Urgency::Change,
        }
    }

    pub(super) fn pool(&self) -> PoolId {
        (self.controller, self.lane.pool.clone())
    }

    pub(super) fn waits_only_for_the_hub(&self) -> bool {
        self.lane.pool.is_empty()
    }
}
