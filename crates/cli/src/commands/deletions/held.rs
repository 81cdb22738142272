//! `flotilla deletions list` and `confirm`: the deletions that are held.

use anyhow::Result;
use flotilla_admin::ObjectName;
use flotilla_admin::deletions::{self, Held};
use flotilla_api::Reason;
use flotilla_client::Connection;
use jiff::Timestamp;

use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions list
  flotilla deletions list cluster1 -n shop -o json")]
pub(crate) struct ListArgs {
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

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions confirm cluster1
  flotilla deletions confirm cluster1 pvc/data -n shop")]
pub(crate) struct ConfirmArgs {
    /// The cluster whose held deletions are to go ahead
    cluster: String,
    /// Only this object, such as pvc/data
    #[arg(value_name = "TYPE/NAME")]
    object: Option<ObjectName>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
}

pub(super) async fn list(hub: &Connection, args: ListArgs) -> Result<()> {
    let namespace = args.namespace.as_deref();
    let held = deletions::list(hub, args.cluster.as_deref(), namespace).await?;
    if let Some(format) = args.output {
        return format.print(&held);
    }
    if held.is_empty() {
        output::progress("No deletion is held.");
    }
    let warning = "These hold data, which is deleted or left behind if they are confirmed:";
    print(&held, warning)?;
    print_commands(&held, namespace)
}

pub(super) async fn confirm(hub: &Connection, args: ConfirmArgs) -> Result<()> {
    let (cluster, namespace) = (&args.cluster, args.namespace.as_deref());
    let held = deletions::unconfirmed(hub, cluster, namespace, args.object.as_ref()).await?;
    if held.is_empty() {
        output::progress("No deletion awaits confirmation.");
    }
    // What was confirmed before an error is shown all the same.
    let (mut confirmed, mut outcome) = (Vec::new(), Ok(()));
    for one in held {
        match one.confirm(hub).await {
            Ok(true) => confirmed.push(one),
            Ok(false) => output::progress(format_args!(
                "{} is passed over: its removal changed meanwhile.",
                one.object
            )),
            Err(error) => {
                outcome = Err(error);
                break;
            }
        }
    }
    if !confirmed.is_empty() {
        output::result(format_args!("Confirmed {} in {cluster}:", confirmed.len()))?;
    }
    let warning = "These go, and their data is deleted or left behind:";
    print(&confirmed, warning)?;
    outcome
}

/// Those that hold data stand apart, under `warning`.
fn print(held: &[Held], warning: &str) -> Result<()> {
    const HEADER: [&str; 5] = ["CLUSTER", "OBJECT", "REASON", "HELD BY", "AGE"];
    let row = |held: &Held| {
        [
            held.cluster.clone(),
            held.object.to_string(),
            Reason::from(held.reason).to_string(),
            held.held_by.clone(),
            output::age(held.since, Timestamp::now()),
        ]
    };
    let (data, rest): (Vec<&Held>, Vec<&Held>) = held.iter().partition(|held| held.holds_data);
    let gap = if rest.is_empty() { "" } else { "\n" };
    if !rest.is_empty() {
        output::table(HEADER, rest.into_iter().map(row))?;
    }
    if !data.is_empty() {
        output::result(format_args!("{gap}{warning}"))?;
        output::table(HEADER, data.into_iter().map(row))?;
    }
    Ok(())
}

/// A claim has a command of its own, which deletes what its workload's would leave behind.
fn print_commands(held: &[Held], namespace: Option<&str>) -> Result<()> {
    /// With more than this in a cluster, one command stands for all.
    const NAMED: usize = 5;
    let (mut for_copies, mut for_data) = (Vec::new(), Vec::new());
    for in_cluster in held.chunk_by(|a, b| a.cluster == b.cluster) {
        let commands = |is_data: bool| -> Vec<String> {
            let held = in_cluster.iter().filter(|it| it.is_data == is_data);
            held.filter_map(|it| it.command.clone()).collect()
        };
        let (cluster, data, copies) = (&in_cluster[0].cluster, commands(true), commands(false));
        let scope = namespace.map(|it| format!(" -n {it}")).unwrap_or_default();
        let for_all = format!("flotilla deletions confirm {cluster}{scope}");
        if data.len() + copies.len() <= NAMED {
            for_copies.extend(copies);
            for_data.extend(data);
        } else if data.is_empty() {
            for_copies.push(for_all);
        } else {
            for_copies.extend(copies.into_iter().take(NAMED));
            for_data.push(for_all);
        }
    }
    let undo = "Undo the change that caused them, or let them go";
    let of_data = match for_copies.is_empty() {
        true => format!("{undo}, which deletes the data itself:"),
        false => "To delete the data itself too:".to_owned(),
    };
    for (advice, commands) in [(format!("{undo}:"), for_copies), (of_data, for_data)] {
        if !commands.is_empty() {
            output::result(format_args!("\n{advice}\n  {}", commands.join("\n  ")))?;
        }
    }
    Ok(())
}
