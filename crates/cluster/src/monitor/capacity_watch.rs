//! Watches a member's nodes and pods, and keeps their records current.

use std::convert::Infallible;

use flotilla_client::{Connection, Sink, follow};
use flotilla_runtime::{Failure, Feed, Kind, Scope};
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
    let feed = Feed {
        site: member.site().clone(),
        kind,
        scope: Scope::All,
    };
    let listing = R::default();
    follow(member, &feed, &mut RecordSink { listing, current }).await
}

struct RecordSink<'a, R> {
    listing: R,
    current: &'a watch::Sender<Option<R>>,
}

impl<R: Records + Sync> Sink for RecordSink<'_, R> {
    fn list_started(&mut self) {
        self.listing = R::default();
        self.current.send_replace(None);
    }

    fn listed(&mut self, json: &str) {
        self.listing.put(json);
    }

    fn list_ended(&mut self, _: &str) {
        self.current
            .send_replace(Some(std::mem::take(&mut self.listing)));
    }

    fn changed(&mut self, json: &str) {
        self.current
            .send_modify(|current| current.iter_mut().for_each(|records| records.put(json)));
    }

    fn deleted(&mut self, json: &str) {
        self.current
            .send_modify(|current| current.iter_mut().for_each(|records| records.remove(json)));
    }

    fn failed(&mut self, _: &Failure) {
        self.list_started();
    }
}
