//! Searches one member for strays again and again, and shows them on its Cluster.
//!
//! A stray may be of any kind, and watching them all would cost far more than asking.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::conditions::{self, STRAYS};
use flotilla_api::{Cluster, Reason, SyncMode, keys, text};
use flotilla_lookup::Hub;
use flotilla_runtime::{Cause, Failure, Feed, Object, Site, Sites, Store, Typed, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use tokio::time::sleep;

use super::members::Members;
use crate::strays::StraySearch;

/// A search takes a request for each kind, so a large fleet shares one of these among its members.
const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);
/// Enough to recognise what they are. `flotilla deletions strays` lists all.
const NAMES_SHOWN: usize = 10;
/// Leaves room for the commands in a condition's message.
const NAMES_BYTES: usize = 1200;

pub(super) struct StrayReporter {
    pub(super) name: String,
    /// That of the probes.
    pub(super) period: Duration,
    pub(super) fleet: watch::Receiver<Members>,
    pub(super) store: Arc<Store>,
    pub(super) sites: Sites,
}

impl StrayReporter {
    pub(super) async fn run(self) -> Infallible {
        let mut known = None;
        // After the first probe, and spread out, so that a restart does not search all at once.
        sleep(self.period / 2).await;
        sleep(self.round_time().mul_f64(fastrand::f64())).await;
        loop {
            let round = async {
                let found = self.search_twice(known.as_deref()).await?;
                self.publish(known.insert(found)).await
            };
            let mut pause = self.period * 3;
            if let Err(failure) = round.await {
                tracing::debug!("cannot search cluster {} for strays: {failure}", self.name);
                pause = self.period;
            }
            sleep(pause.max(self.round_time())).await;
        }
    }

    /// How long it takes for every member to be searched once.
    fn round_time(&self) -> Duration {
        BETWEEN_SEARCHES * u32::try_from(self.fleet.borrow().len()).unwrap_or(u32::MAX)
    }

    /// A copy whose Work is being built again, or has just gone with it, looks like a stray for a
    /// moment. So a new one counts only if a second search finds it too.
    async fn search_twice(
        &self,
        known: Option<&[Arc<Object>]>,
    ) -> Result<Vec<Arc<Object>>, Failure> {
        let uids = |all: &[Arc<Object>]| BTreeSet::from_iter(all.iter().map(|it| it.uid().clone()));
        let first = self.search(known).await?;
        let suspects = uids(&first);
        if suspects.is_subset(&uids(known.unwrap_or_default())) {
            return Ok(first);
        }
        sleep(self.period).await;
        let mut second = self.search(Some(&first)).await?;
        second.retain(|it| suspects.contains(it.uid()));
        Ok(second)
    }

    async fn search(&self, known: Option<&[Arc<Object>]>) -> Result<Vec<Arc<Object>>, Failure> {
        let site = Site::member(&self.name);
        let not_yet = || Failure::new(Cause::Unreachable, "it is not Ready");
        if !self.cluster()?.is_ready() {
            return Err(not_yet());
        }
        let catalog = self.store.caches.discovered(&site).ok_or_else(not_yet)??;
        let hub = self.sites.connection(&Site::Hub)?;
        let member = self.sites.connection(&site)?;
        let settings: Option<ConfigMap> = hub.find_typed(Hub::NAMESPACE, Hub::NAME).await?;
        let hub_id = settings.and_then(|it| it.data?.remove(Hub::ID_KEY));
        let hub_id = hub_id.ok_or_else(|| Failure::new(Cause::Other, "the hub has no ID"))?;
        let is_released = |it: &Arc<Object>| it.labels().contains_key(keys::RELEASED);
        let search = StraySearch {
            hub: &hub,
            hub_id: &hub_id,
            member: &member,
            cluster: &self.name,
            caches: Some(&self.store.caches),
            // Copies are released only as a cluster leaves, so no more of them can appear.
            finds_released: known.is_none_or(|known| known.iter().any(is_released)),
        };
        let mut strays = search.run(&catalog).await?;
        for (kind, _) in &strays.unlisted {
            let last_seen = known.into_iter().flatten().filter(|it| it.kind() == kind);
            strays.found.extend(last_seen.cloned());
        }
        Ok(strays.found)
    }

    fn cluster(&self) -> Result<Arc<Cluster>, Failure> {
        let cached = self
            .store
            .caches
            .peek(&Feed::hub(Cluster::kind_in("")), "", &self.name);
        cached
            .ok_or_else(|| Failure::new(Cause::NotFound, "its Cluster is gone"))?
            .typed()
    }

    async fn publish(&self, strays: &[Arc<Object>]) -> Result<(), Failure> {
        let before = self.cluster()?;
        let Some(write) = report(&before, strays, Timestamp::now()) else {
            return Ok(());
        };
        self.sites.connection(&Site::Hub)?.perform(&write).await?;
        if !strays.is_empty() {
            tracing::warn!("{}", message(&before, strays));
        }
        Ok(())
    }
}

/// The Works of a cluster that is leaving go before its copies lose their markers.
fn report(cluster: &Cluster, strays: &[Arc<Object>], now: Timestamp) -> Option<Write> {
    let mut after = cluster.clone();
    let status = after.status.as_mut()?;
    let cause = (!strays.is_empty()).then(|| (Reason::NoWork, message(cluster, strays)));
    if cause.is_some() || status.flotilla.is_some() {
        let count = i32::try_from(strays.len()).unwrap_or(i32::MAX);
        status.flotilla.get_or_insert_default().strays = count;
    }
    conditions::Writer::new(&mut status.conditions, None, now).set_or_remove(STRAYS, true, cause);
    Write::status(cluster, &after).filter(|_| cluster.metadata.deletion_timestamp.is_none())
}

fn message(cluster: &Cluster, strays: &[Arc<Object>]) -> String {
    let (name, mut room) = (cluster.name(), NAMES_BYTES);
    let names = strays.iter().take(NAMES_SHOWN).map_while(|it| {
        let name = it.id().to_string();
        room = room.checked_sub(name.len())?;
        Some(name)
    });
    let names: Vec<String> = names.collect();
    let names = text::and_more(names.join(", "), strays.len() - names.len());
    let access = match cluster.spec.sync_mode {
        SyncMode::Push => "",
        SyncMode::Pull => " --cluster-kubeconfig FILE",
    };
    let command = format!("flotilla deletions strays {name}{access}");
    format!(
        "Cluster {name} has copies from this hub that are not placed there, and that nothing \
         updates or deletes: {names}. Delete them with `{command} --delete`, or leave them \
         running as the member's own with `{command} --release`"
    )
}
