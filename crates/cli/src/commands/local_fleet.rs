//! A sandbox with Flotilla installed, its members joined and the controllers running.

use std::path::Path;

use anyhow::{Context, Result};
use flotilla_admin::{Fleet, init, join, wait};
use flotilla_api::{Cluster, text};
use flotilla_client::{Connection, Site, load_kubeconfig};
use flotilla_sandbox::{Options, Programs, Sandbox};
use kube::Config;
use tokio::task::JoinSet;

use super::controller;
use crate::output;

/// Dropping it ends every process.
pub(crate) struct LocalFleet {
    // Fields drop in this order, so the controllers do not see their servers go.
    _controllers: JoinSet<()>,
    pub(crate) hub: Connection,
    pub(crate) sandbox: Sandbox,
}

impl LocalFleet {
    /// Returns once every member can be given workloads.
    pub(crate) async fn start(dir: &Path, members: u8, programs: &Programs) -> Result<Self> {
        output::progress(format_args!(
            "Starting a hub and {}: real API servers and controllers, on loopback.\n\
             Their nodes are simulated: pods turn Ready, but no container runs.",
            text::count(members, "member"),
        ));
        let sandbox = Sandbox::start(&Options::new(dir, members), programs).await?;
        let config = direct(sandbox.hub()).await?;
        let hub = Connection::new(Site::Hub, config.clone())?;

        output::progress("Installing Flotilla and joining the members.");
        let hub_id = init::install(&hub, None, &output::notice).await?;
        // Quicker than waiting for its garbage collector to look for new kinds.
        sandbox.hub().restart_controllers()?;
        let fleet = Fleet {
            hub: hub.clone(),
            hub_id,
        };
        for member in sandbox.members() {
            let options = join::Options {
                name: member.name().to_owned(),
                member: Some(direct(member).await?),
                ..join::Options::default()
            };
            let plan = join::plan(&fleet, &config, &options).await?;
            plan.apply(&output::notice).await?;
        }
        let log = sandbox.log_path("flotilla");
        let file = std::fs::File::create(&log).with_context(|| format!("cannot create {log:?}"))?;
        let mut controllers = JoinSet::new();
        let limited = without_proxy(&sandbox.hub().controller_kubeconfig()).await?;
        let limited = Connection::new(Site::Hub, limited)?;
        controllers.spawn(controller::embedded(limited, file)?);

        let is_open = |cluster: &Cluster| cluster.is_ready() && cluster.spec.taints.is_empty();
        let all_open =
            || async { Ok((hub.all(is_open).await?.len() == usize::from(members)).then_some(())) };
        wait::until("the members to turn Ready", all_open).await?;
        Ok(Self {
            _controllers: controllers,
            hub,
            sandbox,
        })
    }
}

/// An administrator's access, past any proxy that the environment names.
pub(crate) async fn direct(cluster: &flotilla_sandbox::Cluster) -> Result<Config> {
    without_proxy(cluster.kubeconfig()).await
}

async fn without_proxy(kubeconfig: &Path) -> Result<Config> {
    let mut config = load_kubeconfig(Some(kubeconfig), None).await?;
    config.proxy_url = None;
    Ok(config)
}
