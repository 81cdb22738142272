//! Leader election on a Lease, and the fence that stops a leader who cannot prove that it leads.

mod vacancy;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use self::vacancy::{LEASE_SECONDS, Sightings, Vacancy, Wanted, holder};
use crate::{Cause, Connection, Failure, Hub, Query, Typed, Write};

/// How long after a renewal was sent its holder may still start a write.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(500);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(5);
const RELEASE_DEADLINE: Duration = Duration::from_secs(1);

/// Open while this process may write.
#[derive(Clone)]
pub struct Fence(Arc<watch::Sender<Option<Instant>>>);

pub(super) struct Renewals(watch::Receiver<Option<Instant>>, Option<Instant>);

impl Fence {
    /// One that never closes, for a process that runs without an election.
    pub fn open() -> Self {
        Self(Arc::default())
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().is_none_or(|until| Instant::now() < until)
    }

    pub(super) fn renewals(&self) -> Renewals {
        Renewals(self.0.subscribe(), *self.0.borrow())
    }
}

impl Renewals {
    /// Completes when the fence opens again after having closed.
    pub(super) async fn resumed(&mut self) {
        while self.0.changed().await.is_ok() {
            let before = std::mem::replace(&mut self.1, *self.0.borrow());
            if before.is_some_and(|until| until <= Instant::now()) {
                return;
            }
        }
        std::future::pending().await
    }
}

pub struct Election {
    server: Connection,
    namespace: String,
    wanted: Wanted,
    identity: String,
}

enum Standing {
    /// The Lease is ours, as of a write sent at this moment.
    Leading(Vacancy, Instant),
    Following(String),
}

/// Why a term ends.
enum End {
    /// The Lease has this other holder, or none.
    Lost(String),
    /// Another process has given up a role that this one wants, or has taken one that it runs.
    Regrouped,
}

impl Election {
    /// Competes for these roles, by Leases in Flotilla's namespace on the hub. No two processes
    /// get one role, however their sets overlap.
    pub fn new(hub: &Connection, roles: Vec<&'static str>) -> Self {
        Self::of(hub, Hub::NAMESPACE, Wanted::Roles(roles))
    }

    /// Competes for one Lease on any server.
    pub fn within(server: &Connection, namespace: &str, name: &str) -> Self {
        Self::of(server, namespace, Wanted::Lease(name.to_owned()))
    }

