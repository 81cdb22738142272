//! `flotilla rollout`: follows a staged rollout, and steers it.

mod status;

use anyhow::Result;
use flotilla_admin::rollout::{self, Request};
use flotilla_api::text;
use jiff::Timestamp;

use crate::flags::{HubFlags, Subject};
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  flotilla rollout status deploy/web -n shop
  flotilla rollout undo deploy/web -n shop")]
pub(crate) enum Command {
    /// Follow a rollout to its end, and exit with 1 if it fails
    #[command(after_help = "Examples:\n  flotilla rollout status deploy/web -n shop --timeout 20m")]
    Status(status::Args),
    /// Approve the stage that waits for approval. This holds for the present revision only
    #[command(
        after_help = "Examples:\n  flotilla rollout approve deploy/web -n shop --revision 3f9c0a71be"
    )]
    Approve {
        #[command(flatten)]
        workload: Subject,
        /// Refuse unless this is the revision being rolled out
        #[arg(long)]
        revision: Option<String>,
        /// The stage [default: the first Manual one that is not done]
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
    },
    /// Return every cluster to a good revision, and leave the template as it is
    #[command(after_help = "Examples:\n  flotilla rollout undo deploy/web -n shop")]
    Undo {
        #[command(flatten)]
        workload: Subject,
        /// A revision or a number from `rollout history` [default: the last good one]
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<String>,
    },
    /// List the latest rollouts
    #[command(after_help = "Examples:\n  flotilla rollout history deploy/web -n shop")]
    History {
        #[command(flatten)]
        workload: Subject,
        /// Print the list for programs
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Send a new revision to no more clusters
    #[command(after_help = "Examples:\n  flotilla rollout pause deploy/web -n shop")]
    Pause(Subject),
    /// End a pause, or try a rollout that has failed again
    #[command(after_help = "Examples:\n  flotilla rollout resume deploy/web -n shop")]
    Resume(Subject),
}

impl Command {
    pub(crate) async fn run(self, hub: &HubFlags) -> Result<()> {
        let (workload, request) = match self {
            Self::Status(args) => return status::run(hub, args).await,
            Self::History { workload, output } => return history(hub, &workload, output).await,
            Self::Approve {
                workload,
                revision,
                stage,
            } => (workload, Request::Approve { revision, stage }),
            Self::Undo {
                workload,
                to_revision,
            } => (workload, Request::Undo(to_revision)),
            Self::Pause(workload) => (workload, Request::Pause),
            Self::Resume(workload) => (workload, Request::Resume),
        };
        let (hub, template) = hub.locate(&workload).await?;
        let done = request.make(&hub, &template).await?;
        output::result(text::one_line(&format!("{template}: {done}")))
    }
}

async fn history(hub: &HubFlags, workload: &Subject, format: Option<Format>) -> Result<()> {
    let (hub, template) = hub.locate(workload).await?;
    let records = rollout::history(&hub, &template).await?;
    if let Some(format) = format {
        return format.print(&records);
    }
    let now = Timestamp::now();
    let rows = records.iter().map(|record| {
        [
            record.number.to_string(),
            record.revision.clone(),
            record.outcome.to_string(),
            output::age(record.started_at.0, now),
            record.change.clone(),
        ]
    });
    output::table(["NUMBER", "REVISION", "OUTCOME", "AGE", "CHANGE"], rows)
}
