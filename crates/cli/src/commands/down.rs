//! `flotilla down`: stops a local fleet.

use std::path::PathBuf;

use anyhow::Result;
use flotilla_sandbox::{Down, default_dir, down};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla down
  flotilla down --dir /tmp/fleet")]
pub(crate) struct Args {
    /// The directory that `flotilla up` was given
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let dir = args.dir.map_or_else(default_dir, Ok)?;
    match down(&dir).await? {
        Down::Stopped => output::result("Stopped."),
        Down::NotRunning => output::result(format_args!("No fleet is running in {dir:?}.")),
    }
}
