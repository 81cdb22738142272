//! `flotilla join`: adds a member in Push mode.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flotilla_api::names::validate_cluster_name;
use flotilla_cluster::{Joined, Location, join};
use flotilla_runtime::load_kubeconfig;

use crate::hub::Access;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name that the cluster has in the fleet
    name: String,
    /// An administrator's kubeconfig for the member. The hub must be able to reach its server address
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: PathBuf,
    /// The context to use in that kubeconfig
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// The cluster's cloud provider
    #[arg(long, value_name = "PROVIDER")]
    cluster_provider: Option<String>,
    /// The cluster's region
    #[arg(long, value_name = "REGION")]
    cluster_region: Option<String>,
    /// The cluster's zones, separated by commas
    #[arg(long, value_name = "ZONES", value_delimiter = ',')]
    cluster_zones: Option<Vec<String>>,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let name = &args.name;
    validate_cluster_name(name)?;
    let member = load_kubeconfig(
        Some(&args.cluster_kubeconfig),
        args.cluster_context.as_deref(),
    );
    let member = member.await.context("--cluster-kubeconfig")?;
    let (hub, id) = access.connect_installed().await?;
    let zones = args
        .cluster_zones
        .map(|zones| zones.into_iter().filter(|zone| !zone.is_empty()).collect());
    let location = Location {
        provider: args.cluster_provider,
        region: args.cluster_region,
        zones,
    };
    match join(&hub, &id, name, member, &location).await? {
        Joined::New => output::result(format_args!("Cluster {name} has joined.")),
        Joined::Renewed => output::result(format_args!(
            "Cluster {name} had joined before, and has new credentials."
        )),
    }
}
