//! `flotilla agent`: executes one Pull cluster's Works from inside it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_api::names::validate_cluster_name;
use flotilla_client::{Connection, Site, load_kubeconfig};
use flotilla_server::agent::{self, Options};
use kube::Config;

use crate::flags::HubFlags;
use crate::logging::Logging;
use crate::signals;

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

/// Only bad flags and files end it. A server that is away, or that refuses it, is waited for.
pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let stop = signals::stop_requested()?;
    let name = &args.cluster_name;
    validate_cluster_name(name)?;
    let hub_kubeconfig = hub.kubeconfig.clone().context(
        "--kubeconfig must name the agent's kubeconfig for the hub, which `flotilla join --mode pull` makes",
    )?;
    hub.config().await?;
    let config = match &args.cluster_kubeconfig {
        Some(path) => load_kubeconfig(Some(path), None)
            .await
            .context("--cluster-kubeconfig")?,
        None => Config::incluster()
            .ok()
            .context("this is not a pod with a service account: pass --cluster-kubeconfig")?,
    };
    let options = Options {
        cluster: name.clone(),
        hub_kubeconfig,
        hub_context: hub.context.clone(),
        lease_namespace: args.leader_elect.then(|| config.default_namespace.clone()),
        member: Connection::new(Site::member(name), config)?,
    };
    let listener = flotilla_server::listen(args.listen.as_deref()).await?;
    args.logging.start(None)?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!("flotilla {version} runs the agent of cluster {name}");
    agent::run(&options, listener, stop).await;
    Ok(())
}
