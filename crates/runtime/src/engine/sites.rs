//! The present connection to each server.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Cause, Connection, Failure, Fence, Site};

/// `None` until the member's Cluster and Secret have been read.
pub(super) type Link = Option<Result<Connection, Failure>>;

#[derive(Clone)]
pub struct Sites(Arc<Shared>);

struct Shared {
    slots: Mutex<HashMap<Site, Arc<Slot>>>,
    fence: Fence,
    recovered: Notify,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) link: watch::Sender<Link>,
    /// Asks for discovery now.
    pub(super) rediscover: Notify,
    /// Ticks when the server's kinds have changed.
    pub(super) kinds: watch::Sender<()>,
}

impl Sites {
    pub(super) fn new(hub: &Connection, fence: &Fence) -> Self {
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

    /// Ticks whenever [`crate::Store::discovered`] has something new for this server.
    pub fn kinds_changed(&self, site: &Site) -> watch::Receiver<()> {
        self.slot(site).kinds.subscribe()
    }

    pub(super) fn set(&self, site: &Site, connection: Result<Connection, Failure>) {
        let fenced = connection.map(|connection| connection.fenced(&self.0.fence));
        self.slot(site).link.send_replace(Some(fenced));
        self.announce_recovery();
    }

    pub(super) fn slot(&self, site: &Site) -> Arc<Slot> {
        self.0.slots.lock().entry(site.clone()).or_default().clone()
    }

    pub(super) fn announce_recovery(&self) {
        self.0.recovered.notify_one();
    }

    /// Completes when some server has become usable.
    pub(super) async fn recovered(&self) {
        self.0.recovered.notified().await;
    }
}
