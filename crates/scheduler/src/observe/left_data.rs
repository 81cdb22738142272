//! Finds where a workload that starts again has data: by its Works, and by the record that a deleted
//! template of its name has left.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, LeftData, ResourceBinding, Role, TargetCluster};
use flotilla_interpreter::{may_hold_data, mounts_claim};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Unknown, View};
use k8s_openapi::api::apps::v1::ControllerRevision;

use crate::{filter, spec, taints};

/// The shares that last ran beside that data. Empty unless the workload is starting.
pub(super) fn former_shares(
    view: View<'_>,
    binding: &ResourceBinding,
    clusters: &[Arc<Cluster>],
) -> Result<Vec<TargetCluster>, Unknown> {
    let (spec, id) = (&binding.spec, binding.spec.resource.id());
    if !spec::is_starting(spec) {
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
    if is_new && !goes_everywhere(binding, clusters) && may_have_left_data(view, binding)? {
        // A cache could lack a record that was written just before the last Work went.
        let is_none = |cause| matches!(cause, Cause::Forbidden | Cause::NamespaceMissing);
        let name = LeftData::name(&id);
        let record = match view.live_get::<ControllerRevision>(&id.namespace, &name) {
            Err(Unknown::Failed(failure)) if is_none(failure.cause) => None,
            found => found?.as_deref().map(LeftData::read),
        };
        // Works that a successor has not adopted may be from a later template than the record.
        let is_current = |record: &LeftData| {
            let mut origins = works.iter().filter_map(|work| work.origin());
            origins.all(|it| it.adopted || it.template.uid == record.template_uid)
        };
        for (cluster, share) in record.filter(is_current).unwrap_or_default().shares {
            shares.entry(cluster).or_insert(share.max(0));
        }
    }
    let target = |(name, replicas)| TargetCluster { name, replicas };
    Ok(shares.into_iter().map(target).collect())
}

/// Whether it gets every cluster that its policy allows, wherever its data is. That is so for most
/// custom resources, and spares the hub a request for each.
fn goes_everywhere(binding: &ResourceBinding, clusters: &[Arc<Cluster>]) -> bool {
    let spec = &binding.spec;
    let mut allowed = clusters.iter().filter(|it| spec.allows(it));
    spec.is_companion()
        && spec.placement.as_ref().is_some_and(|it| !it.chooses())
        && spec.workload_affinity_groups.is_none()
        && allowed.all(|it| taints::rejection(spec, it).is_none() && !filter::limits_namespaces(it))
}

/// Only custom resources, and workloads that mount a claim, leave a record.
fn may_have_left_data(view: View<'_>, binding: &ResourceBinding) -> Result<bool, Unknown> {
    let resource = &binding.spec.resource;
    if resource.namespace.is_empty() {
        return Ok(false);
    }
    let rules = lookup::rules(view, &resource.api_version, &resource.kind)?;
    if rules.definition.is_some() || !binding.spec.has_replicas() {
        return Ok(rules.definition.is_some());
    }
    let template = lookup::template(view, &resource.id())?.present();
    Ok((template.map(|it| it.value()).transpose()?).is_some_and(|it| mounts_claim(&it)))
}
