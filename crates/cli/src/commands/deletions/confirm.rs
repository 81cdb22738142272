//! `flotilla deletions confirm`.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Brake, Removal, Work};
use flotilla_runtime::{Cause, Connection, Target, Write};

use super::Held;
use crate::kinds::{self, Named};
use crate::output;

const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions confirm cluster1
  flotilla deletions confirm cluster1 pvc/data -n shop")]
pub(crate) struct Args {
    /// The cluster whose held deletions are to go ahead
    cluster: String,
    /// Only this object, such as pvc/data
    #[arg(value_name = "TYPE/NAME")]
    object: Option<Named>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
}

pub(super) async fn run(hub: &Connection, args: Args) -> Result<()> {
    let mut held = super::find(hub, Some(&args.cluster), args.namespace.as_deref()).await?;
    held.retain(|held| held.removal.awaits_confirmation());
    if let Some(named) = &args.object {
        held = vec![pick(named, hub, held).await?];
    }
    if held.is_empty() {
        output::progress("No deletion awaits confirmation.");
    }
    let (mut confirmed, mut outcome) = (Vec::new(), Ok(()));
    for one in held {
        match confirm(hub, &one).await {
            Ok(true) => confirmed.push(one),
            Ok(false) => output::progress(format_args!(
                "{} is passed over: its removal changed meanwhile.",
                one.object
            )),
            Err(error) => {
                outcome =
                    Err(error.context(format!("cannot confirm the deletion of {}", one.object)));
                break;
            }
        }
    }
    if !confirmed.is_empty() {
        output::result(format_args!(
            "Confirmed {} in {}:",
            confirmed.len(),
            args.cluster
        ))?;
    }
    super::print(
        &confirmed,
        "These go, and their data is deleted or left behind:",
    )?;
    outcome
}

/// Whether it was confirmed. Only the very removal that was listed is, never a later one.
async fn confirm(hub: &Connection, held: &Held) -> Result<bool> {
    let mut work = held.work.clone();
    for _ in 0..ATTEMPTS {
        let mut confirmed = work.clone();
        confirmed.set_removal(Some(&Removal {
            brake: Brake::Confirmed,
            question: work.mark().and_then(|mark| mark.question),
            ..held.removal.clone()
        }));
        let Some(write) = Write::update(&work, &confirmed) else {
            return Ok(true);
        };
        match hub.perform(&write).await {
            Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {}
            written => return Ok(written.map(|_| true)?),
        }
        let latest = hub
            .find(&Target::of(&work))
            .await?
            .map(|found| found.decode::<Work>())
            .transpose()?;
        // The gate may have asked the member about it meanwhile. An answer that matters shows too.
        let shown = |mark: Removal| Removal {
            question: None,
            ..mark
        };
        match latest.filter(|it| it.mark().map(shown) == Some(shown(held.removal.clone()))) {
            Some(latest) => work = latest,
            None => return Ok(false),
        }
    }
    bail!("its Work keeps changing: try again")
}

async fn pick(named: &Named, hub: &Connection, mut found: Vec<Held>) -> Result<Held> {
    let catalog = kinds::served(hub).await?;
    found.retain(|held| named.names(&held.object, &catalog));
    ensure!(
        found.len() <= 1,
        "{named} names {} held objects: narrow it with -n, or with TYPE.GROUP",
        found.len()
    );
    found.pop().with_context(|| {
        format!("no deletion of {named} awaits confirmation there: see `flotilla deletions list`")
    })
}
