//! Sets and removes clusters' taints: `cordon`, `uncordon` and `taint`.

mod edit;

use anyhow::{Context, Result};
use flotilla_api::Cluster;
use flotilla_client::{Connection, Object, Target, Write};

pub use self::edit::{Edit, TaintChange};
use crate::{members, objects};

/// Tries the edit on every cluster, so that it fails before any is written. Gives each one's name,
/// and whether the edit changes it.
pub async fn plan(hub: &Connection, names: &[String], edit: &Edit) -> Result<Vec<(String, bool)>> {
    let planned = |it: &Cluster| Ok((it.name().to_owned(), write_for(it, edit)?.is_some()));
    let clusters = members::chosen(hub, names).await?;
    clusters.iter().map(planned).collect()
}

pub async fn apply(hub: &Connection, name: &str, edit: &Edit) -> Result<()> {
    let change = |cluster: &Object| write_for(&cluster.decode()?, edit);
    if !objects::edit(hub, &Target::hub::<Cluster>("", name), change).await? {
        // That nothing was written is no success if the Cluster has gone meanwhile.
        members::named(hub, name).await?;
    }
    Ok(())
}

fn write_for(cluster: &Cluster, edit: &Edit) -> Result<Option<Write>> {
    let after = edit.applied_to(cluster);
    let after = after.with_context(|| format!("cannot change cluster {}", cluster.name()))?;
    Ok(Write::update(cluster, &after))
}
