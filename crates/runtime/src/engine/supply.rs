//! Keeps the store supplied with what planners have asked for: feeds and catalogs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use flotilla_client::{Connection, Header, RETRY_PAUSE, Sink, follow};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::sites::Slot;
use crate::{Cause, Change, Demand, Feed, Site, Sites, Store};

/// Nothing announces a member's new kinds or an aggregated API. Asking costs two empty answers.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
/// Discovery learns of a CRD a moment after its watchers do, so it is asked again, ever less often.
const FIRST_REDISCOVERY: Duration = Duration::from_millis(150);

/// Supplies one demand for good, from whichever connection its server has.
pub(super) async fn run(demand: Demand, store: Arc<Store>, sites: Sites) {
    let site = match &demand {
        Demand::Feed(feed) => &feed.site,
        Demand::Catalog(site) => site,
    };
    let slot = sites.slot(site);
    let mut link = slot.link.subscribe();
    loop {
        let present = link.borrow_and_update().clone();
        match (present, &demand) {
            (Some(Ok(connection)), _) => tokio::select! {
                never = supply(&connection, &demand, &store, &slot) => match never {},
                never = announce_recoveries(&connection, &sites) => match never {},
                _ = link.changed() => continue,
            },
            (Some(Err(failure)), Demand::Feed(feed)) => store.apply(feed, Change::Failed(failure)),
            (Some(Err(failure)), Demand::Catalog(_)) => {
                store.caches.set_catalog(site, Err(failure))
            }
            (None, _) => {}
        }
        let _ = link.changed().await;
    }
}

async fn supply(connection: &Connection, what: &Demand, store: &Store, slot: &Slot) -> Infallible {
    match what {
        Demand::Feed(feed) => fill(connection, feed, store, slot).await,
        Demand::Catalog(_) => keep_discovering(connection, store, slot).await,
    }
}

async fn announce_recoveries(connection: &Connection, sites: &Sites) -> Infallible {
    loop {
        connection.recovered().await;
        sites.announce_recovery();
    }
}

/// A feed whose kind is missing starts again as soon as the server's kinds change.
async fn fill(connection: &Connection, feed: &Feed, store: &Store, slot: &Slot) -> Infallible {
    let watched = store.watched_as(feed);
    loop {
        let (is_missing, mut missing) = watch::channel(false);
        let mut sink = Cache {
            feed,
            store,
            slot,
            is_missing,
        };
        let kinds_changed_since = async {
            loop {
                let _ = missing.wait_for(|missing| *missing).await.map(drop);
                let _ = slot.kinds.subscribe().changed().await;
                if *missing.borrow() {
                    break;
                }
            }
        };
        tokio::select! {
            never = follow(connection, &watched, &mut sink) => return never,
            () = kinds_changed_since => {}
        }
    }
}

async fn keep_discovering(connection: &Connection, store: &Store, slot: &Slot) -> Infallible {
    let site: &Site = connection.site();
    let mut wait = DISCOVERY_INTERVAL;
    loop {
        let before = store.caches.discovered(site);
        let known = before.clone().and_then(Result::ok).unwrap_or_default();
        if !connection.still_serves(&known).await {
            let found = connection.discover(&known).await;
            if found.is_err() {
                wait = wait.min(2 * RETRY_PAUSE);
            }
            store.caches.set_catalog(site, found);
            if store.caches.discovered(site) != before {
                slot.kinds.send_replace(());
            }
        }
        tokio::select! {
            () = sleep(wait) => wait = (wait * 3).min(DISCOVERY_INTERVAL),
            () = connection.recovered() => {}
            () = slot.rediscover.notified() => {
                wait = FIRST_REDISCOVERY;
                sleep(wait).await;
            }
        }
    }
}

struct Cache<'a> {
    feed: &'a Feed,
    store: &'a Store,
    slot: &'a Slot,
    is_missing: watch::Sender<bool>,
}

impl Cache<'_> {
    fn rediscover_if_a_definition(&self) {
        if self.feed.kind.is::<CustomResourceDefinition>() {
            self.slot.rediscover.notify_one();
        }
    }
}

impl Sink for Cache<'_> {
    fn take(&mut self, change: Change<&str>) {
        match &change {
            Change::ListEnded { .. } => drop(self.is_missing.send_replace(false)),
            Change::Failed(it) if it.cause == Cause::KindMissing && !*self.is_missing.borrow() => {
                self.is_missing.send_replace(true);
                self.slot.rediscover.notify_one();
            }
            Change::Watched(_) | Change::Deleted(_) => self.rediscover_if_a_definition(),
            _ => {}
        }
        match change.decode(self.feed) {
            Ok(change) => self.store.apply(self.feed, change),
            Err(failure) => tracing::warn!("ignoring one of the {}: {failure}", self.feed),
        }
    }

    fn skips(&mut self, header: &Header<'_>) -> bool {
        let key = [&*header.namespace, &header.name].join("/");
        let caches = &self.store.caches;
        let is_echo = caches.skips_echo(self.feed, &key, &header.resource_version);
        if is_echo {
            self.rediscover_if_a_definition();
        }
        is_echo
    }
}
