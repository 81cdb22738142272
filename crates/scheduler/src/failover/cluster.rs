//! When a workload must leave a cluster that is down, or has a NoExecute taint.

use flotilla_api::{Cluster, Hold, Taint, TaintEffect, Toleration, conditions, keys};
use jiff::Timestamp;

use super::eviction::{Cause, Eviction};
use crate::context::Context;
use crate::filter::{Eligibility, Filtered};
use crate::notes::{Notes, after};
use crate::taints::toleration_of;
use crate::{job, spec};

/// As long as Kubernetes waits for a node.
const DEFAULT_TOLERATION_SECONDS: i64 = 300;

/// The targets whose outage or taint has outlasted its toleration.
pub(crate) fn due<'a>(
    cx: &Context<'a>,
    filtered: &Filtered,
    notes: &mut Notes<'a>,
) -> Vec<Eviction> {
    let due = |(cluster, share): (usize, i32)| {
        let is_frozen = matches!(filtered.eligibility[cluster], Eligibility::Frozen(_));
        if !is_frozen || job::has_finished_in(cx, cx.name(cluster)) {
            return None;
        }
        let has_replicas_to_save = share > 0 || !cx.shape.is_divided();
        let outage = outage(cx, cx.clusters[cluster]).filter(|_| has_replicas_to_save);
        let deadlines = taints(cx, cx.clusters[cluster]).chain(outage);
        let (deadline, cause) = deadlines.min_by_key(|(at, _)| cx.inputs.now.max(*at))?;
        Eviction { cluster, cause }.if_due(deadline, cx, notes)
    };
    cx.current().filter_map(due).collect()
}

/// The clusters that an edit has dropped, in which the copy is held for its data, and whose outage
/// has outlasted its toleration. Failover would have left them, had there been no edit.
pub(super) fn due_while_held<'a>(cx: &Context<'a>, notes: &mut Notes<'a>) -> Vec<Eviction> {
    let due = |name: &String| {
        let cluster = cx.find(name).filter(|it| cx.shares[*it].is_none())?;
        let (deadline, cause) = outage(cx, cx.clusters[cluster])?;
        Eviction { cluster, cause }.if_due(deadline, cx, notes)
    };
    let tasks = &cx.spec.graceful_eviction_tasks;
    let held = cx.inputs.copies.iter().filter(|(name, copy)| {
        matches!(copy.hold, Some(Hold::Data | Hold::DataUnknown))
            && tasks.iter().all(|it| it.from_cluster != **name)
    });
    held.map(|(name, _)| name).filter_map(due).collect()
}

fn taints(cx: &Context, cluster: &Cluster) -> impl Iterator<Item = (Timestamp, Cause)> {
    let evicting = (cluster.spec.taints.iter()).filter(|it| it.effect == TaintEffect::NoExecute);
    evicting.filter_map(|taint| {
        let deadline = match toleration_of(&cx.placement.cluster_tolerations, taint) {
            None => cx.inputs.now,
            Some(tolerated) => after(taint.time_added.as_ref()?.0, tolerated.toleration_seconds?)?,
        };
        Some((deadline, Cause::Taint(taint.key.clone())))
    })
}

fn outage(cx: &Context, cluster: &Cluster) -> Option<(Timestamp, Cause)> {
    let ready = conditions::find(cluster.conditions(), conditions::READY)
        .filter(|it| it.status != "True" && spec::has_cluster_failover(cx.spec))?;
    let toleration = |key| outage_toleration(&cx.placement.cluster_tolerations, key);
    let unreachable = toleration(keys::TAINT_UNREACHABLE).filter(|_| ready.status == "Unknown");
    let seconds = match unreachable.or_else(|| toleration(keys::TAINT_NOT_READY)) {
        Some(toleration) => toleration.toleration_seconds?,
        None => DEFAULT_TOLERATION_SECONDS,
    };
    let deadline = after(ready.last_transition_time.0, seconds)?;
    Some((deadline, Cause::NotReady))
}

/// A toleration of the NoSchedule taint alone says nothing about eviction, unless it has a limit.
fn outage_toleration<'a>(tolerations: &'a [Toleration], key: &str) -> Option<&'a Toleration> {
    let of = |effect| {
        let taint = Taint {
            key: key.to_owned(),
            effect,
            ..Taint::default()
        };
        toleration_of(tolerations, &taint)
    };
    of(TaintEffect::NoExecute)
        .or_else(|| of(TaintEffect::NoSchedule).filter(|it| it.toleration_seconds.is_some()))
}
