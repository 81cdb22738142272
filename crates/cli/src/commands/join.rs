//! `flotilla join`: adds a member.

mod pull;

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_api::names::validate_cluster_name;
use flotilla_cluster::{JoinOptions, Joined, Location, Outcome, Route, join, remove_agent};
use flotilla_runtime::{Connection, Site, load_kubeconfig_and_proxy};

use crate::hub::Access;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla join eu-1 --cluster-kubeconfig eu-1.yaml --cluster-region eu --cluster-labels tier=gold
  flotilla join eu-2 --cluster-context eu-2 --cluster-proxy-url socks5://bastion:1080
  flotilla join edge-1 --mode pull --cluster-kubeconfig edge-1.yaml --hub-server https://hub.example.com:6443")]
pub(crate) struct Args {
    /// The name that the cluster has in the fleet
    name: String,
    /// An administrator's kubeconfig for the member [default with --cluster-context: KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", required_unless_present_any = ["cluster_context", "agent_kubeconfig"])]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// The cluster's cloud provider
    #[arg(long, value_name = "PROVIDER")]
    cluster_provider: Option<String>,
    /// The cluster's region
    #[arg(long, value_name = "REGION")]
    cluster_region: Option<String>,
    /// The cluster's zones, separated by commas
    #[arg(long, value_name = "ZONES", value_delimiter = ',')]
    cluster_zones: Option<Vec<String>>,
    /// Labels for the Cluster, separated by commas
    #[arg(long, alias = "labels", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    cluster_labels: Vec<(String, String)>,
    /// The address at which the hub reaches the member [default: the kubeconfig's server]
    #[arg(long, value_name = "URL")]
    cluster_api_endpoint: Option<String>,
    /// The http, https or socks5 proxy that the hub connects through, or none [default: the kubeconfig's proxy-url]
    #[arg(long, value_name = "URL")]
    cluster_proxy_url: Option<String>,
    /// Check everything, and only say what would be written
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pull: pull::Flags,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let name = &args.name;
    validate_cluster_name(name)?;
    let (member, kubeconfig_proxy) = match (
        args.cluster_kubeconfig.as_deref(),
        args.cluster_context.as_deref(),
    ) {
        (None, None) => (None, None),
        (file, context) => {
            let member = load_kubeconfig_and_proxy(file, context);
            let (member, proxy) = member.await.context("--cluster-kubeconfig")?;
            (Some(member), proxy)
        }
    };
    let (hub, id) = access.connect_installed().await?;
    let zones = args
        .cluster_zones
        .map(|zones| zones.into_iter().filter(|zone| !zone.is_empty()).collect());
    let location = Location {
        provider: args.cluster_provider,
        region: args.cluster_region,
        zones,
        labels: args.cluster_labels.into_iter().collect(),
    };
    let route = Route {
        endpoint: args.cluster_api_endpoint,
        proxy: args.cluster_proxy_url,
        kubeconfig_proxy,
    };
    let options = JoinOptions {
        location,
        route,
        dry_run: args.dry_run,
    };
    let had_an_agent = pull::has_an_agent(&hub, name).await?;
    if args.pull.choose_pull(had_an_agent)? {
        return args
            .pull
            .join(access, (&hub, &id), name, member, &options)
            .await;
    }
    let member = member.context("Push mode needs --cluster-kubeconfig")?;
    let outcome = join(&hub, &id, name, member.clone(), &options).await?;
    if args.dry_run {
        return rehearsed(name, &outcome);
    }
    // Whatever its mode was, since a change of mode may have broken off here.
    if outcome.joined == Joined::Renewed {
        let member = Connection::new(Site::member(name), member)?;
        let removed = remove_agent(&hub, &id, name, Some(&member)).await;
        removed.context(
            "the cluster has new credentials, but an agent that it had may be left: run this again",
        )?;
    }
    if let Some(failure) = &outcome.untried {
        output::progress(format_args!(
            "warning: {} does not work from here ({failure}); `kubectl get cluster {name}` shows whether it does from the hub",
            outcome.route
        ));
    }
    match outcome.joined {
        Joined::New => output::result(format_args!("Cluster {name} has joined.")),
        Joined::Renewed => output::result(format_args!(
            "Cluster {name} had joined before, and has new credentials."
        )),
    }
}

fn rehearsed(name: &str, outcome: &Outcome) -> Result<()> {
    for (target, exists) in &outcome.writes {
        let verb = if *exists { "update" } else { "create" };
        output::result(format_args!("Would {verb} {target}."))?;
    }
    output::result(format_args!(
        "The hub would reach cluster {name} at {}, with a new token. Nothing was written.",
        outcome.route
    ))
}
