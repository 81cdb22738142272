//! `flotilla join`: adds a member.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use flotilla_admin::join::{self, AgentOptions, Location, Options, Plan, RouteOptions};
use flotilla_admin::{Fleet, Notice};
use flotilla_api::SyncMode;
use flotilla_api::names::validate_cluster_name;
use flotilla_client::load_kubeconfig_and_proxy;

use crate::flags::HubFlags;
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
    pull: PullFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pull mode")]
struct PullFlags {
    /// Who connects to whom [default: the mode that the cluster has, or push]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    mode: Option<Mode>,
    /// The address at which the agent reaches the hub [default: the one that it has, or the kubeconfig's server]
    #[arg(long, value_name = "URL")]
    hub_server: Option<String>,
    /// The agent's image [default: the one that it has, or flotilla:VERSION]
    #[arg(long, value_name = "IMAGE", value_parser = NonEmptyStringValueParser::new())]
    agent_image: Option<String>,
    /// Install nothing, and write the agent's kubeconfig for the hub to this file
    #[arg(long, value_name = "FILE")]
    agent_kubeconfig: Option<PathBuf>,
    /// Print the manifests that run the agent, which hold no token
    #[arg(long, requires = "agent_kubeconfig", conflicts_with = "dry_run")]
    print_manifests: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// The hub connects to the member
    Push,
    /// An agent in the member connects to the hub
    Pull,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let (dry_run, prints_manifests) = (args.dry_run, args.pull.print_manifests);
    let options = args.options().await?;
    // Read once, since it may come from a pipe.
    let config = hub.config().await?;
    let fleet = Fleet::open(flotilla_admin::hub::connect(config.clone()).await?).await?;
    let (name, plan) = (&options.name, join::plan(&fleet, &config, &options).await?);
    let address = &plan.address;
    if plan.strands_the_agent() {
        output::notice(Notice::Warning(format!(
            "a pod cannot reach the hub at {address}: name another address with --hub-server"
        )));
    }
    if dry_run {
        return print_changes(&plan, name).await;
    }
    let joined = match (plan.mode, plan.is_new) {
        (SyncMode::Push, true) => "has joined.".to_owned(),
        (SyncMode::Push, false) => "had joined before, and has new credentials.".to_owned(),
        (SyncMode::Pull, true) => {
            format!("has joined in Pull mode, and is Ready once its agent reaches {address}.")
        }
        (SyncMode::Pull, false) => {
            format!("had joined before, and its agent has new credentials for {address}.")
        }
    };
    plan.apply(&output::notice).await?;
    if let Some(file) = &options.agent.kubeconfig {
        output::progress(format_args!(
            "Store {file:?} in the member as the key kubeconfig of Secret flotilla-system/flotilla-agent-hub."
        ));
    }
    if !prints_manifests {
        return output::result(format_args!("Cluster {name} {joined}"));
    }
    output::progress(format_args!("Cluster {name} {joined}"));
    for manifest in join::agent_manifests(&fleet.hub_id, name, options.agent.image.as_deref()) {
        let text = serde_saphyr::to_string(&manifest)?;
        output::result(format_args!("---\n{}", text.trim_end()))?;
    }
    Ok(())
}

async fn print_changes(plan: &Plan<'_>, name: &str) -> Result<()> {
    for (target, exists) in plan.changes().await? {
        let verb = if exists { "update" } else { "create" };
        output::result(format_args!("Would {verb} {target}."))?;
    }
    let who = match plan.mode {
        SyncMode::Push => format!("The hub would reach cluster {name}"),
        SyncMode::Pull => "The agent would reach the hub".to_owned(),
    };
    let address = &plan.address;
    output::result(format_args!(
        "{who} at {address}, with a new token. Nothing was written."
    ))
}

impl Args {
    async fn options(self) -> Result<Options> {
        validate_cluster_name(&self.name)?;
        let file = self.cluster_kubeconfig.as_deref();
        let context = self.cluster_context.as_deref();
        let mut loaded = None;
        if file.is_some() || context.is_some() {
            let member = load_kubeconfig_and_proxy(file, context).await;
            loaded = Some(member.context("--cluster-kubeconfig")?);
        }
        let (member, kubeconfig_proxy) = loaded.unzip();
        let named = |zones: Vec<String>| zones.into_iter().filter(|it| !it.is_empty()).collect();
        Ok(Options {
            name: self.name,
            member,
            mode: self.pull.mode.map(|mode| match mode {
                Mode::Push => SyncMode::Push,
                Mode::Pull => SyncMode::Pull,
            }),
            location: Location {
                provider: self.cluster_provider,
                region: self.cluster_region,
                zones: self.cluster_zones.map(named),
                labels: self.cluster_labels.into_iter().collect(),
            },
            route: RouteOptions {
                endpoint: self.cluster_api_endpoint,
                proxy: self.cluster_proxy_url,
                kubeconfig_proxy: kubeconfig_proxy.flatten(),
            },
            agent: AgentOptions {
                image: self.pull.agent_image,
                hub_server: self.pull.hub_server,
                kubeconfig: self.pull.agent_kubeconfig,
            },
        })
    }
}
