//! Gives a `rollout` the time to arrive that is in the same apply as the change which it is to stage.
//!
//! A tool applies its objects one by one, and policies usually last. Nothing on the hub says that
//! more is coming, so a change to what runs waits a moment if such a tool may have made it.

use flotilla_api::{Reason, Work};
use flotilla_copies::revisions::{policy_has_a_rollout, unmarked};
use flotilla_copies::{Copy, Desired};
use flotilla_runtime::{FIELD_MANAGER, Unknown, View};
use jiff::{SignedDuration, Timestamp};

use crate::output::Output;

/// Time for kubectl to write some fifty more objects.
const REST_OF_AN_APPLY: SignedDuration = SignedDuration::from_secs(1);
/// The field managers of the tools that apply sets of objects without server-side apply.
const APPLIERS: [&str; 3] = ["kubectl-client-side-apply", "helm", "argocd-controller"];

/// Whether `rendered` would do more than scale a running copy, with no rollout to stage that.
pub(crate) fn is_an_unstaged_change(
    rendered: &Work,
    copy: &Copy,
    only_scaled: impl FnOnce() -> Work,
    now: Timestamp,
) -> bool {
    rendered.spec.workload != copy.work.spec.workload
        && rendered.staged().is_none()
        && copy.has_run(now)
        && rendered.manifest().map(unmarked) != only_scaled().manifest().map(unmarked)
}

/// Whether such a change must wait. The last plan has had it wait `since` then, if at all. A restart
/// only makes the wait begin anew.
pub(crate) fn holds(
    copy: &Copy,
    desired: &Desired<'_>,
    since: Option<Timestamp>,
    view: View<'_>,
    out: &mut Output,
) -> Result<bool, Unknown> {
    let Some(binding) = desired.binding else {
        return Ok(false);
    };
    // The `rollout` has arrived, and the detector has yet to copy it to the binding.
    if policy_has_a_rollout(binding, view)? {
        return Ok(true);
    }
    let is_edited = copy.origin.template.revision != desired.revision;
    if !may_be_of_an_apply(desired, is_edited) {
        return Ok(false);
    }
    let end = *out.change_waits_since.insert(since.unwrap_or(view.now())) + REST_OF_AN_APPLY;
    if view.now() < end {
        out.plan.recheck_at(end);
        // Nothing else tells the template's status that its copies are about to change.
        if !is_edited {
            let wait = "a change waits 1 s, in case a rollout is part of the same apply";
            (out.notes).add(Reason::AwaitsRollout, &copy.cluster_name, wait);
        }
    }
    Ok(view.now() < end)
}

/// If the template was edited, its last writer tells. If not, the change is to an override, which
/// any of its writers may be applying.
fn may_be_of_an_apply(desired: &Desired<'_>, is_edited: bool) -> bool {
    let mut writers = desired.template.meta().managed_fields.unwrap_or_default();
    writers.retain(|it| it.subresource.is_none() && it.manager.as_deref() != Some(FIELD_MANAGER));
    if is_edited {
        let last = writers.iter().map(|it| it.time.clone()).max().flatten();
        writers.retain(|it| it.time == last);
    }
    writers.iter().any(|writer| {
        writer.operation.as_deref() == Some("Apply")
            || (writer.manager.as_deref()).is_some_and(|it| APPLIERS.contains(&it))
    })
}
