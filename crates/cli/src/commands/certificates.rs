//! `flotilla certificates`: makes the Helm chart's Secrets, as the chart's Job does.

use anyhow::{Context, Result};
use flotilla_admin::certificates;

use crate::flags::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla certificates --spec JSON --kubeconfig host.yaml")]
pub(crate) struct Args {
    /// What to make, as the chart renders it
    #[arg(long, value_name = "JSON")]
    spec: String,
}

pub(super) async fn run(host: &HubFlags, args: Args) -> Result<()> {
    let spec = serde_json::from_str(&args.spec).context("--spec")?;
    let host = host.connect().await?;
    certificates::ensure_all(&host, &spec, &output::notice).await
}
