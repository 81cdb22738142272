//! Watches a member's nodes and pods, and keeps their records current.

use std::convert::Infallible;
use std::mem::take;

use flotilla_client::{Connection, Sink, follow};
use flotilla_runtime::{Change, Feed, Kind};
use jiff::Timestamp;
use tokio::sync::watch;

use super::capacity::{Capacity, Nodes, Pods, Records};

/// Each is `None` until it has been listed, and again from a failure until the next list.
#[derive(Default)]
pub(super) struct CapacityWatch {
    nodes: watch::Sender<Option<Nodes>>,
    pods: watch::Sender<Option<Pods>>,
}

impl CapacityWatch {
    pub(super) async fn run(&self, member: &Connection) -> Infallible {
        tokio::select! {
            never = keep_records(member, Kind::new("v1", "Node", "nodes", false), &self.nodes) => never,
            never = keep_records(member, Kind::new("v1", "Pod", "pods", true), &self.pods) => never,
        }
    }

    /// Completes once both kinds have been listed.
    pub(super) async fn loaded(&self) {
        let (mut nodes, mut pods) = (self.nodes.subscribe(), self.pods.subscribe());
        while self.nodes.borrow().is_none() || self.pods.borrow().is_none() {
            let _ = nodes.wait_for(Option::is_some).await.map(drop);
            let _ = pods.wait_for(Option::is_some).await.map(drop);
        }
    }

    pub(super) fn capacity(&self) -> Option<Capacity> {
        let (nodes, pods, now) = (self.nodes.borrow(), self.pods.borrow(), Timestamp::now());
        Some(Capacity::of(nodes.as_ref()?, pods.as_ref()?, now))
    }
}

async fn keep_records<R: Records + Sync>(
    member: &Connection,
    kind: Kind,
    current: &watch::Sender<Option<R>>,
) -> Infallible {
    let feed = Feed::all(member.site(), &kind);
    let listing = R::default();
    follow(member, &feed, &mut RecordSink { listing, current }).await
}

struct RecordSink<'a, R> {
    listing: R,
    current: &'a watch::Sender<Option<R>>,
}

impl<R: Records + Sync> Sink for RecordSink<'_, R> {
    fn take(&mut self, change: Change<&str>) {
        match change {
            Change::ListStarted | Change::Failed(_) => {
                self.listing = R::default();
                self.current.send_replace(None);
            }
            Change::Listed(json) => self.listing.put(json),
            Change::ListEnded { .. } => {
                drop(self.current.send_replace(Some(take(&mut self.listing))))
            }
            Change::Watched(json) => {
                (self.current).send_modify(|all| all.iter_mut().for_each(|it| it.put(json)))
            }
            Change::Deleted(json) => {
                (self.current).send_modify(|all| all.iter_mut().for_each(|it| it.remove(json)))
            }
        }
    }
}
