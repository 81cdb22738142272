//! `flotilla status`: the fleet on one screen. It reads only the hub, so no member can slow it.

mod screen;
#[cfg(test)]
mod tests;

use anyhow::Result;
use flotilla_admin::status::status;
use jiff::Timestamp;

use crate::flags::{Clusters, HubFlags};
use crate::output::{self, Layout};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla status
  flotilla status -n shop -C cluster1,cluster2
  flotilla status -o json")]
pub(crate) struct Args {
    /// Only the workloads in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// The workloads in every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    clusters: Clusters,
    /// Print a report for programs, or every row and column uncut
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Layout>,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let (hub, namespace) = (hub.connect().await?, args.namespace.unwrap_or_default());
    let report = status(&hub, &namespace, &args.clusters.names).await?;
    let now = Timestamp::now();
    match args.output.and_then(Layout::format) {
        Some(format) => format.print(&report),
        None if args.output.is_some() => output::result(screen::render(&report, screen::WIDE, now)),
        None => output::result(screen::render(&report, screen::ONE_SCREEN, now)),
    }
}
