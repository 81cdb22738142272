//! What a Pull cluster's agent is given, on the hub and in the member, and how that is taken back.

pub(crate) mod grants;
pub(crate) mod kubeconfig;
pub(crate) mod manifests;

use anyhow::{Context, Result};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_client::{Connection, Target};
use k8s_openapi::api::coordination::v1::Lease;

use crate::hub::Fleet;
use crate::{objects, tokens};

/// Revokes a cluster's agent and, given its member, removes what `join` installed there. What a
/// chart installed stays, and so do namespaces.
pub(crate) async fn remove(
    fleet: &Fleet,
    cluster: &str,
    member: Option<&Connection>,
) -> Result<()> {
    let hub = &fleet.hub;
    revoke_tokens(hub, cluster, None).await?;
    for (target, _) in grants::manifests(cluster) {
        objects::delete_if_present(hub, &target).await?;
    }
    objects::delete_if_present(hub, &Target::hub::<Lease>(CLUSTER_NAMESPACE, cluster)).await?;
    if let Some(member) = member {
        let installed = manifests::installed(member, &fleet.hub_id, cluster).await?;
        objects::delete(member, &installed).await?;
    }
    Ok(())
}

/// All but the one in the Secret named `kept`.
pub(crate) async fn revoke_tokens(
    hub: &Connection,
    cluster: &str,
    kept: Option<&str>,
) -> Result<()> {
    let secrets = tokens::secrets_of(hub, &grants::account(cluster)).await;
    let mut secrets = secrets.context("cannot revoke the agent's earlier tokens")?;
    secrets.retain(|secret| Some(secret.name()) != kept);
    objects::delete(hub, &secrets).await
}
