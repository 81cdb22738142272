//! Whether what a template needs has followed it.

use std::sync::Arc;

use flotilla_api::conditions::{FULLY_APPLIED, RENDERED, WAITING};
use flotilla_api::{Dependency, ObjectId, ResourceBinding, group_of};

use super::scene::{self, Scene};
use crate::Fact;
use crate::binding::{condition, targets};
use crate::draft::Draft;
use crate::liveness::OVERDUE;
use crate::observed::{Reader, Visible};

fn id_of(needed: &Dependency) -> ObjectId {
    let group = group_of(&needed.api_version);
    ObjectId::new(group, &needed.kind, &needed.namespace, &needed.name)
}

/// The object itself is never read, since it may be a Secret.
pub(super) fn binding_of(
    needed: &Dependency,
    reader: &Reader<'_>,
) -> Visible<Option<Arc<ResourceBinding>>> {
    if needed.name.is_empty() {
        return None;
    }
    scene::binding_of(&id_of(needed), reader)
}

pub(super) fn explain(scene: &Scene<'_>, parent: &ResourceBinding, draft: &mut Draft) {
    let wait = condition(parent, WAITING);
    for needed in parent.dependencies() {
        let id = id_of(&needed);
        let names_it = |message: &str| {
            let mut items = message.split([',', ';', ':']);
            items.any(|item| item.trim() == id.to_string())
        };
        let state = match binding_of(&needed, scene.reader) {
            None if needed.name.is_empty() => "selected by label".to_owned(),
            None => "not known".to_owned(),
            Some(Some(binding)) => followed(scene, &id, &binding, parent, draft),
            Some(None) if wait.is_some_and(|it| names_it(&it.message)) => {
                "missing on the hub".to_owned()
            }
            Some(None) => {
                if wait.is_none() && !targets(parent).is_empty() {
                    draft.owe(format!("its dependency {id} has yet to be bound"));
                }
                "not propagated".to_owned()
            }
        };
        draft.told.dependencies.push(Fact::new(&id, state));
    }
}

/// Only the parent's clusters count: the dependency may have others.
fn followed(
    scene: &Scene<'_>,
    id: &ObjectId,
    binding: &ResourceBinding,
    parent: &ResourceBinding,
    draft: &mut Draft,
) -> String {
    let reports = || binding.status.iter().flat_map(|it| &it.aggregated_status);
    let since = condition(binding, FULLY_APPLIED).map(|it| it.last_transition_time.0);
    let unrendered = condition(binding, RENDERED).filter(|it| it.status == "False");
    let is_suspended = |name: &str| parent.spec.suspension.iter().any(|it| it.covers(name));
    let is_down = |name: &str| scene.cluster(name).is_some_and(|it| !it.is_ready());
    let mut lacking = Vec::new();
    for cluster in targets(parent) {
        let report = reports().find(|report| report.cluster_name == cluster);
        if report.is_some_and(|report| report.applied) {
            continue;
        }
        lacking.push(cluster);
        let why = (unrendered.map(|it| it.message.as_str()))
            .or(report.map(|report| report.applied_message.as_str()));
        match why {
            _ if is_suspended(cluster) || is_down(cluster) => {}
            // The rollout tells of a dependency that fails in its stage.
            _ if unrendered.is_none() && crate::rollout::holds_back(parent) => {}
            Some(why) => {
                let message = format!("its dependency {id} is not applied: {why}");
                let verdict = draft.after(OVERDUE, since);
                draft.find_in(cluster, verdict, "DependencyNotApplied", &message);
            }
            None if draft.is_stalled() => {}
            None => draft.owe(format!("its dependency {id} has yet to be applied")),
        }
    }
    match lacking.as_slice() {
        [] => "follows it".to_owned(),
        _ if crate::rollout::holds_back(parent) => "follows its rollout".to_owned(),
        clusters => format!("not applied in {}", clusters.join(", ")),
    }
}
