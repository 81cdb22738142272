//! `flotilla resume`: ends a pause, and lists or accepts what is ahead of a restored hub.

use anyhow::{Context, Result};
use flotilla_api::{Cluster, Work, conditions, keys};
use flotilla_runtime::{Action, Cause, Connection, Target, Typed, Write};
use serde_json::json;

use crate::hub::{self, Access, Dispatch};
use crate::output;

const HUB_BEHIND: &str = "HubBehind";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla resume
  flotilla resume --accept-hub-version")]
pub(crate) struct Args {
    /// Let the hub's version replace copies that are newer, as they are after a restore from a backup
    #[arg(long)]
    accept_hub_version: bool,
}

/// A cluster, or one copy in it, that has seen a later state of the hub.
struct Ahead {
    cluster: String,
    what: String,
    accept: Write,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let (hub, _) = access.connect_installed().await?;
    let ahead = find_ahead(&hub)
        .await
        .context("cannot list what is ahead of the hub")?;
    if args.accept_hub_version {
        for Ahead { accept, .. } in &ahead {
            match hub.perform(accept).await {
                Err(failure) if !matches!(failure.cause, Cause::NotFound | Cause::Conflict) => {
                    return Err(failure).with_context(|| format!("cannot write {}", accept.target));
                }
                _ => {}
            }
        }
    }
    hub::set_dispatch(&hub, Dispatch::Running).await?;
    output::result("Resumed.")?;
    if ahead.is_empty() {
        return Ok(());
    }
    output::result(if args.accept_hub_version {
        "\nThe hub's version is accepted for these:"
    } else {
        "\nThese are ahead of the hub, and stay as they are. Bring the hub up to date, then run `flotilla resume --accept-hub-version`:"
    })?;
    output::table(
        ["CLUSTER", "AHEAD"],
        ahead.into_iter().map(|ahead| [ahead.cluster, ahead.what]),
    )
}

/// Works come first, so that none is still unaccepted when its cluster starts to move.
async fn find_ahead(hub: &Connection) -> Result<Vec<Ahead>> {
    let stamp = |work: &Work| work.report()?.ahead.clone();
    let works = hub.all(|work: &Work| stamp(work).is_some()).await?;
    let clusters = hub
        .all(|cluster: &Cluster| conditions::is_true(cluster.conditions(), HUB_BEHIND))
        .await?;
    let copies = works.iter().filter_map(|work| {
        let what = work.origin().map_or_else(
            || Target::of(work).to_string(),
            |origin| origin.template.id().to_string(),
        );
        Some(Ahead {
            cluster: work.cluster()?.into(),
            what,
            accept: accept(work, &stamp(work)?),
        })
    });
    let whole = clusters.iter().filter_map(|cluster| {
        let epoch = cluster.record()?.member_epoch?.to_string();
        Some(Ahead {
            cluster: cluster.name().into(),
            what: "the whole cluster".into(),
            accept: accept(cluster, &epoch),
        })
    });
    Ok(copies.chain(whole).collect())
}

/// The value names what was seen, so a later restore is not accepted with it.
fn accept<T: Typed>(object: &T, seen: &str) -> Write {
    let patch =
        json!({"metadata": {"uid": object.meta().uid, "annotations": {keys::ACCEPTED: seen}}});
    Write::new(Target::of(object), Action::Patch(patch))
}
