//! Leader election on a Lease, and the fence that stops a leader who cannot prove that it leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::core::ObjectMeta;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::{Cause, Connection, Failure, Hub, Read, Target, Write};

/// How long others wait for a Lease that has stopped changing. Each measures on its own clock.
const LEASE_SECONDS: i32 = 15;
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
    name: String,
    identity: String,
}

enum Standing {
    /// The Lease is ours, as of a write sent at this moment.
    Leading(Instant),
    Following(String),
}

/// The Lease's version when it was last seen to change, and when that was.
type Sighting = Option<(Option<String>, Instant)>;

impl Election {
    /// Competes for the Lease of this name in Flotilla's namespace on the hub.
    pub fn new(hub: &Connection, name: &str) -> Self {
        Self::within(hub, Hub::NAMESPACE, name)
    }

    /// Competes for a Lease on any server.
    pub fn within(server: &Connection, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "flotilla".to_owned());
        let identity = format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..));
        Self {
            server: server.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            identity,
        }
    }

    /// Runs `term` whenever this process leads, and drops it when another has taken over. While
    /// the Lease cannot be renewed the term goes on behind a closed fence, so that it resumes at
    /// once when the server returns.
    pub async fn lead<F: Future<Output = Infallible>>(
        &self,
        mut term: impl FnMut(Fence) -> F,
    ) -> Infallible {
        let mut sighting = None;
        loop {
            let since = self.acquire(&mut sighting).await;
            tracing::info!("leading as {}", self.identity);
            let fence = Fence(Arc::new(watch::Sender::new(Some(since + WRITE_WINDOW))));
            tokio::select! {
                never = term(fence.clone()) => return never,
                successor = self.renew(&fence) => {
                    fence.0.send_replace(Some(Instant::now()));
                    tracing::warn!("lost the Lease to {successor:?}; stopped writing");
                }
            }
        }
    }

    /// Hands the Lease over, if this process holds it. Call it after dropping [`Election::lead`].
    pub async fn release(&self) {
        let release = async {
            // A renewal that was on its way may win the first race.
            for _ in 0..3 {
                let Some(held) = self
                    .read()
                    .await?
                    .filter(|lease| holder(lease) == self.identity)
                else {
                    break;
                };
                let mut free = held.clone();
                free.spec.get_or_insert_default().holder_identity = None;
                let Some(write) = Write::update(&held, &free) else {
                    break;
                };
                if self.server.perform(&write).await.is_ok() {
                    break;
                }
            }
            Ok::<(), Failure>(())
        };
        let _ = timeout(RELEASE_DEADLINE, release).await;
    }

    async fn acquire(&self, sighting: &mut Sighting) -> Instant {
        let mut told = String::new();
        loop {
            let news = match self.attempt(Some(sighting)).await {
                Ok(Standing::Leading(since)) => return since,
                Ok(Standing::Following(leader)) => format!("standing by while {leader:?} leads"),
                Err(failure) if failure.is_routine() => told.clone(),
                Err(failure) => format!(
                    "cannot take the Lease {}/{}: {failure}",
                    self.namespace, self.name
                ),
            };
            if news != told {
                tracing::info!("{news}");
                told = news;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Returns the holder that took over.
    async fn renew(&self, fence: &Fence) -> String {
        let mut wait = RENEW_EVERY;
        loop {
            sleep(wait).await;
            wait = match self.attempt(None).await {
                Ok(Standing::Following(successor)) => return successor,
                Ok(Standing::Leading(since)) => {
                    fence.0.send_replace(Some(since + WRITE_WINDOW));
                    RENEW_EVERY
                }
                Err(_) => POLL_EVERY,
            };
        }
    }

    /// Renews the Lease. Given a sighting, also takes one that is free or has expired.
    async fn attempt(&self, sighting: Option<&mut Sighting>) -> Result<Standing, Failure> {
        let attempt = async {
            let found = self.read().await?;
            if let Some(lease) = found
                .as_ref()
                .filter(|lease| holder(lease) != self.identity)
                && !sighting.is_some_and(|sighting| is_up_for_grabs(lease, sighting))
            {
                return Ok(Standing::Following(holder(lease).to_owned()));
            }
            let (sent, ours) = (Instant::now(), self.held(found.clone()));
            let write = found.and_then(|before| Write::update(&before, &ours));
            self.server
                .perform(&write.unwrap_or_else(|| Write::create(&ours)))
                .await?;
            Ok(Standing::Leading(sent))
        };
        let late = || Err(Failure::new(Cause::Unreachable, "no answer in time"));
        timeout(ATTEMPT_DEADLINE, attempt)
            .await
            .unwrap_or_else(|_| late())
    }

    fn held(&self, before: Option<Lease>) -> Lease {
        let (namespace, name) = (Some(self.namespace.clone()), Some(self.name.clone()));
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

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        match self
            .server
            .read(&Read::Get(Target::hub::<Lease>(
                &self.namespace,
                &self.name,
            )))
            .await
        {
            Ok(found) => found.first().map(|object| object.decode()).transpose(),
            Err(failure) if failure.cause == Cause::NotFound => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

fn is_up_for_grabs(lease: &Lease, sighting: &mut Sighting) -> bool {
    let version = &lease.metadata.resource_version;
    sighting.take_if(|(seen, _)| seen != version);
    let (_, since) = sighting.get_or_insert_with(|| (version.clone(), Instant::now()));
    let seconds = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.lease_duration_seconds)
        .unwrap_or(LEASE_SECONDS);
    holder(lease).is_empty()
        || since.elapsed().as_secs() >= u64::try_from(seconds).unwrap_or_default()
}
