//! The agent of a Pull cluster: runs in the member, and applies the Works that the hub has for it.

use std::convert::Infallible;
use std::fmt::Display;
use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use flotilla_api::{Cluster, SyncMode};
use flotilla_client::{Connection, Fence, load_kubeconfig};
use flotilla_cluster::{Monitor, renew_lease};
use flotilla_lookup::CONVENTIONS;
use flotilla_runtime::{Cause, Election, Engine, Failure, Site, Store};
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::endpoints::Endpoints;
use crate::leadership::lead_until;
use crate::roles;

/// Between two looks at the hub's kubeconfig, and two requests to be admitted. Neither can be
/// watched, and a person who has just run `flotilla join` is waiting for both.
const POLL: Duration = Duration::from_secs(2);

pub struct Options {
    /// The name that the cluster has in the fleet.
    pub cluster: String,
    /// It is read again whenever it changes.
    pub hub_kubeconfig: PathBuf,
    pub hub_context: Option<String>,
    pub member: Connection,
    /// Act only while holding a Lease in this namespace of the member.
    pub lease_namespace: Option<String>,
}

/// Runs until `stop`. A server that is away, or that refuses it, is waited for.
pub async fn run(options: &Options, listener: Option<TcpListener>, stop: impl Future<Output = ()>) {
    let endpoints = &Endpoints::default().serve(listener);
    let lease = format!("flotilla-agent-{}", options.cluster);
    let election = (options.lease_namespace.as_ref())
        .map(|namespace| Election::within(&options.member, namespace, &lease));
    let agent = Agent { options, endpoints };
    lead_until(stop, election, endpoints, |fence, _| agent.term(fence)).await;
}

struct Agent<'a> {
    options: &'a Options,
    endpoints: &'a Endpoints,
}

impl Agent<'_> {
    /// Starts over when the hub's kubeconfig changes, as a mounted Secret does after a rotation.
    async fn term(&self, fence: Fence) -> Infallible {
        let read = || std::fs::read(&self.options.hub_kubeconfig).ok();
        loop {
            let before = read();
            let changed = async {
                while read() == before {
                    sleep(POLL).await;
                }
            };
            tokio::select! {
                never = self.serve(&fence) => return never,
                () = changed => tracing::info!("the hub's kubeconfig has changed; connecting again"),
            }
        }
    }

    async fn serve(&self, fence: &Fence) -> Infallible {
        let hub = match self.connect().await {
            Ok(hub) => hub,
            Err(error) => {
                self.endpoints.start_over();
                tracing::warn!("{error}; waiting for the kubeconfig to change");
                return pending().await;
            }
        };
        let work = async {
            loop {
                self.endpoints.start_over();
                let cluster = self.await_admission(&hub).await;
                self.execute(&hub, &cluster, fence).await;
                sleep(POLL).await;
            }
        };
        tokio::select! {
            never = work => never,
            never = self.endpoints.keep_probing(&hub) => never,
        }
    }

    async fn connect(&self) -> Result<Connection, Failure> {
        let (file, context) = (&self.options.hub_kubeconfig, &self.options.hub_context);
        let config = load_kubeconfig(Some(file), context.as_deref()).await;
        Connection::new(Site::Hub, config.map_err(refusal)?)
    }

    async fn await_admission(&self, hub: &Connection) -> Cluster {
        let mut logged = None;
        loop {
            match self.admission(hub).await {
                Ok(cluster) => return cluster,
                // The connection logs an outage itself.
                Err(failure) if failure.is_routine() || logged.as_ref() == Some(&failure) => {}
                Err(failure) => {
                    tracing::warn!("{failure}");
                    logged = Some(failure);
                }
            }
            sleep(POLL).await;
        }
    }

    /// The agent's Cluster, if it is a Pull cluster and this very member. It has the member's ID,
    /// even if the hub has yet to learn that.
    async fn admission(&self, hub: &Connection) -> Result<Cluster, Failure> {
        let (name, member) = (&self.options.cluster, &self.options.member);
        let join = format!("run `flotilla join {name} --mode pull --cluster-kubeconfig FILE`");
        let during = |what: &str, it: Failure| Failure::new(it.cause, format!("{what}: {it}"));
        let found = hub.find_typed::<Cluster>("", name).await;
        let found = found.map_err(|failure| match failure.cause {
            Cause::Unauthorized => refusal(format!(
                "the hub refuses the agent's token: {join} for a new one"
            )),
            _ => during("cannot read the Cluster that --cluster-name names", failure),
        })?;
        let mut cluster =
            found.ok_or_else(|| refusal(format!("the hub has no Cluster {name}: {join}")))?;
        if cluster.spec.sync_mode != SyncMode::Pull {
            return Err(refusal(format!(
                "Cluster {name} is in Push mode: remove the agent, or {join}"
            )));
        }
        let id = member.identify().await;
        let id = id.map_err(|it| during("cannot read the member's namespace kube-system", it))?;
        if !cluster.spec.id.is_empty() && cluster.spec.id != id.as_str() {
            return Err(refusal(format!(
                "Cluster {name} is another cluster than this one: give each its own name and kubeconfig"
            )));
        }
        cluster.spec.id = id.0;
        Ok(cluster)
    }

    /// Returns when its token is revoked, so that it does not go on from Works that are long gone.
    async fn execute(&self, hub: &Connection, cluster: &Cluster, fence: &Fence) {
        let monitor = Monitor::new(flotilla_cluster::Settings::default());
        let mut controllers = roles::execution();
        controllers.push(monitor.controller());
        let metrics = self.endpoints.metrics.clone();
        let member = self.options.member.expecting(&cluster.spec.id);
        let store = Store::new(&CONVENTIONS, controllers, Timestamp::now());
        let engine = Engine::new(store.for_agent(cluster.name()), hub, metrics, fence.clone());
        engine.sites().set(member.site(), Ok(member.clone()));
        let (store, sites) = (engine.store().clone(), engine.sites().clone());
        // Behind the fence, so that an agent that cannot lead falls silent.
        let Ok(fenced) = sites.connection(&Site::Hub) else {
            return;
        };
        let _leading = self.endpoints.lead(&store, fence, &[]);
        tracing::info!("connected to the hub");
        tokio::select! {
            never = engine.run() => match never {},
            never = monitor.run(store, sites) => match never {},
            () = renew_lease(&fenced, cluster) => {}
        }
    }
}

/// What keeps the agent from starting until a person acts.
fn refusal(message: impl Display) -> Failure {
    Failure::new(Cause::Other, message.to_string())
}
