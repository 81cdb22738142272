//! `flotilla status`: the fleet on one screen. It reads only the hub, so no member can slow it.

mod report;
mod screen;

use anyhow::{Context, Result};
use flotilla_api::{Cluster, ResourceBinding};
use flotilla_runtime::{Cause, Connection, Failure, Query, Typed};
use jiff::Timestamp;

use self::report::Report;
use crate::hub::{self, Access, Dispatch};
use crate::output::{self, Layout};
use crate::{leases, members};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla status
  flotilla status -n shop -C cluster1,cluster2
  flotilla status -o json")]
pub(crate) struct Args {
    /// Only the workloads in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// The workloads in every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    clusters: members::Clusters,
    /// Print a report for programs, or every row and column uncut
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Layout>,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let hub = access.connect().await?;
    let namespace = args.namespace.unwrap_or_default();
    let (bindings, clusters, dispatch, seats) = tokio::join!(
        bindings(&hub, &namespace),
        members::chosen(&hub, &args.clusters.names),
        hub::dispatch(&hub),
        leases::seats(&hub),
    );
    let bindings = match bindings {
        Err(failure) if failure.cause == Cause::KindMissing => {
            Err(failure).context("the hub lacks Flotilla's CRDs: run `flotilla init`")
        }
        listed => listed.context("cannot list the bindings; -n narrows it to one namespace"),
    }?;
    // A tenant may read nothing but the bindings of a namespace.
    let clusters: Vec<Cluster> = match clusters {
        Err(error) if is_forbidden(&error) => Vec::new(),
        listed => listed?,
    };
    let now = Timestamp::now();
    let mut report = Report::new(&clusters, &bindings, &args.clusters.names, now);
    if dispatch.is_ok_and(|dispatch| dispatch == Dispatch::Paused) {
        let warning = "The fleet is paused: no member is written to until `flotilla resume`.";
        report.warnings.push(warning);
    }
    if seats.is_ok_and(|seats| !seats.is_empty() && seats.iter().all(|it| it.holder.is_none())) {
        let warning = "No controller holds its Lease, so this may be stale: see `flotilla doctor`.";
        report.warnings.push(warning);
    }
    match args.output.and_then(Layout::format) {
        Some(format) => format.print(&report),
        None if args.output.is_some() => output::result(screen::render(&report, screen::WIDE, now)),
        None => output::result(screen::render(&report, screen::ONE_SCREEN, now)),
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    let failure = error.downcast_ref::<Failure>();
    failure.is_some_and(|failure| failure.cause == Cause::Forbidden)
}

async fn bindings(hub: &Connection, namespace: &str) -> Result<Vec<ResourceBinding>, Failure> {
    if namespace.is_empty() {
        return hub.all(|_: &ResourceBinding| true).await;
    }
    let query = Query::new(ResourceBinding::kind_in(namespace), namespace);
    let found = hub.select(&query).await?;
    Ok(found.iter().filter_map(|it| it.decode().ok()).collect())
}
