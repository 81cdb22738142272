//! When a workload must leave a cluster that is well, because its copy there keeps failing.

use std::collections::BTreeMap;

use flotilla_api::{Avoidance, conditions};
use jiff::Timestamp;

use crate::CopyState;
use crate::case::{Case, Waits, after};
use crate::eviction::{Cause, Eviction};

/// A revision that has failed in so many clusters, and runs in none, is itself at fault.
const PROOF_OF_A_BAD_REVISION: usize = 2;

/// The last report from a cluster that is not Ready says nothing about the present.
fn state(case: &Case, cluster: usize) -> CopyState {
    let copy = case
        .inputs
        .copies
        .get(case.name(cluster))
        .filter(|_| case.clusters[cluster].is_ready());
    copy.map_or(CopyState::Unknown, |copy| copy.state)
}

/// A copy at 0 replicas is healthy whatever its revision does.
fn running(case: &Case) -> impl Iterator<Item = (usize, CopyState)> {
    let running = case
        .current()
        .filter(|(_, share)| *share > 0 || !case.shape.is_divided());
    running.map(|(cluster, _)| (cluster, state(case, cluster)))
}

pub(crate) fn is_healthy_anywhere(case: &Case) -> bool {
    running(case).any(|(_, state)| state == CopyState::Healthy)
}

/// Since when each copy has been failing.
pub(crate) fn timers(case: &Case) -> BTreeMap<String, Timestamp> {
    if case
        .spec
        .failover
        .as_ref()
        .is_none_or(|failover| failover.application.is_none())
    {
        return BTreeMap::new();
    }
    let now = conditions::whole_seconds(case.inputs.now).0;
    let is_free = |cluster| {
        !case
            .inputs
            .workloads_in
            .iter()
            .any(|it| it == case.name(cluster))
    };
    let failing = running(case).filter(|(it, state)| *state == CopyState::Failing && is_free(*it));
    let since = |name: &str| {
        case.previous
            .failing_since
            .get(name)
            .copied()
            .unwrap_or(now)
    };
    failing
        .map(|(cluster, _)| (case.name(cluster).to_owned(), since(case.name(cluster))))
        .collect()
}

/// The targets in which the workload has been failing for longer than is tolerated.
pub(crate) fn due<'a>(
    case: &Case<'a>,
    avoided: &BTreeMap<String, Avoidance>,
    waits: &mut Waits<'a>,
) -> Vec<Eviction> {
    let Some(policy) = case
        .spec
        .failover
        .as_ref()
        .and_then(|failover| failover.application.as_ref())
    else {
        return Vec::new();
    };
    let is_bad = is_a_bad_revision(case, avoided);
    let cause = Cause::Application;
    let mut due = Vec::new();
    for (name, since) in &timers(case) {
        let deadline = after(*since, policy.toleration_seconds().into());
        let Some((cluster, deadline)) = case.find(name).zip(deadline) else {
            continue;
        };
        let name = case.name(cluster);
        if is_bad {
            waits.note(
                name,
                format!("{cause}, but this revision is healthy nowhere, so it is not moved"),
            );
        } else if deadline > case.inputs.now {
            waits.note(
                name,
                format!("{cause}, and will be evicted if that outlasts the toleration"),
            );
            waits.until(deadline);
        } else {
            due.push(Eviction {
                cluster,
                cause: cause.clone(),
            });
        }
    }
    due
}

fn is_a_bad_revision(case: &Case, avoided: &BTreeMap<String, Avoidance>) -> bool {
    let left = avoided.values().filter(|it| {
        matches!(
            it,
            Avoidance::Failed {
                ran_elsewhere: false,
                ..
            }
        )
    });
    let unwell = running(case)
        .filter(|(_, state)| matches!(state, CopyState::Failing | CopyState::RollingOut));
    !is_healthy_anywhere(case) && left.count() + unwell.count() >= PROOF_OF_A_BAD_REVISION
}
