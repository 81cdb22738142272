//! Sets and removes clusters' taints: `cordon`, `uncordon` and `taint`.

mod edit;

use flotilla_api::Cluster;
use flotilla_client::{Connection, Object, Target, Write};

pub use self::edit::{Edit, TaintChange, TaintError};
use crate::error::{Result, error};
use crate::{members, objects};

pub struct Plan {
    pub clusters: Vec<Planned>,
    edit: Edit,
}

pub struct Planned {
    pub name: String,
    /// Otherwise it is as the edit would leave it already.
    pub changes: bool,
}

/// Tries the edit on every cluster, so that it fails before any is written.
pub async fn plan(hub: &Connection, names: &[String], edit: Edit) -> Result<Plan> {
    let mut clusters = Vec::new();
    for cluster in members::chosen(hub, names).await? {
        let (name, write) = (cluster.name().to_owned(), write_for(&cluster, &edit)?);
        clusters.push(Planned {
            name,
            changes: write.is_some(),
        });
    }
    Ok(Plan { clusters, edit })
}

impl Plan {
    /// `done` hears of each cluster in turn.
    pub async fn apply(&self, hub: &Connection, done: impl Fn(&Planned)) -> Result<()> {
        for cluster in &self.clusters {
            if cluster.changes {
                apply_to(hub, &cluster.name, &self.edit).await?;
            }
            done(cluster);
        }
        Ok(())
    }
}

pub(crate) async fn apply_to(hub: &Connection, name: &str, edit: &Edit) -> Result<()> {
    let change = |cluster: &Object| write_for(&cluster.decode()?, edit);
    objects::edit(hub, &Target::hub::<Cluster>("", name), change)
        .await
        .map(drop)
}

fn write_for(cluster: &Cluster, edit: &Edit) -> Result<Option<Write>> {
    let refused = |cause| error!(Refused, "cannot change cluster {}: {cause}", cluster.name());
    let after = edit.applied_to(cluster).map_err(refused)?;
    Ok(Write::update(cluster, &after))
}
