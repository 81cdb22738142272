//! Runs one task for each cluster that this process reaches, which observes it and keeps its status up to date.

mod capacity;
mod follower;
mod identity;
mod observer;
mod readiness;
mod report;
mod room;
mod strays;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{Cluster, ObjectId, SyncMode};
use flotilla_client::supervise;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Sites, Store, Unknown, View};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use self::observer::Observer;
use self::strays::Lookout;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Between two probes, and between two updates of the capacity.
    pub update_frequency: Duration,
    /// How long probes must fail before a Ready cluster is not.
    pub failure_threshold: Duration,
    /// How long probes must succeed before it is Ready again.
    pub success_threshold: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            update_frequency: Duration::from_secs(10),
            failure_threshold: Duration::from_secs(30),
            success_threshold: Duration::from_secs(30),
        }
    }
}

/// The UID of each cluster that is observed, by name.
type Members = BTreeMap<String, Option<String>>;

pub struct Monitor {
    settings: Settings,
    members: watch::Sender<Members>,
}

impl Monitor {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            members: watch::Sender::default(),
        }
    }

    /// Tells the monitor of the clusters. It must run in the engine whose store the monitor gets.
    pub fn controller(&self) -> Arc<dyn Controller> {
        Arc::new(Roster(self.members.clone()))
    }

    /// Dropping the future stops every probe and watch.
    pub async fn run(self, store: Arc<Store>, sites: Sites) -> Infallible {
        let mut changes = self.members.subscribe();
        let mut tasks = JoinSet::new();
        let mut running: BTreeMap<(String, Option<String>), AbortHandle> = BTreeMap::new();
        loop {
            let members = changes.borrow_and_update().clone();
            for (_, left) in running.extract_if(.., |(name, uid), _| members.get(name) != Some(uid))
            {
                left.abort();
            }
            for member in members {
                running.entry(member).or_insert_with_key(|(name, _)| {
                    let what = format!("the monitor of cluster {name}");
                    let (name, store, sites) = (name.clone(), store.clone(), sites.clone());
                    let fleet = self.members.subscribe();
                    tasks.spawn(supervise(what, move || {
                        let observer =
                            Observer::new(&name, self.settings, store.clone(), sites.clone());
                        let lookout = Lookout {
                            name: name.clone(),
                            period: self.settings.update_frequency,
                            fleet: fleet.clone(),
                            store: store.clone(),
                            sites: sites.clone(),
                        };
                        async { tokio::join!(observer.run(), lookout.run()).0 }
                    }))
                });
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(_) = tasks.join_next() => {}
            }
        }
    }
}

/// A controller only for its wake-ups: it writes to no server.
struct Roster(watch::Sender<Members>);

impl Controller for Roster {
    fn name(&self) -> &'static str {
        "monitor"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        (feed.is_whole() && feed.kind.is::<Cluster>()).then(|| (object.id(), Lane::default()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let cluster = view.spec().get::<Cluster>("", &key.name)?;
        let mode = view.agent().map_or(SyncMode::Push, |_| SyncMode::Pull);
        let reached = cluster
            .as_ref()
            .filter(|cluster| cluster.spec.sync_mode == mode);
        self.0.send_if_modified(
            |members| match reached.map(|cluster| &cluster.metadata.uid) {
                Some(uid) => members.insert(key.name.clone(), uid.clone()).as_ref() != Some(uid),
                None => members.remove(&key.name).is_some(),
            },
        );
        Ok(if cluster.is_some() {
            Plan::idle()
        } else {
            Plan::gone()
        })
    }

    fn reaches_members(&self) -> bool {
        true
    }
}
