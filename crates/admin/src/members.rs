//! Finding Clusters on the hub, and reaching their members.

use flotilla_api::Cluster;
use flotilla_client::{Connection, MemberAccess};
use flotilla_runtime::Site;
use k8s_openapi::api::core::v1::Secret;

use crate::error::{Context, Error, Result, error};
use crate::objects;

pub(crate) async fn named(hub: &Connection, name: &str) -> Result<Cluster> {
    let found = objects::get(hub, "", name).await?;
    found.ok_or_else(|| no_such(name))
}

/// The clusters of these names, or all if none is named, in the order of their names.
pub(crate) async fn chosen(hub: &Connection, names: &[String]) -> Result<Vec<Cluster>> {
    let is_chosen = |it: &Cluster| names.is_empty() || names.iter().any(|name| name == it.name());
    let found = hub
        .all(is_chosen)
        .await
        .context("cannot list the clusters")?;
    let is_missing = |name: &&String| found.iter().all(|cluster| cluster.name() != *name);
    match names.iter().find(is_missing) {
        Some(name) => Err(no_such(name)),
        None => Ok(found),
    }
}

pub(crate) fn no_such(name: &str) -> Error {
    error!(
        NotFound,
        "the hub has no cluster {name:?}: `kubectl get clusters` lists them"
    )
}

/// The Secret with a Push member's credentials, if it exists.
pub(crate) async fn secret(hub: &Connection, cluster: &Cluster) -> Result<Option<Secret>> {
    let at = MemberAccess::secret(&cluster.spec)?;
    objects::get(hub, &at.namespace, &at.name).await
}

/// With the credentials that the hub holds, so it fails for a Pull member. It sends nothing yet.
pub(crate) async fn connect(hub: &Connection, cluster: &Cluster) -> Result<Connection> {
    let secret = secret(hub, cluster).await?;
    let access = MemberAccess::new(&cluster.spec, secret.as_ref())?;
    Ok(access.connect(&Site::member(cluster.name()))?)
}
