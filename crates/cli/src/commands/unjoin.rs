//! `flotilla unjoin`: takes a member out of the fleet.

use std::time::Duration;

use anyhow::Result;
use flotilla_admin::unjoin::{self, Copies, Options, Plan};
use flotilla_api::Site;
use flotilla_api::names::validate_cluster_name;

use super::drain::print_outcomes;
use crate::flags::{HubFlags, MemberFlags, cluster_name, duration};
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla unjoin eu-1 --dry-run
  flotilla unjoin eu-1 --keep --cluster-kubeconfig eu-1.yaml")]
pub(crate) struct Args {
    /// The cluster to take out of the fleet
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// Move nothing: leave every copy running, without Flotilla's markers
    #[arg(long)]
    keep: bool,
    /// Go on if the cluster is dead or a copy cannot be moved. Such a copy is left as it is
    #[arg(long)]
    force: bool,
    /// How long to wait for the workloads to move, and then for the Cluster to go
    #[arg(long, alias = "wait", value_name = "DURATION", default_value = "10m", value_parser = duration)]
    timeout: Duration,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let name = cluster_name(&args.name);
    validate_cluster_name(&name)?;
    let options = Options {
        cluster: name.clone(),
        kubeconfig: args.member.kubeconfig(),
        keep: args.keep,
        force: args.force,
        timeout: args.timeout,
    };
    let fleet = hub.fleet().await?;
    let plan = unjoin::plan(&fleet, &options, &output::notice).await?;
    match &plan.copies {
        Copies::Drained(drain) => print_outcomes(&drain.status)?,
        Copies::LeftRunning => output::result(format_args!(
            "Every copy in cluster {name} is left running. Other clusters take over its replicas where their policies allow."
        ))?,
        Copies::Released => {}
    }
    plan.check()?;
    output::result(removals(&plan, &name))?;
    if args.dry_run {
        return output::result(format_args!("cluster/{name} unjoined (dry run)"));
    }
    plan.apply(&output::notice).await?;
    output::result(format_args!("cluster/{name} unjoined"))
}

fn removals(plan: &Plan<'_>, name: &str) -> String {
    let mut lines =
        vec!["To be removed (the member keeps its namespaces and its data):".to_owned()];
    if plan.deletes_cluster {
        lines.push(format!(
            "  Cluster {name}, with its Works and credentials on the hub"
        ));
    }
    if let Some(account) = plan.account() {
        lines.push(format!(
            "  Flotilla's markers on whatever stays, and its Lease, in cluster {name}"
        ));
        for object in &account.objects {
            lines.push(format!("  {}", object.target(&Site::member(name))));
        }
        if plan.may_have_an_agent() {
            lines.push("  The agent, if `flotilla join` installed one".into());
        }
        if account.is_shared {
            let line =
                "The service account stays, since another hub or Karmada has a token for it.";
            lines.push(line.into());
        }
    }
    lines.join("\n")
}
