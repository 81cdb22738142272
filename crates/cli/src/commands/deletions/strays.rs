//! `flotilla deletions strays`: this hub's copies in a member for which it has no Work.

use std::path::PathBuf;

use anyhow::Result;
use flotilla_admin::strays::{self, Action, Options, Stray};
use flotilla_admin::{Fleet, Kubeconfig, ObjectName};

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions strays cluster1
  flotilla deletions strays cluster1 --delete
  flotilla deletions strays cluster1 pvc/data -n shop --release")]
pub(crate) struct Args {
    /// The cluster to search
    cluster: String,
    /// Only this object, such as pvc/data
    #[arg(value_name = "TYPE/NAME")]
    object: Option<ObjectName>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Delete them. One that holds data is deleted only when it is named
    #[arg(long, conflicts_with = "release")]
    delete: bool,
    /// Leave them running as the member's own, without Flotilla's markers
    #[arg(long)]
    release: bool,
    /// A kubeconfig for the member, which a Pull cluster needs [default: the hub's own credentials for it]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
}

pub(super) async fn run(fleet: &Fleet, args: Args) -> Result<()> {
    let (file, context) = (args.cluster_kubeconfig, None);
    let access = file.as_deref().map(output::quoted);
    let access = access.map_or(String::new(), |it| format!(" --cluster-kubeconfig {it}"));
    let options = Options {
        cluster: args.cluster,
        kubeconfig: file.is_some().then_some(Kubeconfig { file, context }),
        namespace: args.namespace,
        object: args.object,
        action: match (args.delete, args.release) {
            (true, _) => Action::Delete,
            (_, true) => Action::Release,
            _ => Action::Leave,
        },
    };
    let plan = strays::plan(fleet, &options, &output::notice).await?;
    if plan.strays.is_empty() {
        output::progress("No strays: the hub has a Work for each of its copies there.");
    } else if options.action == Action::Leave {
        let row =
            |Stray(it, _): &Stray| [it.kind().name(), it.namespace(), it.name()].map(String::from);
        return output::table(["KIND", "NAMESPACE", "NAME"], plan.strays.iter().map(row));
    }
    for stray @ Stray(object, action) in &plan.strays {
        let (id, cluster) = (object.id(), &options.cluster);
        let done = match action {
            Action::Leave => format!(
                "stays, as it holds data. To delete that too: flotilla deletions strays {cluster} {}{access} --delete",
                id.as_arguments()
            ),
            _ if !plan.apply(stray).await? => "is passed over: it changed meanwhile".into(),
            Action::Delete => "deleted".into(),
            Action::Release => "released".into(),
        };
        output::result(format_args!("{id} {done}"))?;
    }
    Ok(())
}
