//! Fills one process's caches from the model. Each watch lags for as long as its caller likes.

use std::collections::VecDeque;
use std::sync::Arc;

use flotilla_runtime::{Catalog, Change, Controller, Demand, Feed, Kind, Scope, Site, Store};
use jiff::Timestamp;

use crate::servers::{self, Event, Model};
use crate::stored::Stored;

/// The empty caches of the hub's controller, or of a cluster's agent.
pub(crate) fn store(
    controllers: Vec<Arc<dyn Controller>>,
    now: Timestamp,
    agent: Option<&str>,
) -> Store {
    let store = Store::new(&flotilla_lookup::CONVENTIONS, controllers, now);
    match agent {
        Some(cluster) => store.for_agent(cluster),
        None => store,
    }
}

pub(crate) struct Watches {
    all: Vec<Watch>,
    /// How many of the model's events have been handed to the watches.
    seen: usize,
    /// What discovery last told the process about each server.
    catalogs: Vec<(Site, Arc<Catalog>)>,
}

struct Watch {
    feed: Feed,
    /// The part of the feed that the process may read.
    permitted: Feed,
    /// The events that are on their way. `None` until it has listed.
    pending: Option<VecDeque<Arc<servers::Change>>>,
}

impl Watches {
    pub(crate) fn new(model: &Model) -> Self {
        Self {
            all: Vec::new(),
            seen: model.events().len(),
            catalogs: Vec::new(),
        }
    }

    /// Starts the watches that planners have asked for, and sends new events on their way. Says
    /// whether they had asked for anything.
    pub(crate) fn update(&mut self, store: &Store, model: &Model) -> bool {
        let demands = store.caches.take_demands();
        let had_demands = !demands.is_empty();
        for demand in demands {
            match demand {
                Demand::Catalog(site) => self.catalogs.push((site, Arc::default())),
                Demand::Feed(feed) => self.all.push(Watch {
                    permitted: store.watched_as(&feed),
                    feed,
                    pending: None,
                }),
            }
        }
        for (site, known) in &mut self.catalogs {
            if !Arc::ptr_eq(known, model.catalog()) {
                known.clone_from(model.catalog());
                store.caches.set_catalog(site, Ok(Catalog::clone(known)));
            }
        }
        for event in &model.events()[self.seen..] {
            self.all.iter_mut().for_each(|watch| watch.notice(event));
        }
        self.seen = model.events().len();
        had_demands
    }

    /// The watches that have something to deliver, each by its number and with its server.
    pub(crate) fn lagging(&self) -> impl Iterator<Item = (usize, &Site)> {
        let lagging = self.all.iter().enumerate().filter(|(_, it)| it.lags());
        lagging.map(|(index, watch)| (index, &watch.feed.site))
    }

    /// The kinds that are about to be listed, each in one namespace or, with none, in all.
    pub(crate) fn unlisted(&self) -> impl Iterator<Item = (&Kind, &str)> {
        let unlisted = self.all.iter().filter(|watch| watch.pending.is_none());
        unlisted.map(|Watch { permitted, .. }| match &permitted.scope {
            Scope::Namespace(namespace) => (&permitted.kind, &**namespace),
            _ => (&permitted.kind, ""),
        })
    }

    pub(crate) fn deliver(&mut self, watch: usize, store: &Store, model: &Model) {
        self.update(store, model);
        if let Some(watch) = self.all.get_mut(watch) {
            watch.deliver(store, model);
        }
    }

    /// Brings every cache up to date. Answers as [`Watches::update`] does.
    pub(crate) fn deliver_all(&mut self, store: &Store, model: &Model) -> bool {
        let had_demands = self.update(store, model);
        for watch in &mut self.all {
            while watch.lags() {
                watch.deliver(store, model);
            }
        }
        had_demands
    }

    pub(crate) fn expire(&mut self, expires: impl Fn(&Kind) -> bool) {
        for watch in self.all.iter_mut().filter(|it| expires(&it.feed.kind)) {
            watch.pending = None;
        }
    }

    pub(crate) fn lose(&mut self, is_lost: impl Fn(&servers::Change) -> bool) {
        for pending in self.all.iter_mut().filter_map(|it| it.pending.as_mut()) {
            pending.retain(|change| !is_lost(change));
        }
    }

    pub(crate) fn stop(&mut self, feeds: &[Feed]) {
        self.all.retain(|watch| !feeds.contains(&watch.feed));
    }
}

impl Watch {
    fn lags(&self) -> bool {
        self.pending.as_ref().is_none_or(|it| !it.is_empty())
    }

    fn notice(&mut self, event: &Event) {
        let Feed { site, kind, .. } = &self.feed;
        match event {
            Event::Changed(change)
                if change.target.kind == *kind && change.target.site == *site =>
            {
                (self.pending.iter_mut()).for_each(|it| it.push_back(change.clone()));
            }
            Event::Restored(restored) if restored == site => self.pending = None,
            _ => {}
        }
    }

    /// Gives the cache its next event, or a whole list.
    fn deliver(&mut self, store: &Store, model: &Model) {
        let feed = &self.feed;
        let admitted = |stored: &Stored| {
            let object = stored.cached(feed).ok();
            object.filter(|object| self.permitted.admits(object))
        };
        let Some(pending) = &mut self.pending else {
            store.apply(feed, Change::ListStarted);
            let listed = model.list(&feed.site, &feed.kind);
            for object in listed.filter_map(|(_, stored)| admitted(stored)) {
                store.apply(feed, Change::Listed(object));
            }
            let version = model.version();
            store.apply(feed, Change::ListEnded { version });
            self.pending = Some(VecDeque::new());
            return;
        };
        let Some(change) = pending.pop_front() else {
            return;
        };
        let key = [&*change.target.namespace, &change.target.name].join("/");
        let version = change.after.value["metadata"]["resourceVersion"].as_str();
        if !change.is_deletion && (store.caches).skips_echo(feed, &key, version.unwrap_or("")) {
            return;
        }
        match admitted(&change.after) {
            Some(object) if change.is_deletion => store.apply(feed, Change::Deleted(object)),
            Some(object) => store.apply(feed, Change::Watched(object)),
            // An object that leaves a selector is deleted, as far as the watch can tell.
            None if change.before.as_deref().and_then(admitted).is_some() => {
                if let Ok(object) = change.after.cached(feed) {
                    store.apply(feed, Change::Deleted(object));
                }
            }
            None => {}
        }
    }
}
