//! Probes and watches one member, and writes what has changed to its Cluster.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{Cluster, SyncMode, Uid};
use flotilla_client::{Connection, RETRY_PAUSE};
use flotilla_runtime::{Cause, Failure, Feed, Site, Sites, Store, Target, Write};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::version::Info;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::capacity::Capacity;
use super::capacity_watch::CapacityWatch;
use super::readiness::{Probe, Readiness};
use super::settings::Settings;
use super::{identity, report};

/// Just under the default period, so that a member that hangs costs no probe its turn.
const PROBE_DEADLINE: Duration = Duration::from_secs(8);
/// How long the first status waits for the APIs and the capacity, so that one write has it all.
const FIRST_STATUS_DELAY: Duration = Duration::from_secs(2);
/// A new Cluster gets its finalizer, its taint and its first conditions while the first status is written.
const CONFLICTS: usize = 3;

pub(super) struct Observer {
    target: Target,
    site: Site,
    settings: Settings,
    store: Arc<Store>,
    sites: Sites,
    readiness: Readiness,
    version: Option<String>,
    capacity: Option<Capacity>,
    /// The last write failed. A lasting cause is logged once.
    unpublished: Option<Cause>,
}

impl Observer {
    pub(super) fn new(name: &str, settings: Settings, store: Arc<Store>, sites: Sites) -> Self {
        let (target, site) = (Target::hub::<Cluster>("", name), Site::member(name));
        Self {
            target,
            site,
            settings,
            store,
            sites,
            readiness: Readiness::new(name, settings),
            version: None,
            capacity: None,
            unpublished: None,
        }
    }

    /// Starts over whenever the Cluster or its Secret gives another connection.
    pub(super) async fn run(mut self) -> Infallible {
        let mut links = self.sites.subscribe(&self.site);
        loop {
            let link = links.borrow_and_update().clone();
            tokio::select! {
                never = self.observe(link) => return never,
                _ = links.changed() => {}
            }
        }
    }

