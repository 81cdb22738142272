//! `flotilla explain`: says why an object is as it is.

use anyhow::Result;
use flotilla_admin::explain::explain;
use flotilla_api::Severity;

use crate::flags::{HubFlags, MemberTimeout, Subject};
use crate::output::{self, COULD_NOT_TELL, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla explain deploy/web -n shop
  flotilla explain pp/web -n shop
  flotilla explain cluster/east -o json

Exits with 0 if all is well, 1 if something is stalled or failing, and 2 if it cannot tell.")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Print the explanation for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    members: MemberTimeout,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let (hub, subject) = hub.locate(&args.subject).await?;
    let explanation = explain(&hub, &subject, args.members.timeout).await?;
    match args.output {
        Some(format) => format.print(&explanation)?,
        None => output::result(&explanation)?,
    }
    Ok(match explanation.verdict {
        Severity::Healthy => 0,
        Severity::Stalled | Severity::Waiting | Severity::Degraded => 1,
        Severity::Underway => COULD_NOT_TELL,
    })
}
