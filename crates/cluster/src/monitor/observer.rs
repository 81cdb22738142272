//! Probes and watches one member, and writes what has changed to its Cluster.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{Cluster, SyncMode, Uid};
use flotilla_client::Connection;
use flotilla_runtime::{Cause, Failure, Feed, Read, Site, Sites, Store, Target, Write};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::capacity::Figures;
use super::follower::Follower;
use super::readiness::{Probe, Readiness};
use super::{Settings, identity, report};

const PROBE_DEADLINE: Duration = Duration::from_secs(8);
/// How long the first status waits for the APIs and the capacity, so that one write has it all.
const GATHERING: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Observer {
    target: Target,
    site: Site,
    settings: Settings,
    store: Arc<Store>,
    sites: Sites,
    readiness: Readiness,
    version: Option<String>,
    figures: Option<Figures>,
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
            readiness: Readiness::default(),
            version: None,
            figures: None,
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
                let follower = Follower::default();
                tokio::select! {
                    never = follower.follow(&member) => never,
                    never = self.keep_probing(&member, &follower) => never,
                }
            }
            Some(Err(failure)) => {
                self.readiness
                    .observe(Probe::NoClient(failure), Instant::now().into_std());
                loop {
                    self.publish().await;
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn keep_probing(&mut self, member: &Connection, follower: &Follower) -> Infallible {
        let mut kinds = self.sites.kinds_changed(&self.site);
        let mut ticks = interval(self.settings.update_frequency);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let gathered = async {
            while !matches!(self.store.discovered(&self.site), Some(Ok(_)))
                && kinds.changed().await.is_ok()
            {}
            follower.loaded().await;
        };
        let _ = timeout(GATHERING, gathered).await;
        loop {
            tokio::select! {
                biased;
                due = ticks.tick() => {
                    self.probe(member, due).await;
                    self.figures = follower.figures();
                }
                () = member.recovered() => ticks.reset_immediately(),
                () = follower.loaded(), if self.figures.is_none() => self.figures = follower.figures(),
                _ = kinds.changed() => {}
                () = sleep(RETRY), if self.unpublished.is_some() => {}
            }
            self.publish().await;
        }
    }

    /// Counts from when the probe was due, so that three periods are never just short of three.
    async fn probe(&mut self, member: &Connection, due: Instant) {
        let late = || {
            Err(Failure::new(
                Cause::Unreachable,
                format!("no answer within {PROBE_DEADLINE:?}"),
            ))
        };
        let ask = async {
            Ok((
                identity::ask(member).await?,
                version_if_ready(member).await?,
            ))
        };
        let probe = match timeout(PROBE_DEADLINE, ask)
            .await
            .unwrap_or_else(|_| late())
        {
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
        let clusters = self.store.peek_all(&Feed::hub(&self.target.kind));
        let clusters = clusters.iter().flatten().filter_map(|it| it.typed().ok());
        let clusters: Vec<Arc<Cluster>> = clusters.collect();
        let own = clusters.iter().find(|it| it.name() == self.target.name);
        let (Some(own), Some(id)) = (own, id) else {
            return Probe::Ready;
        };
        if let Some(owner) = identity::other_owner(own, &id, &clusters) {
            return Probe::Duplicate {
                name: own.name().to_owned(),
                owner: owner.name().to_owned(),
            };
        }
        if own.spec.id.is_empty() && own.spec.sync_mode == SyncMode::Push {
            let recorded =
                async { identity::record(own, &id, &self.sites.connection(&Site::Hub)?).await };
            if let Err(failure) = recorded.await
                && !failure.is_routine()
            {
                tracing::warn!("cannot set spec.id of {}: {failure}", self.target);
            }
        }
        Probe::Ready
    }

    async fn publish(&mut self) {
        let failure = self.write_changes().await.err();
        let earlier = std::mem::replace(
            &mut self.unpublished,
            failure.as_ref().map(|failure| failure.cause),
        );
        let is_news = |failure: &Failure| {
            !failure.is_routine()
                && failure.cause != Cause::KindMissing
                && earlier != Some(failure.cause)
        };
        if let Some(failure) = failure.filter(is_news) {
            tracing::warn!("cannot write the status of {}: {failure}", self.target);
        }
    }

    async fn write_changes(&self) -> Result<(), Failure> {
        let Some(cached) = self
            .store
            .peek(&Feed::hub(&self.target.kind), "", &self.target.name)
        else {
            return Ok(());
        };
        let hub = self.sites.connection(&Site::Hub)?;
        let mut result = self.write_over(&*cached.typed()?, &hub).await;
        // A new Cluster gets its finalizer and taint at this very moment.
        for _ in 0..3 {
            if result
                .as_ref()
                .is_err_and(|failure| failure.cause == Cause::Conflict)
            {
                let found = hub.read(&Read::Get(self.target.clone())).await?;
                let Some(live) = found.first().filter(|live| live.uid() == cached.uid()) else {
                    break;
                };
                result = self.write_over(&*live.typed()?, &hub).await;
            }
        }
        result
    }

    async fn write_over(&self, before: &Cluster, hub: &Connection) -> Result<(), Failure> {
        let after = self.reported(before);
        let Some(write) = Write::status(before, &after) else {
            return Ok(());
        };
        hub.perform(&write).await?;
        if let Some(change) = report::change_of_readiness(before, &after) {
            tracing::info!("{} {change}", self.target);
        }
        Ok(())
    }

    /// What a member that does not answer had, it keeps.
    fn reported(&self, before: &Cluster) -> Cluster {
        let (mut after, now) = (before.clone(), Timestamp::now());
        let status = after.status.get_or_insert_default();
        self.readiness.publish(
            &mut status.conditions,
            &self.settings,
            Instant::now().into_std(),
            now,
        );
        if self.readiness.is_answering() {
            if let Some(version) = &self.version {
                status.kubernetes_version.clone_from(version);
            }
            if let Some(Ok(catalog)) = self.store.discovered(&self.site) {
                report::apis(status, &catalog, now);
            }
            if let Some(figures) = &self.figures {
                report::capacity(status, figures);
            }
        }
        after
    }
}

async fn version_if_ready(member: &Connection) -> Result<Option<String>, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        git_version: String,
    }
    match member.get("/readyz").await {
        Err(failure) if failure.cause == Cause::Unclear(404) => member.get("/healthz").await?,
        answer => answer?,
    };
    let body = member.get("/version").await.ok();
    let version = body.and_then(|body| serde_json::from_slice::<Version>(&body).ok());
    Ok(version.map(|version| version.git_version.chars().take(128).collect()))
}
