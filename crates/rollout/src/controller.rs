//! The controller of a template's rollout. A template without one costs it nothing.

use flotilla_api::{ObjectId, Removal, RemovalReason, ResourceBinding, ResourceRef, Role, names};
use flotilla_copies::revisions::Staging;
use flotilla_copies::{Copy, Desired, Manifests, Observed};
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View};
use k8s_openapi::api::apps::v1::ControllerRevision;

use crate::{cleanup, question, template};

pub(crate) struct Rollouts;

impl Controller for Rollouts {
    fn name(&self) -> &'static str {
        "rollout"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>()
            .chain([Feed::within::<ControllerRevision>(names::SYSTEM_NAMESPACE)])
            .collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let template = if feed.kind.is::<ResourceBinding>() {
            let binding = object.typed::<ResourceBinding>().ok()?;
            (binding.has_a_rollout()).then(|| binding.spec.resource.id())?
        } else if feed.kind.is::<ControllerRevision>() {
            ResourceRef::kept_for(&object.meta())?.id()
        } else {
            return None;
        };
        let lane = Lane::of(&template);
        Some((template, lane))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let question = question::answerable(key, view)?;
        let seen = Observed::read(key, view)?;
        if seen.bindings.is_empty() && seen.copies.is_empty() {
            return cleanup::after_deletion(&seen, view);
        }
        let Some(desired) = Desired::by_binding(&seen, view)? else {
            return Ok(Plan::idle());
        };
        let manifests = Manifests::read(&desired, view)?;
        match Staging::read(&manifests, view)? {
            Staging::Off | Staging::Ending => cleanup::without_stages(&seen, view),
            Staging::Interrupted => Ok(Plan::idle()),
            Staging::On(_) if seen.copies.iter().any(|it| may_be_adopted(it, &desired)) => {
                Ok(Plan::idle())
            }
            Staging::On(revisions) => template::plan(&manifests, &revisions, question, view),
        }
    }
}

/// Whether the `binding` controller has yet to say if a running copy becomes this binding's. To go
/// on without it would take the template for a first placement, which waits for no stage.
fn may_be_adopted(copy: &Copy, desired: &Desired<'_>) -> bool {
    let is_final = |mark: &Removal| match mark.reason {
        RemovalReason::TemplateReplaced | RemovalReason::TemplateOrphaned => true,
        reason => !reason.is_indirect() && mark.approved.is_some(),
    };
    let is_a_predecessors =
        !copy.is_of(desired.template) && !copy.mark.as_ref().is_some_and(is_final);
    // A Namespace may be sent without its binding.
    let is_unbound =
        copy.origin.role == Role::Namespace && desired.targets.contains_key(&copy.cluster_name);
    !copy.is_surplus() && (is_a_predecessors || is_unbound)
}
