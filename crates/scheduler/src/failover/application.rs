//! When a workload must leave a cluster that is well, because its copy there keeps failing.

use std::collections::BTreeMap;

use flotilla_api::Avoidance;
use jiff::Timestamp;

use super::eviction::{Cause, Eviction};
use crate::context::Context;
use crate::inputs::CopyPhase;
use crate::notes::{Notes, after};
use crate::spec;

/// A revision that has failed in so many clusters, and runs in none, is itself at fault.
const PROOF_OF_A_BAD_REVISION: usize = 2;

/// The targets that run something, and how each is doing. A copy at 0 replicas is healthy whatever
/// its revision does, and the last report of a cluster that is not Ready says nothing of the present.
fn running(cx: &Context) -> impl Iterator<Item = (usize, CopyPhase)> {
    let running = (cx.current()).filter(|(_, share)| *share > 0 || !cx.shape.is_divided());
    running.map(|(cluster, _)| {
        let copy = (cx.copy(cluster)).filter(|_| cx.clusters[cluster].is_ready());
        (cluster, copy.map_or(CopyPhase::Unknown, |copy| copy.phase))
    })
}

pub(super) fn is_healthy_anywhere(cx: &Context) -> bool {
    running(cx).any(|(_, phase)| phase == CopyPhase::Healthy)
}

/// The targets in which the copy is failing, and since when. An object without replicas is never
/// evicted from beside a workload of its policy.
pub(crate) fn failing(cx: &Context) -> impl Iterator<Item = (usize, Timestamp)> {
    let is_on = spec::application_failover(cx.spec).is_some();
    let watched = is_on.then(|| running(cx)).into_iter().flatten();
    watched.filter_map(|(cluster, phase)| {
        let name = cx.name(cluster);
        let has_workload = cx.inputs.workloads_in.iter().any(|it| it == name);
        let since = cx.previous.failing_since.get(name).copied();
        (phase == CopyPhase::Failing && !has_workload)
            .then(|| (cluster, since.unwrap_or(cx.this_second())))
    })
}

/// The targets in which the workload has been failing for longer than is tolerated.
pub(crate) fn due<'a>(
    cx: &Context<'a>,
    avoided: &BTreeMap<String, Avoidance>,
    notes: &mut Notes<'a>,
) -> Vec<Eviction> {
    let Some(policy) = spec::application_failover(cx.spec) else {
        return Vec::new();
    };
    let is_bad = is_a_bad_revision(cx, avoided);
    let due = |(cluster, since)| {
        let deadline = after(since, policy.toleration_seconds().into())?;
        let cause = Cause::Application;
        if is_bad {
            let note = format!("{cause}, but this revision is healthy nowhere, so it is not moved");
            notes.add(cx.name(cluster), note);
            return None;
        }
        Eviction { cluster, cause }.if_due(deadline, cx, notes)
    };
    failing(cx).filter_map(due).collect()
}

fn is_a_bad_revision(cx: &Context, avoided: &BTreeMap<String, Avoidance>) -> bool {
    let left = (avoided.values())
        .filter(|it| matches!(it, Avoidance::Failed { ran_elsewhere, .. } if !ran_elsewhere));
    let unwell = running(cx)
        .filter(|(_, phase)| matches!(phase, CopyPhase::Failing | CopyPhase::RollingOut));
    !is_healthy_anywhere(cx) && left.count() + unwell.count() >= PROOF_OF_A_BAD_REVISION
}