    fn of(server: &Connection, namespace: &str, wanted: Wanted) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "flotilla".to_owned());
        let identity = format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..));
        Self {
            server: server.without_waiting(),
            namespace: namespace.to_owned(),
            wanted,
            identity,
        }
    }

    /// Runs `term` with the roles that this process leads, and drops it when those change. While
    /// the Lease cannot be renewed the term goes on behind a closed fence, so that it resumes at
    /// once when the server returns.
    pub async fn lead<F: Future<Output = Infallible>>(
        &self,
        mut term: impl FnMut(Fence, Vec<&'static str>) -> F,
    ) -> Infallible {
        let mut sightings = Sightings::default();
        loop {
            let (ours, since) = self.acquire(&mut sightings).await;
            tracing::info!(
                "leading as {}, with the Lease {}",
                self.identity,
                ours.lease
            );
            let fence = Fence(Arc::new(watch::Sender::new(Some(since + WRITE_WINDOW))));
            let end = tokio::select! {
                never = term(fence.clone(), ours.roles.clone()) => return never,
                end = self.renew(&ours, &fence, &mut sightings) => end,
            };
            fence.0.send_replace(Some(Instant::now()));
            match end {
                End::Lost(to) => tracing::warn!("lost the Lease to {to:?}; stopped writing"),
                End::Regrouped => {
                    tracing::info!("another process has changed its roles; choosing again");
                    self.release().await;
                }
            }
        }
    }

    /// Hands the Lease over, if this process holds it. Call it after dropping [`Election::lead`].
    pub async fn release(&self) {
        let release = async {
            // A renewal that was on its way may win the first race.
            for _ in 0..3 {
                let leases = self.list().await?;
                let Some(ours) = leases.iter().find(|it| holder(it) == self.identity) else {
                    break;
                };
                let _ = self.vacate(ours).await;
            }
            Ok::<(), Failure>(())
        };
        let _ = timeout(RELEASE_DEADLINE, release).await;
    }

    async fn acquire(&self, sightings: &mut Sightings) -> (Vacancy, Instant) {
        let mut told = String::new();
        loop {
            let news = match in_time(self.try_to_acquire(sightings)).await {
                Ok(Standing::Leading(ours, since)) => return (ours, since),
                Ok(Standing::Following(leader)) => format!("standing by while {leader:?} leads"),
                Err(failure) if failure.is_routine() => told.clone(),
                Err(failure) => format!("cannot take a Lease in {}: {failure}", self.namespace),
            };
            if news != told {
                tracing::info!("{news}");
                told = news;
            }
            // Uneven, so that two who have given way to each other do not meet again.
            sleep(POLL_EVERY.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn try_to_acquire(&self, sightings: &mut Sightings) -> Result<Standing, Failure> {
        let leases = self.list().await?;
        let ours = match self
            .wanted
            .vacancy(&sightings.held(&leases, &self.identity))
        {
            Ok(vacancy) => vacancy,
            Err(leader) => return Ok(Standing::Following(leader.to_owned())),
        };
        let is_rival = |lease: &&Lease| {
            lease.name_any() != ours.lease && ours.overlaps(lease) && !holder(lease).is_empty()
        };
        // These have run out. A holder that was only slow then fails to renew.
        for lapsed in leases.iter().filter(is_rival) {
            self.vacate(lapsed).await?;
        }
        let since = self.take(&ours.lease, &leases).await?;
        // Of two that take overlapping Leases at once, at least one sees the other here.
        if let Some(rival) = self.list().await?.iter().find(is_rival) {
            self.release().await;
            return Ok(Standing::Following(holder(rival).to_owned()));
        }
        Ok(Standing::Leading(ours, since))
    }

    async fn renew(&self, ours: &Vacancy, fence: &Fence, sightings: &mut Sightings) -> End {
        let mut wait = RENEW_EVERY;
        loop {
            sleep(wait).await;
            wait = match in_time(self.try_to_renew(ours, sightings)).await {
                Ok(Err(end)) => return end,
                Ok(Ok(since)) => {
                    fence.0.send_replace(Some(since + WRITE_WINDOW));
                    RENEW_EVERY
                }
                Err(_) => POLL_EVERY,
            };
        }
    }

    async fn try_to_renew(
        &self,
        ours: &Vacancy,
        sightings: &mut Sightings,
    ) -> Result<Result<Instant, End>, Failure> {
        let leases = self.list().await?;
        let held = sightings.held(&leases, &self.identity);
        let found = leases.iter().find(|it| it.name_any() == ours.lease);
        Ok(match found.map_or("", holder) {
            other if other != self.identity => Err(End::Lost(other.to_owned())),
            _ if self.wanted.vacancy(&held).as_ref() != Ok(ours) => Err(End::Regrouped),
            _ => Ok(self.take(&ours.lease, &leases).await?),
        })
    }

    /// Takes or renews a Lease if it is still as listed, and returns when the write was sent.
    async fn take(&self, name: &str, listed: &[Lease]) -> Result<Instant, Failure> {
        let found = listed.iter().find(|it| it.name_any() == name);
        let (sent, ours) = (Instant::now(), self.held(name, found.cloned()));
        let write = found.and_then(|before| Write::update(before, &ours));
        let write = write.unwrap_or_else(|| Write::create(&ours));
        self.server.perform(&write).await.map(|_| sent)
    }

    async fn vacate(&self, lease: &Lease) -> Result<(), Failure> {
        let mut free = lease.clone();
        free.spec.get_or_insert_default().holder_identity = None;
        match Write::update(lease, &free) {
            Some(write) => self.server.perform(&write).await.map(drop),
            None => Ok(()),
        }
    }

    fn held(&self, name: &str, before: Option<Lease>) -> Lease {
        let (namespace, name) = (Some(self.namespace.clone()), Some(name.to_owned()));
        let mut lease = before.unwrap_or(Lease {
            metadata: ObjectMeta {
                namespace,
                name,
                ..Default::default()
            },
            spec: None,
        });
        let (is_renewal, now) = (
            holder(&lease) == self.identity,
            Some(MicroTime(Timestamp::now())),
        );
        let spec: &mut LeaseSpec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS);
        spec.renew_time = now;
        lease
    }

    async fn list(&self) -> Result<Vec<Lease>, Failure> {
        let all = Query::new(Lease::kind_in(&self.namespace), &self.namespace);
        let query = match &self.wanted {
            Wanted::Roles(_) => all,
            Wanted::Lease(name) => all.with_field("metadata.name", name),
        };
        let found = self.server.select(&query).await?;
        found.iter().map(|object| object.decode()).collect()
    }
}

async fn in_time<T>(attempt: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::new(Cause::Unreachable, "no answer in time"));
    timeout(ATTEMPT_DEADLINE, attempt)
        .await
        .unwrap_or_else(late)
}
