//! A cluster that refuses what a workload needs has failed it, though it was never sent the workload.

use std::collections::BTreeMap;

use flotilla_api::{Health, ObjectId, ResourceBinding, Work, conditions, group_of};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};

use crate::{CopyReport, CopyState};

/// Marks as failing each target in which the workload waits for a refused dependency, unless an
/// earlier revision is healthy there.
pub(crate) fn mark_refusals(
    view: View<'_>,
    binding: &ResourceBinding,
    copies: &mut BTreeMap<String, CopyReport>,
) -> Result<(), Unknown> {
    let (spec, id) = (&binding.spec, binding.spec.resource.id());
    let is_unknown = |name: &str| {
        copies
            .get(name)
            .is_none_or(|it| it.state == CopyState::Unknown)
    };
    let mut unknown: Vec<&str> = spec.clusters.iter().map(|it| it.name.as_str()).collect();
    unknown.retain(|name| is_unknown(name));
    let fails_over = (spec.failover.as_ref()).is_some_and(|it| it.application.is_some());
    let is_on_trial = binding.rollout().is_some_and(|it| it.phase.is_under_way());
    if !fails_over || is_on_trial || unknown.is_empty() || !is_held_back(view, &id)? {
        return Ok(());
    }
    for work in lookup::works(view, &id)?
        .iter()
        .filter(|work| is_healthy(work))
    {
        unknown.retain(|name| work.cluster() != Some(*name));
    }
    for needed in binding.dependencies() {
        let group = group_of(&needed.api_version);
        let needed = ObjectId::new(group, &needed.kind, &needed.namespace, &needed.name);
        for work in lookup::works(view, &needed)?
            .iter()
            .filter(|work| work.refusal().is_some())
        {
            if let Some(cluster) = work.cluster().filter(|name| unknown.contains(name)) {
                copies.entry(cluster.to_owned()).or_default().state = CopyState::Failing;
            }
        }
    }
    Ok(())
}

fn is_held_back(view: View<'_>, id: &ObjectId) -> Result<bool, Unknown> {
    let bindings = lookup::bindings(view, id)?;
    let status = bindings.first().and_then(|it| it.status.as_ref());
    let rendered = status.and_then(|it| conditions::find(&it.conditions, conditions::RENDERED));
    Ok(rendered.is_some_and(|it| it.reason == conditions::DEPENDENCY_REFUSED))
}

fn is_healthy(work: &Work) -> bool {
    let mut reported = work.status.iter().flat_map(|it| &it.manifest_statuses);
    reported.any(|it| it.health == Health::Healthy)
}
