//! Runs one task for each cluster that this process reaches, which observes the member and keeps
//! its Cluster's status up to date.

mod capacity;
mod capacity_watch;
mod identity;
mod members;
mod observer;
mod readiness;
mod report;
mod room;
mod settings;
mod strays;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use flotilla_client::supervise;
use flotilla_runtime::{Controller, Sites, Store};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use self::members::{MemberList, Members};
use self::observer::Observer;
pub use self::settings::Settings;
use self::strays::StrayReporter;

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
        Arc::new(MemberList(self.members.clone()))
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
                        let strays = StrayReporter {
                            name: name.clone(),
                            period: self.settings.update_frequency,
                            fleet: fleet.clone(),
                            store: store.clone(),
                            sites: sites.clone(),
                        };
                        async { tokio::join!(observer.run(), strays.run()).0 }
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
