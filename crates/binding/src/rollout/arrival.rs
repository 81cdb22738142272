//! Gives a `rollout` the time to arrive that is in the same apply as the change which it is to stage.
//!
//! A tool applies its objects one by one, and policies usually last. Nothing on the hub says that
//! more is coming, so a change to what runs waits a moment if such a tool may have made it.

use std::cell::Cell;

use flotilla_api::{PropagationPolicy, ResourceBinding, Work};
use flotilla_runtime::{FIELD_MANAGER, Unknown};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use super::inputs::unmarked;
use crate::scene::{Copy, Scene};
use crate::wanted::Wanted;
use crate::works::Draft;

/// Time for kubectl to write some fifty more objects.
const REST_OF_AN_APPLY: SignedDuration = SignedDuration::from_secs(1);
/// The field managers of the tools that apply sets of objects without server-side apply.
const APPLIERS: [&str; 3] = ["kubectl-client-side-apply", "helm", "argocd-controller"];

/// Since when a template has had a change that has not gone out. A restart only makes it wait anew.
#[derive(Default, PartialEq)]
pub(crate) struct Arrival {
    since: Cell<Option<Timestamp>>,
    is_pending: Cell<bool>,
}

impl Arrival {
    /// Whether `rendered` must wait. `scaled` gives the copy's Work with no change but its share.
    pub(crate) fn holds(
        &self,
        (scene, wanted): (&Scene<'_>, &Wanted<'_>),
        copy: &Copy,
        rendered: &Work,
        scaled: impl FnOnce() -> Work,
        draft: &mut Draft,
    ) -> Result<bool, Unknown> {
        let now = scene.view.now();
        let is_staged = |work: &Work| work.origin().is_some_and(|it| it.staged.is_some());
        let content = |work: &Work| work.spec.workload.manifests.first().map(unmarked);
        let Some(binding) = wanted.binding else {
            return Ok(false);
        };
        if rendered.spec.workload == copy.work.spec.workload
            || is_staged(rendered)
            || !copy.has_run(now)
            || content(rendered) == content(&scaled())
        {
            return Ok(false);
        }
        if lags_its_policy(binding, scene)? {
            return Ok(true);
        }
        if !may_be_of_an_apply(wanted, copy) {
            return Ok(false);
        }
        let since = self.since.get().unwrap_or(now);
        self.since.set(Some(since));
        self.is_pending.set(true);
        let end = since + REST_OF_AN_APPLY;
        if now < end {
            draft.plan.recheck_at(end);
            // Nothing else tells the template's status that its copies are about to change.
            if copy.origin.template.revision == wanted.revision {
                let why = "a change waits 1 s, in case a rollout is part of the same apply";
                draft.notes.staged(&copy.cluster_name, why.to_owned());
            }
        }
        Ok(now < end)
    }

    /// Once every copy has been asked about.
    pub(crate) fn conclude(&self) {
        if !self.is_pending.take() {
            self.since.set(None);
        }
    }
}

/// Whether the policy has a `rollout` that the detector has yet to copy to the binding.
pub(super) fn lags_its_policy(
    binding: &ResourceBinding,
    scene: &Scene<'_>,
) -> Result<bool, Unknown> {
    let Some(named) = binding.claim().map(|claim| claim.policy) else {
        return Ok(false);
    };
    let policy = (scene.view.spec()).get::<PropagationPolicy>(&named.namespace, &named.name)?;
    let extensions = policy.as_ref().and_then(|it| it.spec.flotilla.as_ref());
    Ok(extensions.is_some_and(|it| it.rollout.is_some()))
}

/// If the template is as it was, the change is to an override, which may be applied along with it.
fn may_be_of_an_apply(wanted: &Wanted<'_>, copy: &Copy) -> bool {
    let mut writers = wanted.template.meta().managed_fields.unwrap_or_default();
    writers.retain(|it| it.subresource.is_none() && it.manager.as_deref() != Some(FIELD_MANAGER));
    if copy.origin.template.revision != wanted.revision {
        let last = writers.iter().map(|it| it.time.clone()).max().flatten();
        writers.retain(|it| it.time == last);
    }
    writers.iter().any(is_an_applier)
}

fn is_an_applier(writer: &ManagedFieldsEntry) -> bool {
    writer.operation.as_deref() == Some("Apply")
        || (writer.manager.as_deref()).is_some_and(|it| APPLIERS.contains(&it))
}
