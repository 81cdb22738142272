//! `flotilla drain`: moves every workload out of a cluster, and follows their progress.

use std::time::Duration;

use anyhow::Result;
use flotilla_admin::drain::{self, Options, Outcome, Status};

use crate::flags::{HubFlags, cluster_name, duration};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla drain eu-1 --dry-run
  flotilla drain eu-1 --timeout 30m")]
pub(crate) struct Args {
    /// The cluster to empty
    name: String,
    /// Move what can be moved, and leave running here what has nowhere to go
    #[arg(long)]
    force: bool,
    /// How long to wait. The drain itself goes on until `flotilla uncordon`
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    timeout: Duration,
    /// Only say what would become of each copy
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let name = cluster_name(&args.name);
    let options = Options {
        cluster: name.clone(),
        force: args.force,
        timeout: args.timeout,
    };
    let plan = drain::plan(&hub.fleet().await?, options).await?;
    print_outcomes(&plan.status)?;
    if args.dry_run {
        plan.check()?;
        return output::result(format_args!("cluster/{name} drained (dry run)"));
    }
    let left = plan.apply(&output::notice).await?.copies.into_values();
    let rest = match left.filter(|it| !matches!(it, Outcome::NoCopy(_))).count() {
        0 => String::new(),
        left => format!(", but for {left} that stay"),
    };
    output::result(format_args!("cluster/{name} drained{rest}"))
}

pub(super) fn print_outcomes(Status { copies, .. }: &Status) -> Result<()> {
    if copies.is_empty() {
        return Ok(());
    }
    let rows = copies
        .iter()
        .map(|(id, it)| [id.to_string(), it.to_string()]);
    output::table(["COPY", "OUTCOME"], rows)
}
