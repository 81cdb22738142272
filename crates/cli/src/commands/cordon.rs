//! `flotilla cordon` and `uncordon`: close clusters to new replicas, and open them again.

use anyhow::Result;
use flotilla_api::Cluster;
use flotilla_cluster::upkeep;

use super::taint::edit_all;
use crate::hub::Access;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla cordon eu-1
  flotilla uncordon eu-1 eu-2")]
pub(crate) struct Args {
    /// The clusters
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn cordon(access: &Access, args: Args) -> Result<()> {
    run(access, args, "cordoned", upkeep::cordon).await
}

pub(super) async fn uncordon(access: &Access, args: Args) -> Result<()> {
    run(access, args, "uncordoned", upkeep::uncordon).await
}

async fn run(access: &Access, args: Args, done: &str, change: fn(&mut Cluster)) -> Result<()> {
    let (hub, _) = access.connect_installed().await?;
    let change = move |cluster: &mut Cluster| -> Result<()> {
        change(cluster);
        Ok(())
    };
    edit_all(&hub, &args.names, args.dry_run, done, &change).await
}
