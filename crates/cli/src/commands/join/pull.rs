//! `flotilla join --mode pull`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use flotilla_api::{Cluster, SyncMode};
use flotilla_cluster::{AgentOptions, JoinOptions, Joined, agent_manifests, join_pull};
use flotilla_runtime::{Connection, Target};
use kube::Config;

use crate::hub::Access;
use crate::output;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// The hub connects to the member
    Push,
    /// An agent in the member connects to the hub
    Pull,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pull mode")]
pub(super) struct Flags {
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

/// Whether the cluster has joined before in Pull mode.
pub(super) async fn has_an_agent(hub: &Connection, name: &str) -> Result<bool> {
    let target = Target::hub::<Cluster>("", name);
    let found = hub.find(&target).await;
    let found = found.with_context(|| format!("cannot read {target}"))?;
    let cluster = found.map(|found| found.decode::<Cluster>()).transpose()?;
    Ok(cluster.is_some_and(|cluster| cluster.spec.sync_mode == SyncMode::Pull))
}

impl Flags {
    pub(super) fn choose_pull(&self, has_an_agent: bool) -> Result<bool> {
        let is_pull = self.mode.map_or(has_an_agent, |mode| mode == Mode::Pull);
        let is_about_an_agent = self.hub_server.is_some()
            || self.agent_image.is_some()
            || self.agent_kubeconfig.is_some();
        ensure!(
            is_pull || !is_about_an_agent,
            "--hub-server, --agent-image and --agent-kubeconfig need --mode pull"
        );
        Ok(is_pull)
    }

    pub(super) async fn join(
        self,
        access: &Access,
        (hub, hub_id): (&Connection, &str),
        name: &str,
        member: Option<Config>,
        options: &JoinOptions,
    ) -> Result<()> {
        ensure!(
            options.route.endpoint.is_none() && options.route.proxy.is_none(),
            "the hub does not connect to a Pull cluster: drop --cluster-api-endpoint and --cluster-proxy-url"
        );
        let agent = AgentOptions {
            image: self.agent_image,
            hub_server: self.hub_server,
            kubeconfig: self.agent_kubeconfig,
        };
        let config = access.config().await?;
        let outcome = join_pull((hub, &config), hub_id, name, member, options, &agent).await?;
        let server = &outcome.route;
        if ["127.", "localhost", "[::1]"]
            .iter()
            .any(|host| server.starts_with(&format!("https://{host}")))
        {
            output::progress(format_args!(
                "warning: a pod cannot reach the hub at {server}: name another address with --hub-server"
            ));
        }
        if options.dry_run {
            for (target, exists) in &outcome.writes {
                let verb = if *exists { "update" } else { "create" };
                output::result(format_args!("Would {verb} {target}."))?;
            }
            return output::result(format_args!(
                "The agent would reach the hub at {server}, with a new token. Nothing was written."
            ));
        }
        let joined = match outcome.joined {
            Joined::New => format!(
                "Cluster {name} has joined in Pull mode, and is Ready once its agent reaches {server}."
            ),
            Joined::Renewed => format!(
                "Cluster {name} had joined before, and its agent has new credentials for {server}."
            ),
        };
        if let Some(file) = &agent.kubeconfig {
            output::progress(format_args!(
                "Store {file:?} in the member as the key kubeconfig of Secret flotilla-system/flotilla-agent-hub."
            ));
        }
        if !self.print_manifests {
            return output::result(joined);
        }
        output::progress(joined);
        for manifest in agent_manifests(hub_id, name, agent.image.as_deref()) {
            let text = serde_saphyr::to_string(&manifest)?;
            output::result(format_args!("---\n{}", text.trim_end()))?;
        }
        Ok(())
    }
}
