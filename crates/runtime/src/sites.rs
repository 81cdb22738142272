//! The present connection to each server.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flotilla_client::{Connection, Fence};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Cause, Failure, Site};

/// `None` until the member's Cluster and Secret have been read.
pub(crate) type Link = Option<Result<Connection, Failure>>;

#[derive(Clone)]
pub struct Sites(Arc<Shared>);

struct Shared {
    slots: Mutex<HashMap<Site, Arc<Slot>>>,
    fence: Fence,
    recovered: Notify,
}

#[derive(Default)]
pub(crate) struct Slot {
    pub(crate) link: watch::Sender<Link>,
    /// Asks for discovery now.
    pub(crate) rediscover: Notify,
    /// Ticks when the server's kinds have changed.
    pub(crate) kinds: watch::Sender<()>,
    has_left: AtomicBool,
}

impl Sites {
    pub(crate) fn new(hub: &Connection, fence: &Fence) -> Self {
        let sites = Self(Arc::new(Shared {
            slots: Mutex::default(),
            fence: fence.clone(),
            recovered: Notify::new(),
        }));
        sites.set(&Site::Hub, Ok(hub.clone()));
        sites
    }

    /// Its writes pass the fence. A member's is replaced when its Cluster or its Secret changes.
    pub fn connection(&self, site: &Site) -> Result<Connection, Failure> {
        let link = self.slot(site).link.borrow().clone();
        link.unwrap_or_else(|| {
            Err(Failure::new(
                Cause::Unreachable,
                format!("not yet connected to {site}"),
            ))
        })
    }

    /// Shows the present connection, `None` before the first, and tells when it is replaced.
    pub fn subscribe(&self, site: &Site) -> watch::Receiver<Option<Result<Connection, Failure>>> {
        self.slot(site).link.subscribe()
    }

    /// Ticks whenever [`crate::Caches::discovered`] has something new for this server.
    pub fn kinds_changed(&self, site: &Site) -> watch::Receiver<()> {
        self.slot(site).kinds.subscribe()
    }

    /// Gives a server its connection, or the reason why it has none. The queue does the retries.
    pub fn set(&self, site: &Site, connection: Result<Connection, Failure>) {
        let fenced =
            connection.map(|connection| connection.fenced(&self.0.fence).without_waiting());
        let slot = self.slot(site);
        slot.has_left.store(false, Ordering::Release);
        slot.link.send_replace(Some(fenced));
        self.announce_recovery();
    }

    /// Ends every request to a member whose Cluster is gone.
    pub fn leave(&self, site: &Site) {
        let gone = Failure::new(Cause::Unreachable, format!("{site} has left"));
        self.set(site, Err(gone));
        self.slot(site).has_left.store(true, Ordering::Release);
    }

    /// Drops the slots of members that have left, once nothing waits on them.
    pub(crate) fn forget_departed(&self) {
        self.0.slots.lock().retain(|_, slot| {
            let is_used = Arc::strong_count(slot) > 1 || slot.link.receiver_count() > 0;
            is_used || !slot.has_left.load(Ordering::Acquire)
        });
    }

    pub(crate) fn slot(&self, site: &Site) -> Arc<Slot> {
        self.0.slots.lock().entry(site.clone()).or_default().clone()
    }

    pub(crate) fn announce_recovery(&self) {
        self.0.recovered.notify_one();
    }

    /// Completes when some server has become usable.
    pub(crate) async fn recovered(&self) {
        self.0.recovered.notified().await;
    }
}
