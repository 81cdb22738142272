//! Leader election on Leases.

mod leases;

use std::convert::Infallible;
use std::time::Duration;

use flotilla_api::names;
use flotilla_client::{Connection, Fence, Query};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout};

use self::leases::{FreeLease, LEASE_SECONDS, SeenLeases, Wanted, holder};
use crate::{Cause, Failure, Write};

/// How long after a renewal was sent its holder may still start a write. This and the next are
/// client-go's defaults, and leave a write 5 s to arrive before another may lead.
const WRITE_WINDOW: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How soon a standby takes over a Lease that was released.
const POLL_EVERY: Duration = Duration::from_millis(500);
/// A busy hub is worth the wait, which is shorter than a standby's for a Lease that was not
/// released. A hub that is away fails the attempt at once.
const RELEASE_DEADLINE: Duration = WRITE_WINDOW;

pub struct Election {
    server: Connection,
    namespace: String,
    wanted: Wanted,
    identity: String,
}

enum Position {
    /// The Lease is ours, as of a write sent at this moment.
    Leading(FreeLease, Instant),
    Following(String),
}

/// Why a term ends.
enum End {
    /// The Lease has this other holder, or none.
    Lost(String),
    /// Another process has given up a role that this one wants, or has taken one that it runs.
    RolesChanged,
}

impl Election {
    /// Competes for these roles, by Leases in Flotilla's namespace on the hub. No two processes
    /// get one role, however their sets overlap.
    pub fn new(hub: &Connection, roles: Vec<&'static str>) -> Self {
        Self::of(hub, names::SYSTEM_NAMESPACE, Wanted::Roles(roles))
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
        let mut seen = SeenLeases::default();
        loop {
            let (ours, since) = self.acquire(&mut seen).await;
            tracing::info!("leading as {}, with the Lease {}", self.identity, ours.name);
            let fence = Fence::open();
            fence.close_at(since + WRITE_WINDOW);
            let end = tokio::select! {
                never = term(fence.clone(), ours.roles.clone()) => return never,
                end = self.renew(&ours, &fence, &mut seen) => end,
            };
            fence.close_at(Instant::now());
            match end {
                End::Lost(to) => tracing::warn!("lost the Lease to {to:?}; stopped writing"),
                End::RolesChanged => {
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
                let _ = self.clear_holder(ours).await;
            }
            Ok::<(), Failure>(())
        };
        let _ = timeout(RELEASE_DEADLINE, release).await;
    }

    async fn acquire(&self, seen: &mut SeenLeases) -> (FreeLease, Instant) {
        let mut told = String::new();
        loop {
            let news = match in_time(self.try_to_acquire(seen)).await {
                Ok(Position::Leading(ours, since)) => return (ours, since),
                Ok(Position::Following(leader)) => format!("standing by while {leader:?} leads"),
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

    async fn try_to_acquire(&self, seen: &mut SeenLeases) -> Result<Position, Failure> {
        let leases = self.list().await?;
        let ours = match self.wanted.free_lease(&seen.held(&leases, &self.identity)) {
            Ok(free) => free,
            Err(leader) => return Ok(Position::Following(leader.to_owned())),
        };
        let is_rival = |lease: &&Lease| {
            lease.name_any() != ours.name && ours.overlaps(lease) && !holder(lease).is_empty()
        };
        // These have run out. A holder that was only slow then fails to renew.
        for lapsed in leases.iter().filter(is_rival) {
            self.clear_holder(lapsed).await?;
        }
        let since = self.take(&ours.name, &leases).await?;
        // Of two that take overlapping Leases at once, at least one sees the other here.
        if let Some(rival) = self.list().await?.iter().find(is_rival) {
            self.release().await;
            return Ok(Position::Following(holder(rival).to_owned()));
        }
        Ok(Position::Leading(ours, since))
    }

    async fn renew(&self, ours: &FreeLease, fence: &Fence, seen: &mut SeenLeases) -> End {
        let mut wait = RENEW_EVERY;
        loop {
            sleep(wait).await;
            wait = match in_time(self.try_to_renew(ours, seen)).await {
                Ok(Err(end)) => return end,
                Ok(Ok(since)) => {
                    fence.close_at(since + WRITE_WINDOW);
                    RENEW_EVERY
                }
                Err(_) => POLL_EVERY,
            };
        }
    }

    async fn try_to_renew(
        &self,
        ours: &FreeLease,
        seen: &mut SeenLeases,
    ) -> Result<Result<Instant, End>, Failure> {
        let leases = self.list().await?;
        let held = seen.held(&leases, &self.identity);
        let found = leases.iter().find(|it| it.name_any() == ours.name);
        Ok(match found.map_or("", holder) {
            other if other != self.identity => Err(End::Lost(other.to_owned())),
            _ if self.wanted.free_lease(&held).as_ref() != Ok(ours) => Err(End::RolesChanged),
            _ => Ok(self.take(&ours.name, &leases).await?),
        })
    }

    /// Takes or renews a Lease if it is still as listed, and returns when the write was sent.
    async fn take(&self, name: &str, listed: &[Lease]) -> Result<Instant, Failure> {
        let found = listed.iter().find(|it| it.name_any() == name);
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let mut ours = found.cloned().unwrap_or_default();
        ours.metadata.namespace = Some(self.namespace.clone());
        ours.metadata.name = Some(name.to_owned());
        let spec = ours.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            let transitions = spec.lease_transitions.map(|count| count.saturating_add(1));
            spec.lease_transitions = transitions.or(Some(0));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS);
        spec.renew_time = now;
        let write = found.and_then(|before| Write::update(before, &ours));
        let write = write.unwrap_or_else(|| Write::create(&ours));
        self.server.perform(&write).await.map(|_| sent)
    }

    async fn clear_holder(&self, lease: &Lease) -> Result<(), Failure> {
        let mut free = lease.clone();
        free.spec.get_or_insert_default().holder_identity = None;
        match Write::update(lease, &free) {
            Some(write) => self.server.perform(&write).await.map(drop),
            None => Ok(()),
        }
    }

    async fn list(&self) -> Result<Vec<Lease>, Failure> {
        let all = Query::of::<Lease>(&self.namespace);
        let query = match &self.wanted {
            Wanted::Roles(_) => all,
            Wanted::Lease(name) => all.with_field("metadata.name", name),
        };
        let found = self.server.list(&query).await?;
        found.iter().map(|object| object.decode()).collect()
    }
}

/// An attempt that hangs leaves time for another before the fence closes.
async fn in_time<T>(attempt: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::new(Cause::Unreachable, "no answer in time"));
    timeout(WRITE_WINDOW / 2, attempt)
        .await
        .unwrap_or_else(late)
}
