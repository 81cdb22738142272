//! `flotilla agent`: executes one Pull cluster's Works from inside it.

use std::convert::Infallible;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::names::validate_cluster_name;
use flotilla_api::{Cluster, SyncMode};
use flotilla_cluster::{Monitor, Refusals, renew_lease};
use flotilla_runtime::{
    Cause, Connection, Election, Engine, Failure, Fence, Site, Target, load_kubeconfig,
};
use kube::Config;
use tokio::time::sleep;

use super::controller::endpoints::{Endpoints, Term};
use super::controller::listen;
use crate::hub::Access;
use crate::logging::Logging;
use crate::signals;

/// Between two looks at the hub's kubeconfig, and two requests to be admitted.
const POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  flotilla agent --cluster-name edge1 --kubeconfig /etc/flotilla/hub/kubeconfig\n  flotilla agent --cluster-name edge1 --kubeconfig agent.yaml --cluster-kubeconfig edge1.yaml"
)]
pub(crate) struct Args {
    /// The name that the cluster has in the fleet
    #[arg(long, value_name = "NAME")]
    cluster_name: String,
    /// An administrator's kubeconfig for the member [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// Act only while holding a Lease in the member, so that several replicas can run
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    leader_elect: bool,
    /// Serve /healthz, /readyz and /metrics on this address, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    #[command(flatten)]
    logging: Logging,
}

struct Agent<'a> {
    name: &'a str,
    access: &'a Access,
    hub_kubeconfig: &'a Path,
    member: Connection,
    endpoints: Arc<Endpoints>,
}

/// Only bad flags and files end it. A server that is away, or that refuses it, is waited for.
pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let stop = signals::stop_requested()?;
    let name = &args.cluster_name;
    validate_cluster_name(name)?;
    let hub_kubeconfig = access.kubeconfig.as_deref().context(
        "--kubeconfig must name the agent's kubeconfig for the hub, which `flotilla join --mode pull` makes",
    )?;
    access.config().await?;
    let config = match &args.cluster_kubeconfig {
        Some(path) => load_kubeconfig(Some(path), None)
            .await
            .context("--cluster-kubeconfig")?,
        None => Config::incluster()
            .ok()
            .context("this is not a pod with a service account: pass --cluster-kubeconfig")?,
    };
    let namespace = config.default_namespace.clone();
    let agent = Agent {
        name,
        access,
        hub_kubeconfig,
        member: Connection::new(Site::member(name), config)?,
        endpoints: Arc::default(),
    };
    if let Some(address) = &args.listen {
        let listener = listen::bind(address).await?;
        tokio::spawn(agent.endpoints.clone().serve(listener));
    }
    args.logging.start(None)?;
    tracing::info!(
        "flotilla {} runs the agent of cluster {name}",
        env!("CARGO_PKG_VERSION")
    );

    let lease = format!("flotilla-agent-{name}");
    let election = args
        .leader_elect
        .then(|| Election::within(&agent.member, &namespace, &lease));
    let term = |fence, _| agent.term(fence);
    super::controller::lead_until(stop, election, &agent.endpoints, term).await;
    Ok(())
}

impl Agent<'_> {
    /// Starts over when the hub's kubeconfig changes, as a mounted Secret does after a rotation.
    async fn term(&self, fence: Fence) -> Infallible {
        let read = || std::fs::read(self.hub_kubeconfig).ok();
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
                tracing::warn!("{error:#}; waiting for the kubeconfig to change");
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
            never = self.endpoints.keep_asking(&hub) => never,
        }
    }

    async fn connect(&self) -> Result<Connection> {
        Ok(Connection::new(Site::Hub, self.access.config().await?)?)
    }

    async fn await_admission(&self, hub: &Connection) -> Cluster {
        let mut told = String::new();
        loop {
            match self.admission(hub).await {
                Ok(cluster) => return cluster,
                // The connection tells of an outage.
                Err(error)
                    if error
                        .downcast_ref::<Failure>()
                        .is_some_and(Failure::is_routine) => {}
                Err(error) => {
                    let news = format!("{error:#}");
                    if news != told {
                        tracing::warn!("{news}");
                        told = news;
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    /// The agent's Cluster, if it is a Pull cluster and this very member. It has the member's ID,
    /// even if the hub has yet to learn that.
    async fn admission(&self, hub: &Connection) -> Result<Cluster> {
        let name = self.name;
        let join = format!("run `flotilla join {name} --mode pull`");
        let mut cluster: Cluster = match hub.find(&Target::hub::<Cluster>("", name)).await {
            Ok(Some(found)) => found.decode()?,
            Ok(None) => bail!("the hub has no Cluster {name}: {join}"),
            Err(failure) if failure.cause == Cause::Unauthorized => {
                bail!("the hub refuses the agent's token: {join} for a new one")
            }
            Err(failure) => {
                return Err(failure).context("cannot read the Cluster that --cluster-name names");
            }
        };
        ensure!(
            cluster.spec.sync_mode == SyncMode::Pull,
            "Cluster {name} is in Push mode: remove the agent, or {join}"
        );
        let (id, found) = (&cluster.spec.id, self.member.identify().await);
        let found = found.context("cannot read the member's namespace kube-system")?;
        ensure!(
            id.is_empty() || found.as_str() == id,
            "Cluster {name} is another cluster than this one: give each its own name and kubeconfig"
        );
        cluster.spec.id = found.0;
        Ok(cluster)
    }

    /// Returns when its token is revoked, so that it does not go on from Works that are long gone.
    async fn execute(&self, hub: &Connection, cluster: &Cluster, fence: &Fence) {
        let monitor = Monitor::new(flotilla_cluster::Settings::default());
        let mut controllers = flotilla_execution::controllers();
        controllers.extend([monitor.controller(), Arc::new(Refusals)]);
        let metrics = self.endpoints.metrics.clone();
        let member = (self.name, &self.member.expecting(&cluster.spec.id));
        let engine = Engine::for_agent(hub, member, controllers, metrics, fence.clone());
        let (store, sites) = (engine.store().clone(), engine.sites().clone());
        // Behind the fence, so that an agent that cannot lead falls silent.
        let Ok(fenced) = sites.connection(&Site::Hub) else {
            return;
        };
        let _leading = self.endpoints.lead(Term::of_agent(&store, fence));
        tracing::info!("connected to the hub");
        tokio::select! {
            never = engine.run() => match never {},
            never = monitor.run(store, sites) => match never {},
            () = renew_lease(&fenced, cluster) => {}
        }
    }
}