    async fn observe(&mut self, link: Option<Result<Connection, Failure>>) -> Infallible {
        match link {
            None => pending().await,
            Some(Ok(member)) => {
                let watch = CapacityWatch::default();
                tokio::select! {
                    never = watch.run(&member) => never,
                    never = self.keep_probing(&member, &watch) => never,
                }
            }
            Some(Err(failure)) => {
                self.readiness
                    .observe(Probe::NoClient(failure), Instant::now().into_std());
                loop {
                    self.publish().await;
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn keep_probing(&mut self, member: &Connection, watch: &CapacityWatch) -> Infallible {
        let mut kinds = self.sites.kinds_changed(&self.site);
        let mut ticks = interval(self.settings.update_frequency);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let gathered = async {
            while !matches!(self.store.caches.discovered(&self.site), Some(Ok(_)))
                && kinds.changed().await.is_ok()
            {}
            watch.loaded().await;
        };
        let _ = timeout(FIRST_STATUS_DELAY, gathered).await;
        loop {
            tokio::select! {
                biased;
                due = ticks.tick() => {
                    self.probe(member, due).await;
                    self.capacity = watch.capacity();
                }
                () = member.recovered() => ticks.reset_immediately(),
                () = watch.loaded(), if self.capacity.is_none() => self.capacity = watch.capacity(),
                _ = kinds.changed() => {}
                () = sleep(RETRY_PAUSE), if self.unpublished.is_some() => {}
            }
            self.publish().await;
        }
    }

    /// Counts from when the probe was due, so that three periods are never just short of three.
    async fn probe(&mut self, member: &Connection, due: Instant) {
        let ask = async {
            let id = identity::ask(member).await?;
            Ok((id, version_if_ready(member).await?))
        };
        let answer = timeout(PROBE_DEADLINE, ask).await.unwrap_or_else(|_| {
            let message = format!("no answer within {PROBE_DEADLINE:?}");
            Err(Failure::new(Cause::Unreachable, message))
        });
        let probe = match answer {
            Ok((id, version)) => {
                self.version = version;
                self.claim(id).await
            }
            Err(failure) => Probe::Failed(failure),
        };
        self.readiness.observe(probe, due.into_std());
    }

    /// A member belongs to one Cluster, which keeps to the first member that it has reached.
    async fn claim(&self, id: Option<Uid>) -> Probe {
        let clusters = self.store.caches.peek_all(&Feed::hub(&self.target.kind));
        let clusters = clusters.iter().flatten().filter_map(|it| it.typed().ok());
        let clusters: Vec<Arc<Cluster>> = clusters.collect();
        let own = clusters.iter().find(|it| it.name() == self.target.name);
        let (Some(own), Some(id)) = (own, id) else {
            return Probe::Ready;
        };
        if let Some(owner) = identity::other_owner(own, &id, &clusters) {
            return Probe::Duplicate(owner.name().to_owned());
        }
        // A Cluster that a person wrote gets its member's ID, so that it is checked from now on.
        let record_id = |before: &Cluster| {
            let mut after = before.clone();
            if before.spec.id.is_empty() && before.spec.sync_mode == SyncMode::Push {
                id.as_str().clone_into(&mut after.spec.id);
            }
            Write::update(before, &after)
        };
        if own.spec.id.is_empty()
            && let Err(failure) = self.update(record_id).await
            && !failure.is_routine()
        {
            tracing::warn!("cannot set spec.id of {}: {failure}", self.target);
        }
        Probe::Ready
    }

    async fn publish(&mut self) {
        let status = |before: &Cluster| {
            let after = self.reported(before);
            let write = Write::status(before, &after)?;
            Some(write.because(report::change_of_readiness(before, &after).unwrap_or_default()))
        };
        let failure = self.update(status).await.err();
        let earlier = std::mem::replace(&mut self.unpublished, failure.as_ref().map(|it| it.cause));
        let is_news = |it: &Failure| {
            !it.is_routine() && it.cause != Cause::KindMissing && earlier != Some(it.cause)
        };
        if let Some(failure) = failure.filter(is_news) {
            tracing::warn!("cannot write the status of {}: {failure}", self.target);
        }
    }

    /// Makes the write that `change` works out from the Cluster, and logs its reason if it has one.
    async fn update(&self, change: impl Fn(&Cluster) -> Option<Write>) -> Result<(), Failure> {
        let Target { kind, name, .. } = &self.target;
        let (mut latest, mut conflicts) = (self.store.caches.peek(&Feed::hub(kind), "", name), 0);
        while let Some(before) = latest
            && let Some(write) = change(&*before.typed()?)
        {
            let hub = self.sites.connection(&Site::Hub)?;
            match hub.perform(&write).await {
                Err(failure) if failure.cause == Cause::Conflict && conflicts < CONFLICTS => {
                    conflicts += 1;
                    let found = hub.find(&self.target).await?;
                    latest = found.filter(|it| it.uid() == before.uid());
                }
                Err(failure) => return Err(failure),
                Ok(_) => {
                    if !write.why.is_empty() {
                        tracing::info!("{} {}", self.target, write.why);
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// What a member that does not answer had, it keeps.
    fn reported(&self, before: &Cluster) -> Cluster {
        let (mut after, now) = (before.clone(), Timestamp::now());
        let status = after.status.get_or_insert_default();
        (self.readiness).publish(&mut status.conditions, Instant::now().into_std(), now);
        if self.readiness.is_answering() {
            if let Some(version) = &self.version {
                status.kubernetes_version.clone_from(version);
            }
            if let Some(Ok(catalog)) = self.store.caches.discovered(&self.site) {
                report::apis(status, &catalog, now);
            }
            if let Some(capacity) = &self.capacity {
                report::capacity(status, capacity);
            }
        }
        after
    }
}

async fn version_if_ready(member: &Connection) -> Result<Option<String>, Failure> {
    match member.get("/readyz").await {
        Err(failure) if failure.cause == Cause::Unclear(404) => member.get("/healthz").await?,
        answer => answer?,
    };
    let body = member.get("/version").await.ok();
    let version = body.and_then(|body| serde_json::from_slice::<Info>(&body).ok());
    let version = version.map(|it| it.git_version).filter(|it| !it.is_empty());
    Ok(version.map(|it| it.chars().take(128).collect()))
}
