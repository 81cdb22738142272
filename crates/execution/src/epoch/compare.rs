//! Compares the hub's count of changes with the one that a member has recorded.

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, KeptRecord, digest};
use flotilla_lookup::Hub;
use flotilla_runtime::{Cause, Feed, Site, Target, Typed, Unknown, View};
use k8s_openapi::api::coordination::v1::Lease;

use crate::markers::Markers;
use crate::reach::is_reached;

/// On the member's Lease, as `<the Cluster's UID>/<count>`. A Cluster that is created again starts afresh.
pub(super) const EPOCH: &str = "flotilla.dev/epoch";
/// On the member's Lease, if the hub had kept the count before it was recorded. Earlier versions
/// kept none, so beside their records a count may be missing because it was erased.
pub(super) const KEPT: &str = "flotilla.dev/epoch-kept";

/// Where the member's Lease may be. Managed clusters may forbid writes to the first. A Push member
/// has the second, and a Pull member the third.
pub(super) const NAMESPACES: [&str; 3] = ["kube-system", CLUSTER_NAMESPACE, "flotilla-system"];

/// How the hub's count compares with the member's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    InStep,
    /// The status has lost a count that the hub has kept, and is about to put back.
    Erased,
    /// The hub has no count, and may never have kept one. The member has this one.
    Uncounted(i64),
    /// The member has this higher count.
    Behind(i64),
}

/// A count in one of a member's Leases.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Recorded {
    pub(super) number: i64,
    pub(super) at: Target,
    was_kept: bool,
}

/// The member's count, if it shows that the hub was restored.
pub(crate) fn lead_of_member(
    cluster: &Cluster,
    hub: &Hub,
    view: View<'_>,
) -> Result<Option<i64>, Unknown> {
    let comparison = match compare(cluster, hub, view) {
        // Credentials that exclude Leases cost this protection, and no more. The Cluster says so.
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => return Ok(None),
        // The Cluster's status ends this wait, so it is now read whole.
        Ok(Comparison::Erased) => {
            let latest = view.get::<Cluster>("", cluster.name())?;
            compare(&*latest.ok_or(Unknown::Pending)?, hub, view)?
        }
        comparison => comparison?,
    };
    match comparison {
        Comparison::InStep | Comparison::Uncounted(_) => Ok(None),
        Comparison::Erased => Err(Unknown::Pending),
        Comparison::Behind(lead) => Ok(Some(lead)),
    }
}

pub(super) fn compare(cluster: &Cluster, hub: &Hub, view: View<'_>) -> Result<Comparison, Unknown> {
    let shown = shown_epoch(cluster);
    let recorded = member_epoch(cluster, hub, view)?;
    let Some(lead) = recorded.filter(|it| it.number > shown) else {
        return Ok(Comparison::InStep);
    };
    Ok(match (shown, kept_epoch(cluster, view)?) {
        (0, None) => Comparison::Erased,
        (_, Some(kept)) if kept > shown => Comparison::Erased,
        (0, Some(_)) if !lead.was_kept => Comparison::Uncounted(lead.number),
        _ => Comparison::Behind(lead.number),
    })
}

/// Counting while the member cannot be heard would let a restored hub catch up unnoticed.
pub(super) fn can_be_counted(cluster: &Cluster, view: View<'_>) -> bool {
    cluster.is_ready() && is_reached(cluster, view) && cluster.metadata.deletion_timestamp.is_none()
}

/// 0 if the status has none.
pub(crate) fn shown_epoch(cluster: &Cluster) -> i64 {
    let epoch = cluster.record().and_then(|record| record.epoch.as_ref());
    epoch.map_or(0, |epoch| epoch.number)
}

/// An agent may not read what the hub keeps, and is told in the status. `None` until it has been.
pub(super) fn kept_epoch(cluster: &Cluster, view: View<'_>) -> Result<Option<i64>, Unknown> {
    if view.agent().is_some() {
        return Ok(cluster.record().and_then(|record| record.kept_epoch));
    }
    let name = KeptRecord::lease_name(cluster.name());
    let leases = Feed::within::<Lease>(CLUSTER_NAMESPACE);
    let lease = view.object(&leases, CLUSTER_NAMESPACE, &name)?;
    let kept = KeptRecord::read(lease.map(|it| it.meta()).as_ref(), cluster);
    Ok(Some(kept.number()))
}

pub(super) fn leases(cluster: &Cluster, hub: &Hub) -> [Target; 3] {
    let site = Site::member(cluster.name());
    let name = format!("flotilla-{}", digest(&hub.id));
    NAMESPACES.map(|it| Target::new(site.clone(), Lease::kind_in(it), it, &name))
}

/// The highest count that the member has.
pub(super) fn member_epoch(
    cluster: &Cluster,
    hub: &Hub,
    view: View<'_>,
) -> Result<Option<Recorded>, Unknown> {
    let mut found = Vec::new();
    for at in leases(cluster, hub) {
        let lease = view.object(&Feed::copies(&at.site, &at.kind), &at.namespace, &at.name)?;
        found.extend(lease.and_then(|lease| {
            let markers = Markers::of(&lease);
            let (uid, number) = markers.get(EPOCH)?.split_once('/')?;
            let (number, was_kept) = (number.parse().ok()?, markers.get(KEPT).is_some());
            let recorded = Recorded {
                number,
                at,
                was_kept,
            };
            (cluster.metadata.uid.as_deref() == Some(uid)).then_some(recorded)
        }));
    }
    Ok(found.into_iter().max())
}
