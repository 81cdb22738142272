//! Deletes a Cluster, and waits while the controller releases what is left in the member.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, names};
use flotilla_runtime::{Connection, Object, Target, Unwind};
use k8s_openapi::api::core::v1::Namespace;
use tokio::time::{Instant, sleep};

use super::Args;
use crate::{hub, output};

/// How long `--force` leaves it to the controller.
const GRACE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);

pub(super) async fn delete_cluster(hub: &Connection, name: &str, args: &Args) -> Result<()> {
    let target = Target::hub::<Cluster>("", name);
    let Some(deleted) = hub.find(&target).await? else {
        return Ok(());
    };
    hub.delete(&deleted)
        .await
        .with_context(|| format!("cannot delete {target}"))?;
    output::progress(format_args!("Waiting for {target} to go."));
    let (began, grace) = (Instant::now(), GRACE.min(args.timeout));
    while let Some(cluster) = hub
        .find(&target)
        .await?
        .filter(|it| it.uid() == deleted.uid())
    {
        if args.force && began.elapsed() > grace {
            let_go(hub, &cluster).await?;
        }
        ensure!(
            began.elapsed()
                < args
                    .timeout
                    .saturating_add(if args.force { GRACE } else { Duration::ZERO }),
            "{target} is still held by {}: check that the controller runs and run this again, or pass --force",
            cluster.meta().finalizers.unwrap_or_default().join(", ")
        );
        sleep(POLL).await;
    }
    Ok(())
}

/// Does the controller's part, but for the member. A write that loses a race is made again.
async fn let_go(hub: &Connection, cluster: &Object) -> Result<()> {
    let namespace = names::execution_namespace(cluster.name());
    if let Some(space) = hub.find(&Target::hub::<Namespace>("", &namespace)).await? {
        hub.delete(&space).await?;
    }
    let works = hub::works(hub, cluster.name()).await?;
    let mut writes: Vec<_> = works
        .iter()
        .filter_map(|work| Unwind::let_go(work))
        .collect();
    if writes.is_empty() {
        writes.extend(Unwind::let_go(cluster));
    }
    for write in writes {
        match hub.perform(&write).await {
            Err(failure) if !failure.is_routine() => {
                return Err(failure)
                    .with_context(|| format!("cannot remove the finalizer of {}", write.target));
            }
            _ => {}
        }
    }
    Ok(())
}
