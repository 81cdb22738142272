//! Deletes a Cluster, and waits while the controller releases what is left in the member.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use flotilla_api::{Cluster, Work, names};
use flotilla_client::{Connection, Object, Target, Typed};
use k8s_openapi::api::core::v1::Namespace;

use super::options::Options;
use crate::notice::{Notice, Notify};
use crate::{objects, wait};

/// How long `--force` leaves it to the controller: the time that a standby needs to take over.
const GRACE: Duration = Duration::from_secs(15);

pub(super) async fn delete_cluster(
    hub: &Connection,
    options: &Options,
    notify: Notify<'_>,
) -> Result<()> {
    let target = Target::hub::<Cluster>("", &options.cluster);
    let Some(deleted) = objects::find(hub, &target).await? else {
        return Ok(());
    };
    objects::delete(hub, std::slice::from_ref(&deleted)).await?;
    notify(Notice::Info(format!("Waiting for {target} to go.")));
    let remaining = || async {
        let found = objects::find(hub, &target).await?;
        anyhow::Ok(found.filter(|it| it.uid() == deleted.uid()))
    };
    let is_gone = || async { Ok(remaining().await?.is_none().then_some(())) };
    let limit = match options.force {
        true => GRACE.min(options.timeout),
        false => options.timeout,
    };
    if wait::up_to(limit, is_gone).await?.is_none() && options.force {
        let force = || async {
            match remaining().await? {
                Some(cluster) => let_go(hub, cluster).await.map(|()| None),
                None => Ok(Some(())),
            }
        };
        wait::up_to(options.timeout.max(GRACE), force).await?;
    }
    if let Some(cluster) = remaining().await? {
        let holders = cluster.meta().finalizers.unwrap_or_default().join(", ");
        bail!(
            "{target} is still held by the finalizer {holders}: `flotilla doctor` shows whether the controller runs. Then run this again, or pass --force"
        );
    }
    Ok(())
}

/// Does one step of what the controller would do on the hub: the Works go before the Cluster.
async fn let_go(hub: &Connection, cluster: Arc<Object>) -> Result<()> {
    let namespace = names::execution_namespace(cluster.name());
    objects::delete_if_present(hub, &Target::hub::<Namespace>("", &namespace)).await?;
    let works = objects::metadata(hub, Work::kind_in(&namespace), &namespace).await?;
    if !objects::remove_finalizers(hub, &works).await? {
        objects::remove_finalizers(hub, &[cluster]).await?;
    }
    Ok(())
}
