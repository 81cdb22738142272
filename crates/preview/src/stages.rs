//! Staged rollouts in a plan: every approval is given, and noted, so that all stages are seen.

use flotilla_api::{ObjectId, ResourceBinding, RolloutPhase};
use flotilla_model::Model;
use flotilla_runtime::{Site, Target, Typed};
use serde::Deserialize;
use serde_json::json;

/// A template, and a stage of its rollout that waited for a person.
pub(crate) type Approval = (ObjectId, String);

/// Does what `flotilla rollout approve` would, for every Manual stage that waits for it. A revision
/// that no stage would try is left waiting, which the plan then tells with its cause. False if
/// there was nothing to approve.
pub(crate) fn approve(hub: &mut Model, given: &mut Vec<Approval>) -> bool {
    let awaiting = json!(RolloutPhase::AwaitingApproval);
    let waiting: Vec<_> = (ResourceBinding::kinds().iter())
        .flat_map(|kind| hub.list(&Site::Hub, kind))
        .filter(|(_, stored)| stored.value["status"]["rollout"]["phase"] == awaiting)
        .filter_map(|(_, stored)| ResourceBinding::deserialize(&stored.value).ok())
        .collect();
    let earlier = given.len();
    for mut binding in waiting {
        let rollout = binding.rollout().filter(|it| !it.is_held_untried());
        let Some(rollout) = rollout.cloned() else {
            continue;
        };
        let mut requests = binding.rollout_requests().about(&rollout);
        if !requests.approved.contains(&rollout.stage) {
            requests.approved.push(rollout.stage.clone());
            binding.set_rollout_requests(&requests);
            hub.edit(&Target::of(&binding), |stored| {
                stored["metadata"]["annotations"] = json!(binding.metadata.annotations);
            });
            given.push((binding.spec.resource.id(), rollout.stage));
        }
    }
    given.len() > earlier
}

/// The workload whose rollout takes a template to a cluster, and the cluster's stage in it.
pub(crate) fn stage_of(
    binding: &ResourceBinding,
    cluster: &str,
    hub: &Model,
) -> Option<(ObjectId, String)> {
    let own = |binding: &ResourceBinding| {
        let stage = binding.rollout()?.cluster(cluster)?.stage.clone();
        Some((binding.spec.resource.id(), stage))
    };
    own(binding).or_else(|| {
        binding.spec.required_by.iter().find_map(|parent| {
            let at = Target::hub::<ResourceBinding>(&parent.namespace, &parent.name);
            own(&ResourceBinding::deserialize(hub.get(&at)?).ok()?)
        })
    })
}
