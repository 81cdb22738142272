//! Keeps a drain's status up to date, from watches of the hub. It writes nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::ObjectId;
use flotilla_client::{Connection, Failure, Feed, Fence};
use flotilla_lookup::CONVENTIONS;
use flotilla_runtime::{Controller, Engine, Memo, Plan, Store, Unknown, View};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::predict::DataAnswers;
use super::status::Status;
use crate::wait;

type Latest = Option<Result<Status, Failure>>;

pub(super) struct Watch {
    latest: watch::Receiver<Latest>,
    _engine: JoinSet<Infallible>,
}

impl Watch {
    pub(super) fn start(hub: &Connection, cluster: &str, answers: DataAnswers) -> Self {
        let (sender, latest) = watch::channel(None);
        let reporter: Arc<dyn Controller> = Arc::new(Reporter(sender, answers));
        let store = Store::new(&CONVENTIONS, vec![reporter], Timestamp::now());
        let engine = Engine::new(store, hub, Arc::default(), Fence::open());
        let key = ObjectId::new("cluster.karmada.io", "Cluster", "", cluster);
        engine.store().seed(0, key);
        let mut running = JoinSet::new();
        running.spawn(engine.run());
        Self {
            latest,
            _engine: running,
        }
    }

    /// The first status, or the next that differs.
    pub(super) async fn next(&mut self) -> Result<Status> {
        self.latest.changed().await?;
        let latest = self.latest.borrow_and_update().clone();
        Ok(latest.context("the drain has no status")??)
    }
}

/// A controller only for its wake-ups: it sends the status, and writes to no server.
struct Reporter(watch::Sender<Latest>, DataAnswers);

impl Controller for Reporter {
    fn name(&self) -> &'static str {
        "drain"
    }

    fn sources(&self) -> Vec<Feed> {
        Vec::new()
    }

    /// It asks the scheduler about every workload of the cluster.
    fn indexes(&self) -> Vec<flotilla_runtime::Indexer> {
        let scheduler = flotilla_scheduler::controllers();
        scheduler.iter().flat_map(|it| it.indexes()).collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let found = Some(match Status::of(&key.name, &self.1, view) {
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            Err(Unknown::Failed(failure)) => Err(failure),
            Ok(status) => Ok(status),
        });
        if *self.0.borrow() != found {
            self.0.send_replace(found);
        }
        Ok(Plan::idle())
    }

    fn pace(&self) -> Duration {
        wait::POLL
    }

    fn needs_installation(&self) -> bool {
        false
    }
}
