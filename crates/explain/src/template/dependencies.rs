//! Whether what a template needs has followed it.

use std::sync::Arc;

use flotilla_api::conditions::{FULLY_APPLIED, RENDERED, WAITING};
use flotilla_api::{Dependency, KindRules, ObjectId, ResourceBinding, group_of};
use flotilla_interpreter::Interpreter;

use super::scene::{self, Scene};
use crate::Fact;
use crate::Verdict::Degraded;
use crate::binding::{condition, lacking_a_dependency, targets};
use crate::draft::Draft;
use crate::liveness::OVERDUE;
use crate::observed::{Reader, Visible};
use crate::remedy::{DEPENDENCY_MISSING, NOT_PROPAGATED};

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
    let optional = wait.and_then(|_| optional(scene)).unwrap_or_default();
    let mut missing = Vec::new();
    for needed in parent.dependencies() {
        let id = id_of(&needed);
        let is_missing = wait.is_some_and(|it| lists(&it.message, &id));
        let state = match binding_of(&needed, scene.reader) {
            _ if is_missing && optional.contains(&id) => "optional, and not on the hub".to_owned(),
            _ if is_missing => {
                missing.push(id.to_string());
                "missing on the hub".to_owned()
            }
            None if needed.name.is_empty() => "selected by label".to_owned(),
            None => "not known".to_owned(),
            Some(Some(binding)) => followed(scene, &id, &binding, parent, draft),
            Some(None) => {
                match wait {
                    Some(wait) if wait.reason == NOT_PROPAGATED => {
                        draft.find(Degraded, NOT_PROPAGATED, &wait.message);
                    }
                    None if !targets(parent).is_empty() => {
                        draft.owe(format!("its dependency {id} has yet to be bound"));
                    }
                    _ => {}
                }
                "not propagated".to_owned()
            }
        };
        draft.told.dependencies.push(Fact::new(&id, state));
    }
    if !missing.is_empty() {
        let message = format!("the hub lacks what it depends on: {}", missing.join(", "));
        draft.find(lacking_a_dependency(parent), DEPENDENCY_MISSING, &message);
    }
}

/// Whether a message has an object as an item of a list.
fn lists(message: &str, id: &ObjectId) -> bool {
    let item = format!(" {id}");
    message.split([',', ';']).any(|part| part.ends_with(&item))
}

fn optional(scene: &Scene<'_>) -> Option<Vec<ObjectId>> {
    let template = scene.template.as_ref()?;
    let built_in = Interpreter::new(KindRules {
        api_version: template.kind().api_version().to_owned(),
        kind: template.kind().name().to_owned(),
        ..KindRules::default()
    });
    let interpreter = scene.interpreter.as_ref().unwrap_or(&built_in);
    let optional = interpreter
        .optional_dependencies(&template.value().ok()?)
        .ok()?;
    Some(optional.iter().map(id_of).collect())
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
    let does_follow = condition(parent, WAITING).is_none_or(|it| it.reason != NOT_PROPAGATED);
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
            None if !does_follow => {
                let message =
                    format!("its dependency {id} is not placed there, and does not follow it");
                draft.find_in(cluster, Degraded, NOT_PROPAGATED, &message);
            }
            None => draft.owe(format!("its dependency {id} has yet to be applied")),
        }
    }
    match lacking.as_slice() {
        [] => "follows it".to_owned(),
        _ if crate::rollout::holds_back(parent) => "follows its rollout".to_owned(),
        clusters => format!("not applied in {}", clusters.join(", ")),
    }
}
