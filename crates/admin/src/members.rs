//! Finding Clusters on the hub, and reaching their members.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, SyncMode, Uid, text};
use flotilla_client::{Connection, MemberAccess, Site};
use k8s_openapi::api::core::v1::Secret;

use crate::hub::Kubeconfig;
use crate::notice::Notice;
use crate::objects;

pub(crate) async fn named(hub: &Connection, name: &str) -> Result<Cluster> {
    let found = objects::get(hub, "", name).await?;
    found.with_context(|| no_such(name))
}

/// The clusters of these names, or all if none is named, in the order of their names.
pub(crate) async fn chosen(hub: &Connection, names: &[String]) -> Result<Vec<Cluster>> {
    let is_chosen = |it: &Cluster| names.is_empty() || names.iter().any(|name| name == it.name());
    let found = objects::all(hub, is_chosen).await?;
    let is_missing = |name: &&String| found.iter().all(|cluster| cluster.name() != *name);
    match names.iter().find(is_missing) {
        Some(name) => bail!(no_such(name)),
        None => Ok(found),
    }
}

pub(crate) fn no_such(name: &str) -> String {
    format!("the hub has no cluster {name:?}: `kubectl get clusters` lists them")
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

/// Like [`chosen`], for a command that has nothing to show without a cluster.
pub(crate) async fn at_least_one(hub: &Connection, names: &[String]) -> Result<Vec<Cluster>> {
    let (found, join) = (chosen(hub, names).await?, join_command("NAME"));
    ensure!(
        !found.is_empty(),
        "the hub has no clusters: `{join}` adds one"
    );
    Ok(found)
}

/// It also renews the credentials of a cluster that has joined.
pub(crate) fn join_command(name: &str) -> String {
    format!("flotilla join {name} --cluster-kubeconfig FILE")
}

pub(crate) fn unknown(cluster: &str, error: &anyhow::Error) -> Notice {
    Notice::Warning(format!("{cluster} is unknown: {error:#}"))
}

/// With a kubeconfig that the user gave for the member, or else with the hub's credentials.
pub(crate) async fn reach(
    hub: &Connection,
    cluster: &Cluster,
    kubeconfig: Option<&Kubeconfig>,
) -> Result<Connection> {
    let (name, spec) = (cluster.name(), &cluster.spec);
    let Some(kubeconfig) = kubeconfig else {
        ensure!(
            spec.sync_mode == SyncMode::Push,
            "the hub has no way into the Pull cluster {name}: pass --cluster-kubeconfig"
        );
        return connect(hub, cluster).await;
    };
    let config = kubeconfig.load().await.context("--cluster-kubeconfig")?;
    let member = Connection::new(Site::member(name), config)?;
    if !spec.id.is_empty() {
        check_identity(cluster, &member.identify().await?)?;
    }
    Ok(member)
}

/// Fails if the Cluster is known to be another member than the one with this ID.
pub(crate) fn check_identity(cluster: &Cluster, found: &Uid) -> Result<()> {
    let (name, id) = (cluster.name(), &cluster.spec.id);
    ensure!(
        id.is_empty() || id == found.as_str(),
        "the kubeconfig leads to another cluster than {name}: check --cluster-kubeconfig and its context"
    );
    Ok(())
}

/// The first few of some clusters' names, and a count of the rest.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    text::list(names, 5)
}
