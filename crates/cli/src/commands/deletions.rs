//! `flotilla deletions`: the removals that wait for a person or for a successor.

mod held;
mod strays;

use anyhow::Result;

use crate::flags::HubFlags;

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  flotilla deletions list
  flotilla deletions confirm cluster1")]
pub(crate) enum Command {
    /// List the copies whose deletion is held, and what holds it
    List(held::ListArgs),
    /// Let the deletions that await confirmation in a cluster go ahead
    Confirm(held::ConfirmArgs),
    /// List, delete or release the copies in a cluster that the hub no longer tracks, as after a restore
    Strays(strays::Args),
}

impl Command {
    pub(super) async fn run(self, hub: &HubFlags) -> Result<()> {
        let fleet = hub.fleet().await?;
        match self {
            Self::List(args) => held::list(&fleet.hub, args).await,
            Self::Confirm(args) => held::confirm(&fleet.hub, args).await,
            Self::Strays(args) => strays::run(&fleet, args).await,
        }
    }
}
