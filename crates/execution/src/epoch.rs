//! Notices a hub that has gone back in time, even where no copy is left to show it.
//!
//! The changes to each cluster's Works are counted in the Cluster's status. The hub keeps that count
//! where no other writer of the status can erase it, and only then is it recorded in the member.
//! So the member's count is the higher only after a restore.

mod count;
mod record;
#[cfg(test)]
mod tests;

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, KeptRecord, digest};
use flotilla_runtime::{Cause, Feed, Hub, Site, Target, Typed, Unknown, View};
use k8s_openapi::api::coordination::v1::Lease;

use crate::markers::Markers;
use crate::member::is_reached;
pub(crate) use count::Epochs;
pub(crate) use record::Recorder;

/// On the member's Lease, as `<the Cluster's UID>/<count>`. A Cluster that is created again starts afresh.
const EPOCH: &str = "flotilla.dev/epoch";

/// Where the member's Lease may be. Managed clusters may forbid writes to the first. A Push member
/// has the second, and a Pull member the third.
const NAMESPACES: [&str; 3] = ["kube-system", CLUSTER_NAMESPACE, "flotilla-system"];

/// How the hub's count compares with the member's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    InStep,
    /// The status has lost a count that the hub has kept, and is about to put back.
    Erased,
    /// The hub has no count at all, which says nothing about its age. The member has this one.
    Uncounted(i64),
    /// The member has this higher count.
    Behind(i64),
}

/// The member's count, if it shows that the hub was restored.
pub(crate) fn lead_of_member(
    cluster: &Cluster,
    hub: &Hub,
    view: View<'_>,
) -> Result<Option<i64>, Unknown> {
    let standing = match standing(cluster, hub, view) {
        // Credentials that exclude Leases cost this protection, and no more. The Cluster says so.
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => return Ok(None),
        // The Cluster's status ends this wait, so it is now read whole.
        Ok(Standing::Erased) => {
            let latest = view.get::<Cluster>("", cluster.name())?;
            standing(&*latest.ok_or(Unknown::Pending)?, hub, view)?
        }
        standing => standing?,
    };
    match standing {
        Standing::InStep | Standing::Uncounted(_) => Ok(None),
        Standing::Erased => Err(Unknown::Pending),
        Standing::Behind(lead) => Ok(Some(lead)),
    }
}

fn standing(cluster: &Cluster, hub: &Hub, view: View<'_>) -> Result<Standing, Unknown> {
    let shown = shown_epoch(cluster);
    let recorded = member_epoch(cluster, hub, view)?;
    let Some((lead, _)) = recorded.filter(|(number, _)| *number > shown) else {
        return Ok(Standing::InStep);
    };
    Ok(match (shown, kept_epoch(cluster, view)?) {
        (0, None) => Standing::Erased,
        (_, Some(kept)) if kept > shown => Standing::Erased,
        (0, Some(_)) => Standing::Uncounted(lead),
        _ => Standing::Behind(lead),
    })
}

/// Counting while the member cannot be heard would let a restored hub catch up unnoticed.
fn is_heard(cluster: &Cluster, view: View<'_>) -> bool {
    cluster.is_ready() && is_reached(cluster, view) && cluster.metadata.deletion_timestamp.is_none()
}

/// 0 if the status has none.
fn shown_epoch(cluster: &Cluster) -> i64 {
    let epoch = cluster.record().and_then(|record| record.epoch.as_ref());
    epoch.map_or(0, |epoch| epoch.number)
}

/// An agent may not read what the hub keeps, and is told in the status. `None` until it has been.
fn kept_epoch(cluster: &Cluster, view: View<'_>) -> Result<Option<i64>, Unknown> {
    if view.agent().is_some() {
        return Ok(cluster.record().and_then(|record| record.kept_epoch));
    }
    let name = KeptRecord::lease_name(cluster.name());
    let leases = Feed::within::<Lease>(CLUSTER_NAMESPACE);
    let lease = view.object(&leases, CLUSTER_NAMESPACE, &name)?;
    let kept = KeptRecord::read(lease.map(|it| it.meta()).as_ref(), cluster);
    Ok(Some(kept.number()))
}

fn leases(cluster: &Cluster, hub: &Hub) -> [Target; 3] {
    let (site, name) = (
        Site::member(cluster.name()),
        format!("flotilla-{}", digest(&hub.id)),
    );
    NAMESPACES
        .map(|namespace| Target::new(site.clone(), Lease::kind_in(namespace), namespace, &name))
}

/// The highest count that the member has, and the Lease that holds it.
fn member_epoch(
    cluster: &Cluster,
    hub: &Hub,
    view: View<'_>,
) -> Result<Option<(i64, Target)>, Unknown> {
    let mut found = Vec::new();
    for at in leases(cluster, hub) {
        let lease = view.object(&Feed::copies(&at.site, &at.kind), &at.namespace, &at.name)?;
        found.extend(lease.and_then(|lease| {
            let markers = Markers::of(&lease);
            let (uid, number) = markers.get(EPOCH)?.split_once('/')?;
            (cluster.metadata.uid.as_deref() == Some(uid)).then_some((number.parse().ok()?, at))
        }));
    }
    Ok(found.into_iter().max())
}
