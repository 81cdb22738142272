//! The caches of a process together with its controllers, whose keys come from them.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_api::ObjectId;
use jiff::Timestamp;

use crate::caches::Edit;
use crate::{Caches, Change, Controller, Conventions, Feed, Lane, Object, Site, TaskId};

pub struct Store {
    pub(crate) conventions: &'static Conventions,
    pub(crate) controllers: Vec<Arc<dyn Controller>>,
    pub(crate) started: Timestamp,
    /// The cluster whose agent this process is.
    pub(crate) agent: Option<String>,
    pub caches: Caches,
}

impl Store {
    pub fn new(
        conventions: &'static Conventions,
        controllers: Vec<Arc<dyn Controller>>,
        started: Timestamp,
    ) -> Self {
        let mut store = Self {
            conventions,
            controllers: Vec::new(),
            started,
            agent: None,
            caches: Caches::new(conventions.status_in_spec, conventions.counts_deletions),
        };
        for indexer in (conventions.indexes)() {
            store.caches.register(indexer);
        }
        controllers.into_iter().for_each(|it| store.add(it));
        store
    }

    /// The same store for the agent of one member, whose watches are [narrowed](Store::watched_as).
    #[must_use]
    pub fn for_agent(self, cluster: &str) -> Self {
        Self {
            agent: Some(cluster.to_owned()),
            ..self
        }
    }

    pub(crate) fn add(&mut self, controller: Arc<dyn Controller>) {
        for indexer in controller.indexes() {
            self.caches.register(indexer);
        }
        for feed in controller.sources() {
            self.caches.add_source(feed);
        }
        self.controllers.push(controller);
    }

    /// What to watch on the server in order to supply a feed.
    pub fn watched_as(&self, feed: &Feed) -> Feed {
        match &self.agent {
            Some(cluster) => (self.conventions.narrow_for_agent)(feed, cluster),
            None => feed.clone(),
        }
    }

    pub fn apply(&self, feed: &Feed, change: Change) {
        let ends_a_list = matches!(change, Change::ListEnded { .. });
        self.find_keys(feed, self.caches.update(feed, change));
        if ends_a_list {
            self.caches.with_tasks(|tasks| tasks.announce_list(feed));
        }
    }

    /// Lets planners see this process's own write before the watch brings it.
    pub(crate) fn written(&self, site: &Site, object: &Object) {
        for feed in self.caches.feeds_behind(site, object) {
            if let Ok(cached) = feed.decode(&object.json()) {
                self.find_keys(&feed, self.caches.take_response(&feed, cached));
            }
        }
    }

    fn find_keys(&self, feed: &Feed, edits: Vec<Edit>) {
        for edit in edits {
            for (index, controller) in self.controllers.iter().enumerate() {
                let Some((key, lane)) = controller.key_for(feed, &edit.object) else {
                    continue;
                };
                // Every tenant waits for the clusters and namespaces, so those never wait.
                let may_wait = edit.is_from_first_list && !key.namespace.is_empty();
                let found_at = edit.object.sequence().filter(|_| may_wait);
                self.caches.with_tasks(|tasks| {
                    if edit.is_new || edit.object.is_terminating() {
                        tasks.seed(index, (key, lane), found_at);
                    } else {
                        tasks.edited(index, (key, lane), found_at);
                    }
                });
            }
        }
    }

    /// Makes a controller look after a key that no object brings.
    pub fn seed(&self, controller: usize, key: ObjectId) -> TaskId {
        self.caches
            .with_tasks(|tasks| tasks.seed(controller, (key, Lane::default()), None))
    }

    /// The controller, key and lane of a task that still exists.
    pub fn describe(&self, id: TaskId) -> Option<(&Arc<dyn Controller>, Arc<ObjectId>, Lane)> {
        self.caches.with_tasks(|tasks| {
            let task = tasks.get(id)?;
            let controller = self.controllers.get(task.controller)?;
            Some((controller, task.key.clone(), task.lane.clone()))
        })
    }

    /// Whether users have written any code that a planner might run.
    pub(crate) fn has_user_code(&self) -> bool {
        let feeds = (self.conventions.user_code)();
        feeds.iter().any(|feed| self.caches.has_objects(feed))
    }
}
