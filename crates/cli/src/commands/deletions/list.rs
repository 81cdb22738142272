//! `flotilla deletions list`.

use anyhow::Result;
use flotilla_api::{Brake, Hold, RemovalReason};
use flotilla_runtime::Connection;
use jiff::Timestamp;
use serde::Serialize;

use super::Held;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions list
  flotilla deletions list cluster1 -n shop -o json")]
pub(crate) struct Args {
    /// Only this cluster
    cluster: Option<String>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// The copies in every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print a list for programs in place of the table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    cluster: &'a str,
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    reason: RemovalReason,
    brake: Brake,
    hold: Option<Hold>,
    awaits_confirmation: bool,
    since: Timestamp,
}

pub(super) async fn run(hub: &Connection, args: Args) -> Result<()> {
    let held = super::find(hub, args.cluster.as_deref(), args.namespace.as_deref()).await?;
    let entries: Vec<_> = held.iter().map(entry).collect();
    match args.output {
        Some(format) => format.print(&entries),
        None if held.is_empty() => {
            output::progress("No deletion is held.");
            Ok(())
        }
        None => super::print(
            &held,
            "These hold data, which is lost if they are confirmed:",
        ),
    }
}

fn entry(held: &Held) -> Entry<'_> {
    let Held {
        cluster,
        object,
        api_version,
        removal,
        ..
    } = held;
    Entry {
        cluster,
        api_version,
        kind: &object.kind,
        namespace: &object.namespace,
        name: &object.name,
        reason: removal.reason,
        brake: removal.brake,
        hold: removal.hold,
        awaits_confirmation: removal.awaits_confirmation(),
        since: removal.since,
    }
}
