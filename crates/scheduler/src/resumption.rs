//! A workload with data that starts again, after a scale to 0 or a deletion, does so where it ran.

use std::collections::BTreeMap;

use flotilla_api::{LeftData, ResourceBinding, Role, TargetCluster};
use flotilla_interpreter::{may_hold_data, mounts_claim};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Unknown, View};
use k8s_openapi::api::apps::v1::ControllerRevision;

use crate::case::{Case, Waits};
use crate::place::{Attempt, Pass, Placed, place};
use crate::{Rejection, eviction, filter};

/// Empty unless the workload is about to start again, and may have data somewhere.
pub(crate) fn former_shares(
    view: View<'_>,
    binding: &ResourceBinding,
) -> Result<Vec<TargetCluster>, Unknown> {
    let (spec, id) = (&binding.spec, binding.spec.resource.id());
    let is_at_zero = spec.replicas > 0 && spec.clusters.iter().all(|it| it.replicas == 0);
    if !(spec.clusters.is_empty() || is_at_zero) {
        return Ok(Vec::new());
    }
    // Whatever changes these is followed by a change of the binding.
    let view = view.unwatched();
    let mut shares = BTreeMap::new();
    let (mut is_new, works) = (spec.clusters.is_empty(), lookup::works(view, &id)?);
    for work in works.iter().filter(|work| may_hold_data(work)) {
        let (Some(origin), Some(cluster)) = (work.origin(), work.cluster()) else {
            continue;
        };
        is_new &= origin.template.uid != spec.resource.uid || origin.adopted;
        let is_moving_out = work.removal().is_some_and(|it| it.reason.is_indirect());
        if origin.role == Role::Placed && !origin.standby && !is_moving_out {
            shares.insert(cluster.to_owned(), origin.last_replicas());
        }
    }
    if is_new && may_have_left_data(view, binding)? {
        let record = match view.live_get::<ControllerRevision>(&id.namespace, &LeftData::name(&id))
        {
            Err(Unknown::Failed(failure))
                if matches!(failure.cause, Cause::Forbidden | Cause::NamespaceMissing) =>
            {
                None
            }
            found => found?.as_deref().map(LeftData::read),
        };
        // Works that a successor has not adopted may be from a later template than the record.
        let is_outdated = |record: &LeftData| {
            let mut origins = works.iter().filter_map(|work| work.origin());
            origins.any(|it| !it.adopted && it.template.uid != record.template_uid)
        };
        for (cluster, share) in (record.filter(|it| !is_outdated(it)))
            .unwrap_or_default()
            .shares
        {
            shares.entry(cluster).or_insert(share.max(0));
        }
    }
    let target = |(name, replicas)| TargetCluster { name, replicas };
    Ok(shares.into_iter().map(target).collect())
}

/// Spares the hub a request for every other template.
fn may_have_left_data(view: View<'_>, binding: &ResourceBinding) -> Result<bool, Unknown> {
    let (spec, resource) = (&binding.spec, &binding.spec.resource);
    if resource.namespace.is_empty() {
        return Ok(false);
    }
    if (lookup::rules(view, &resource.api_version, &resource.kind)?.definition).is_some() {
        return Ok(true);
    }
    if !spec.has_replicas() {
        return Ok(false);
    }
    let template = lookup::template(view, &resource.id())?.present();
    Ok((template.map(|it| it.value()).transpose()?).is_some_and(|it| mounts_claim(&it)))
}

/// The placement that the workload would have, had it gone on running. `None` if that does not
/// take all of it.
pub(crate) fn resume(case: &Case) -> Option<Placed> {
    let resource = &case.spec.resource;
    let mut former = case.inputs.former_shares.clone();
    former.retain(|target| {
        let cluster = case.find(&target.name).map(|it| case.clusters[it]);
        cluster.is_some_and(|it| it.serves(&resource.api_version, &resource.kind))
    });
    if former.is_empty() {
        return None;
    }
    let running = case.moved_to(&former);
    let survey = filter::survey(&running);
    let evictions = eviction::due(&running, &survey, &mut Waits::default());
    let evicted: Vec<usize> = evictions.iter().map(|it| it.cluster).collect();
    // It may have failed over, and its data does not fail back.
    let has_data = |term: &&Vec<Option<usize>>| {
        (running.current()).any(|(it, _)| term[it].is_some() && !evicted.contains(&it))
    };
    let own = survey.terms.iter().find(has_data)?;
    let barred: Vec<_> = (0..case.clusters.len())
        .filter(|it| own[*it].is_none() || case.previous.avoided.contains_key(case.name(*it)))
        .map(|it| (it, Rejection::AwaitingFailback))
        .collect();
    let attempt = Attempt {
        pass: Pass::Steady,
        returning: &[],
        barred: &barred,
        evicted: &evicted,
    };
    let mut placed = place(&running, &survey, attempt).ok()?;
    if case.shape.is_divided() && case.replicas > 0 {
        (placed.shares).retain(|(it, share)| *share > 0 || case.shares[*it].is_some());
    }
    let keeps_its_targets = (case.current()).all(|(it, _)| placed.share(it).is_some());
    (placed.missing == 0 && keeps_its_targets).then_some(placed)
}

/// The clusters that a first placement passes over, though its predecessor's data is there.
pub(crate) fn abandoned(case: &Case, placed: &[TargetCluster]) -> Vec<String> {
    let is_used = |former: &&TargetCluster| {
        (placed.iter()).any(|it| it.name == former.name && it.replicas >= former.replicas.min(1))
    };
    let is_first = case.spec.clusters.is_empty() && !placed.is_empty();
    let former = case.inputs.former_shares.iter();
    (former.filter(|it| is_first && case.replicas > 0 && it.replicas > 0 && !is_used(it)))
        .map(|it| it.name.clone())
        .collect()
}
