//! `flotilla unjoin`: empties a member, deletes its Cluster, and takes the hub's access out of it.

mod member;
mod record;
mod removal;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::names::validate_cluster_name;
use flotilla_api::{Cluster, keys};
use flotilla_runtime::{Connection, Target};
use kube::ResourceExt;

use self::member::Member;
use self::record::Record;
use super::drain::{Drain, End};
use super::taint;
use crate::hub::Access;
use crate::{members, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla unjoin eu-1 --dry-run
  flotilla unjoin eu-1 --keep --cluster-kubeconfig eu-1.yaml")]
pub(crate) struct Args {
    /// The cluster
    name: String,
    /// An administrator's kubeconfig for the member [default: the hub's own credentials for it]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig or, without one, in KUBECONFIG
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// Move nothing: leave every copy running, without Flotilla's markers
    #[arg(long)]
    keep: bool,
    /// Go on if the cluster is dead or a copy cannot be moved. Such a copy is left as it is
    #[arg(long)]
    force: bool,
    /// How long to wait for the workloads to move, and then for the Cluster to go
    #[arg(long, alias = "wait", value_name = "DURATION", default_value = "10m", value_parser = members::duration)]
    timeout: Duration,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let name = taint::bare(&args.name);
    validate_cluster_name(name)?;
    let (hub, hub_id) = access.connect_installed().await?;
    let found = hub.find(&Target::hub::<Cluster>("", name)).await;
    let cluster: Option<Cluster> = found
        .context("cannot read the Cluster")?
        .map(|it| it.decode())
        .transpose()?;
    let record = Record::load(&hub, name, cluster.as_ref()).await?;
    ensure!(
        record.is_some() || args.names_a_kubeconfig(),
        "the hub has no cluster {name:?}: `kubectl get clusters` lists them. To clean up a member whose Cluster was deleted, pass --cluster-kubeconfig"
    );
    let record = record.unwrap_or_else(|| Record::blank(name));
    let member = Member::reach(&hub, &hub_id, &record, cluster.is_some(), &args).await?;

    let mut drain = None;
    if let Some(cluster) = cluster
        .as_ref()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
    {
        drain = prepare(&hub, &hub_id, cluster, member.is_some(), &args).await?;
    }
    output::result("To be removed, with no namespace and no data in the member:")?;
    if cluster.is_some() {
        output::result(format_args!(
            "  Cluster {name}, with its Works and credentials on the hub"
        ))?;
    }
    if let Some(member) = &member {
        member.print_removals()?;
    }
    let may_have_an_agent = record.cluster.spec.secret_ref.is_none();
    if may_have_an_agent && member.is_some() {
        output::result("  The agent, if `flotilla join` installed one")?;
    }
    if args.dry_run {
        return output::result(format_args!("cluster/{name} unjoined (dry run)"));
    }

    if let Some(mut drain) = drain {
        drain.begin(&hub).await?;
        if args.force && !drain.survey.leaving().is_empty() {
            output::progress(format_args!(
                "Waiting up to {:?} for the controller to move the copies. --keep would skip this.",
                args.timeout
            ));
        }
        let end = drain.follow(args.force).await?;
        if args.force {
            for object in drain.survey.leaving().keys() {
                output::progress(format_args!(
                    "warning: {object} has not left, and stays as it is."
                ));
            }
        } else {
            if end != End::Done {
                return drain.give_up("The drain goes on: run this again to finish");
            }
            drain.refuse_if_stuck("pass --keep to leave them running. The rest has moved")?;
        }
    }
    if cluster.is_some() {
        record.save(&hub).await?;
        removal::delete_cluster(&hub, name, &args).await?;
    }
    let cleaned = async {
        if may_have_an_agent {
            let connection = member.as_ref().map(|member| &member.connection);
            flotilla_cluster::remove_agent(&hub, &hub_id, name, connection).await?;
        }
        match &member {
            Some(member) => member.clean().await,
            None => Ok(()),
        }
    };
    match cleaned.await {
        Err(error) if args.force => member::warn_of_leftovers(name, &error),
        cleaned => cleaned
            .context("the Cluster is gone, but the member is not cleaned up: run this again")?,
    }
    record.discard(&hub).await?;
    output::result(format_args!("cluster/{name} unjoined"))
}

/// Says what becomes of the copies, and refuses what would lose one. `None` if none is to move.
async fn prepare(
    hub: &Connection,
    hub_id: &str,
    cluster: &Cluster,
    reaches_member: bool,
    args: &Args,
) -> Result<Option<Drain>> {
    let name = cluster.name();
    if cluster
        .labels()
        .get(keys::DELETION_PROTECTED)
        .is_some_and(|value| value == "Always")
    {
        bail!(
            "Cluster {name} is protected: remove its label {} first",
            keys::DELETION_PROTECTED
        );
    }
    let drain = Drain::survey(hub, hub_id, name, args.timeout).await?;
    let survey = &drain.survey;
    if !args.force {
        ensure!(
            !survey.is_paused,
            "writes to members are paused: run `flotilla resume` first, or pass --force"
        );
        let needs_it_ready = !reaches_member || (!args.keep && !survey.leaving().is_empty());
        ensure!(
            survey.is_ready || !needs_it_ready,
            "cluster {name} is not Ready, so nothing can be removed from it: pass --force to let go of it as it is"
        );
    }
    if args.keep || (args.force && (survey.is_paused || !survey.is_ready)) {
        output::result(format_args!(
            "Every copy in cluster {name} is left running. Other clusters take over its replicas where their policies allow."
        ))?;
        return Ok(None);
    }
    drain.print()?;
    if !args.force {
        drain.refuse_if_stuck(
            "pass --keep to move nothing and leave all running. Nothing was changed",
        )?;
    }
    Ok(Some(drain))
}

impl Args {
    fn names_a_kubeconfig(&self) -> bool {
        self.cluster_kubeconfig.is_some() || self.cluster_context.is_some()
    }
}
