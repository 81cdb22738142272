//! `flotilla up` and `down`: run a local fleet, and stop it.

use std::path::PathBuf;

use anyhow::Result;
use flotilla_sandbox::{Down, MAX_MEMBERS, Programs, Sandbox, default_dir};

use super::local_fleet::LocalFleet;
use crate::output::{self, quoted};
use crate::signals;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla up
  flotilla up --members 5 --dir /tmp/fleet")]
pub(crate) struct Args {
    /// How many member clusters to start
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u8).range(..=MAX_MEMBERS as i64))]
    members: u8,
    /// Where to keep kubeconfigs, data and logs [default: ~/.local/state/flotilla/sandbox]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla down
  flotilla down --dir /tmp/fleet")]
pub(crate) struct DownArgs {
    /// The directory that `flotilla up` was given
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub(super) async fn down(args: DownArgs) -> Result<()> {
    let dir = args.dir.map_or_else(default_dir, Ok)?;
    match flotilla_sandbox::down(&dir).await? {
        Down::Stopped => output::result("Stopped."),
        Down::NotRunning => output::result(format_args!("No fleet is running in {dir:?}.")),
    }
}

pub(super) async fn up(args: Args) -> Result<()> {
    let dir = args.dir.map_or_else(default_dir, Ok)?;
    let programs = tokio::task::spawn_blocking(Programs::find).await??;
    let stop = signals::stop_requested()?;
    let serve = async {
        let fleet = LocalFleet::start(&dir, args.members, &programs).await?;
        output::result(instructions(&fleet.sandbox))?;
        output::progress("\nRunning. Stop it with Ctrl-C or `flotilla down`.");
        anyhow::Ok(fleet.sandbox.wait().await?)
    };
    tokio::select! {
        served = serve => served?,
        () = stop => {}
    }
    output::progress("Stopped.");
    Ok(())
}

fn instructions(sandbox: &Sandbox) -> String {
    let kubectl = &sandbox.programs().kubectl;
    let mut lines = vec![
        "\nThe fleet is ready. In another terminal:\n".to_owned(),
        format!("  export KUBECONFIG={}", quoted(sandbox.hub().kubeconfig())),
    ];
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has_kubectl = std::env::split_paths(&path).any(|dir| dir.join("kubectl").is_file());
    if let Some(dir) = kubectl.parent().filter(|_| !has_kubectl) {
        lines.push(format!("  export PATH=\"$PATH\":{}", quoted(dir)));
    }
    lines.push("  kubectl get clusters".into());
    if let Some(member) = sandbox.members().first() {
        let file = quoted(member.kubeconfig());
        lines.push(format!("  kubectl --kubeconfig {file} get pods -A"));
    }
    let log = quoted(&sandbox.log_path("flotilla"));
    lines.push(format!("\nThe controller's log is {log}"));
    lines.join("\n")
}
