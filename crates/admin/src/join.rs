//! Adds a member to the fleet, or renews its credentials, in Push or in Pull mode.

mod options;
mod pull;
mod push;
mod route;
mod undo;
mod vacancy;

use anyhow::{Context, Result, bail};
use flotilla_api::{Cluster, SyncMode};
use flotilla_client::{Connection, Site, Target};
use kube::Config;

pub use self::options::{AgentOptions, Location, Options, RouteOptions};
pub use crate::agent::manifests::for_git as agent_manifests;
use crate::hub::Fleet;
use crate::notice::Notify;
use crate::objects;

pub struct Plan<'a> {
    pub mode: SyncMode,
    /// Otherwise it has joined before, and gets a new token.
    pub is_new: bool,
    /// Where the hub reaches the member or, in Pull mode, where the agent reaches the hub.
    pub address: String,
    fleet: &'a Fleet,
    member: Option<Connection>,
    steps: Steps<'a>,
}

enum Steps<'a> {
    Push(Box<push::Join<'a>>),
    Pull(Box<pull::Join<'a>>),
}

/// Checks all that can be checked before the first write. An agent is told to trust what
/// `hub_config` trusts.
pub async fn plan<'a>(
    fleet: &'a Fleet,
    hub_config: &'a Config,
    options: &'a Options,
) -> Result<Plan<'a>> {
    let (hub, name) = (&fleet.hub, &options.name);
    let earlier = objects::get::<Cluster>(hub, "", name).await?;
    let earlier_mode = earlier.as_ref().map(|cluster| cluster.spec.sync_mode);
    let mode = options.mode.or(earlier_mode).unwrap_or(SyncMode::Push);
    options.check(mode)?;
    let connect = |config| Connection::new(Site::member(name), config);
    let member = options.member.clone().map(connect).transpose();
    let member = member.context("cannot use the member's kubeconfig")?;
    let (address, steps) = match (mode, member.clone().zip(options.member.as_ref())) {
        (SyncMode::Push, None) => bail!("Push mode needs --cluster-kubeconfig"),
        (SyncMode::Push, Some((member, config))) => {
            let join = push::Join::plan(fleet, options, member, config).await?;
            (join.route.to_string(), Steps::Push(join.into()))
        }
        (SyncMode::Pull, _) => {
            let join = pull::Join::plan(fleet, options, member.clone(), hub_config).await?;
            (join.hub_address.clone(), Steps::Pull(join.into()))
        }
    };
    Ok(Plan {
        mode,
        is_new: earlier.is_none(),
        address,
        fleet,
        member,
        steps,
    })
}

impl Plan<'_> {
    /// The objects that [`Plan::apply`] would write, and whether each exists.
    pub async fn changes(&self) -> Result<Vec<(Target, bool)>> {
        let targets = match &self.steps {
            Steps::Push(join) => join.targets(),
            Steps::Pull(join) => join.targets(),
        };
        let mut changes = Vec::new();
        for target in targets {
            let member = self.member.as_ref().filter(|_| target.site != Site::Hub);
            let found = objects::find(member.unwrap_or(&self.fleet.hub), &target).await?;
            changes.push((target, found.is_some()));
        }
        Ok(changes)
    }

    pub async fn apply(self, notify: Notify<'_>) -> Result<()> {
        match self.steps {
            Steps::Push(join) => join.apply(notify).await,
            Steps::Pull(join) => join.apply().await,
        }
    }

    /// Whether the agent is told to reach the hub on loopback, which from a pod is the pod itself.
    pub fn strands_the_agent(&self) -> bool {
        let host = self.address.trim_start_matches("https://");
        let loopback = ["127.", "localhost", "[::1]"];
        self.mode == SyncMode::Pull && loopback.iter().any(|it| host.starts_with(it))
    }
}
