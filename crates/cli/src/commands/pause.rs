//! `flotilla pause` and `resume`: stop all writes to members, and let them go on.

use anyhow::Result;
use flotilla_admin::pause::{self, Ahead, IfAhead};

use crate::flags::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla resume
  flotilla resume --accept-hub-version")]
pub(crate) struct ResumeArgs {
    /// Let the hub's version replace copies that are newer, as they are after a restore from a backup
    #[arg(long)]
    accept_hub_version: bool,
}

pub(super) async fn pause(hub: &HubFlags) -> Result<()> {
    pause::pause(&hub.fleet().await?).await?;
    output::result("Paused: nothing is written to any member until `flotilla resume`.")
}

pub(super) async fn resume(hub: &HubFlags, args: ResumeArgs) -> Result<()> {
    let (if_ahead, heading) = match args.accept_hub_version {
        true => (
            IfAhead::AcceptHubVersion,
            "The hub's version is accepted for these:",
        ),
        false => (
            IfAhead::Leave,
            "These are ahead of the hub, and stay as they are. Bring the hub up to date, then run `flotilla resume --accept-hub-version`:",
        ),
    };
    let ahead = pause::resume(&hub.fleet().await?, if_ahead).await?;
    if ahead.is_empty() {
        return output::result("Resumed.");
    }
    output::result(format_args!("Resumed.\n\n{heading}"))?;
    let row = |it: Ahead| [it.cluster, it.copy.unwrap_or("the whole cluster".into())];
    output::table(["CLUSTER", "AHEAD"], ahead.into_iter().map(row))
}
