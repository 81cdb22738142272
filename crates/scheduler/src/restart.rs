//! A workload with data that starts again, after a scale to 0 or a deletion, does so where it ran.

use flotilla_api::TargetCluster;

use crate::assignment::{Assignment, Pass};
use crate::context::Context;
use crate::notes::Notes;
use crate::place::{Attempt, place};
use crate::{failover, filter};

/// The placement that the workload would have, had it gone on running. `None` if that does not
/// take all of it.
pub(crate) fn resume(cx: &Context) -> Option<Assignment> {
    let resource = &cx.spec.resource;
    let mut former = cx.inputs.former_shares.clone();
    former.retain(|target| {
        let cluster = cx.find(&target.name).map(|it| cx.clusters[it]);
        cluster.is_some_and(|it| it.serves(&resource.api_version, &resource.kind))
    });
    if former.is_empty() {
        return None;
    }
    let running = cx.moved_to(&former);
    let filtered = filter::filter(&running);
    let evictions = failover::cluster::due(&running, &filtered, &mut Notes::default());
    let evicted: Vec<usize> = evictions.iter().map(|it| it.cluster).collect();
    // It may have failed over, and its data does not fail back.
    let has_data = |term: &&Vec<Option<usize>>| {
        (running.current()).any(|(it, _)| term[it].is_some() && !evicted.contains(&it))
    };
    let own = filtered.terms.iter().find(has_data)?;
    let barred: Vec<_> = (0..cx.clusters.len())
        .filter(|it| own[*it].is_none() || cx.previous.avoided.contains_key(cx.name(*it)))
        .collect();
    let attempt = Attempt {
        pass: Pass::Steady,
        returning: &[],
        barred: &barred,
        evicted: &evicted,
    };
    let mut placed = place(&running, &filtered, attempt).ok()?;
    if cx.shape.is_divided() && cx.replicas > 0 {
        (placed.shares).retain(|(it, share)| *share > 0 || cx.shares[*it].is_some());
    }
    let keeps_its_targets = (cx.current()).all(|(it, _)| placed.share(it).is_some());
    (placed.missing == 0 && keeps_its_targets).then_some(placed)
}

/// The clusters that a first placement passes over, though its predecessor's data is there.
pub(crate) fn abandoned(cx: &Context, placed: &[TargetCluster]) -> Vec<String> {
    let is_used = |former: &&TargetCluster| {
        (placed.iter()).any(|it| it.name == former.name && it.replicas >= former.replicas.min(1))
    };
    let is_first = cx.spec.clusters.is_empty() && !placed.is_empty();
    let former = cx.inputs.former_shares.iter();
    (former.filter(|it| is_first && cx.replicas > 0 && it.replicas > 0 && !is_used(it)))
        .map(|it| it.name.clone())
        .collect()
}
