//! `flotilla deletions list`.

use anyhow::Result;
use flotilla_api::{Brake, DataReport, Hold, RemovalReason};
use flotilla_interpreter::holds_data;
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
    holds_data: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a DataReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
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
        None => {
            let warning = "These hold data, which is deleted or left behind if they are confirmed:";
            super::print(&held, warning)?;
            print_commands(&held, args.namespace.as_deref())
        }
    }
}

/// A claim has a command of its own, which deletes what its workload's would leave behind.
fn print_commands(held: &[Held], namespace: Option<&str>) -> Result<()> {
    const NAMED: usize = 5;
    let (mut for_copies, mut for_data) = (Vec::new(), Vec::new());
    for in_cluster in held.chunk_by(|a, b| a.cluster == b.cluster) {
        let (data, copies): (Vec<&Held>, Vec<&Held>) = (in_cluster.iter())
            .filter(|held| held.command().is_some())
            .partition(|held| holds_data(&held.object));
        let commands = |held: Vec<&Held>| {
            held.into_iter()
                .filter_map(Held::command)
                .collect::<Vec<_>>()
        };
        if data.len() + copies.len() <= NAMED {
            for_copies.extend(commands(copies));
            for_data.extend(commands(data));
            continue;
        }
        let scope = namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
        let for_all = format!(
            "flotilla deletions confirm {}{scope}",
            in_cluster[0].cluster
        );
        if data.is_empty() {
            for_copies.push(for_all);
        } else {
            for_copies.extend(commands(copies).into_iter().take(NAMED));
            for_data.push(for_all);
        }
    }
    let undo = "Undo the change that caused them, or let them go";
    let (copies, data) = match for_copies.is_empty() {
        true => (
            String::new(),
            format!("{undo}, which deletes the data itself:"),
        ),
        false => (
            format!("{undo}:"),
            "To delete the data itself too:".to_owned(),
        ),
    };
    for (advice, commands) in [(copies, for_copies), (data, for_data)] {
        if !commands.is_empty() {
            output::result(format_args!("\n{advice}\n  {}", commands.join("\n  ")))?;
        }
    }
    Ok(())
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
        holds_data: held.holds_data(),
        data: held.work.answer_to(removal).filter(|it| !it.is_clear()),
        replicas: removal.replicas,
        command: held.command(),
    }
}
