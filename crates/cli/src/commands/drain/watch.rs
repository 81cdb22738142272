//! Keeps a cluster's survey up to date, from watches of the hub. It writes nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::ObjectId;
use flotilla_runtime::{
    Connection, Controller, Engine, Failure, Feed, Fence, Lane, Memo, Object, Plan, Unknown, View,
};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::survey::{Findings, Survey};

type Latest = Option<Result<Survey, Failure>>;

pub(super) struct Watch {
    latest: watch::Receiver<Latest>,
    _engine: JoinSet<Infallible>,
}

impl Watch {
    pub(super) fn start(hub: &Connection, cluster: &str, findings: Findings) -> Self {
        let (sender, latest) = watch::channel(None);
        let surveyor: Arc<dyn Controller> = Arc::new(Surveyor(sender, findings));
        let engine = Engine::new(hub, vec![surveyor], Arc::default(), Fence::open());
        let key = ObjectId::new("cluster.karmada.io", "Cluster", "", cluster);
        engine.store().seed(0, key);
        let mut running = JoinSet::new();
        running.spawn(engine.run());
        Self {
            latest,
            _engine: running,
        }
    }

    /// The first survey, or the next that differs.
    pub(super) async fn next(&mut self) -> Result<Survey> {
        self.latest.changed().await?;
        let latest = self.latest.borrow_and_update().clone();
        Ok(latest.context("no survey was made")??)
    }
}

struct Surveyor(watch::Sender<Latest>, Findings);

impl Controller for Surveyor {
    fn name(&self) -> &'static str {
        "drain"
    }

    fn sources(&self) -> Vec<Feed> {
        Vec::new()
    }

    fn key_for(&self, _: &Feed, _: &Object) -> Option<(ObjectId, Lane)> {
        None
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let found = Some(match Survey::of(&key.name, &self.1, view) {
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            Err(Unknown::Failed(failure)) => Err(failure),
            Ok(survey) => Ok(survey),
        });
        if *self.0.borrow() != found {
            self.0.send_replace(found);
        }
        Ok(Plan::idle())
    }

    fn pace(&self) -> Duration {
        Duration::from_millis(200)
    }

    fn needs_installation(&self) -> bool {
        false
    }
}
