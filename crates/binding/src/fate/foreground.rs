//! A template that is deleted in the foreground stays until its copies are gone. The garbage
//! collector keeps it for as long as its binding, so the binding is what waits.

use flotilla_api::{Hold, ResourceBinding};
use flotilla_runtime::{Live, Object, Site, Unknown};

use crate::retention;
use crate::scene::{Copy, Scene};

pub(super) fn is_asked_of(template: &Object) -> bool {
    let finalizers = || template.meta().finalizers.unwrap_or_default();
    template.is_terminating() && finalizers().iter().any(|it| it == "foregroundDeletion")
}

/// Whether someone is waiting for this copy, and its pods, to be gone.
pub(crate) fn is_awaited(copy: &Copy, scene: &Scene<'_>) -> bool {
    let template = scene.template.as_deref();
    template.is_some_and(|it| *it.uid() == copy.origin.template.uid && is_asked_of(it))
}

/// Whether a terminating binding must stay for a copy that is to be deleted.
pub(crate) fn holds(binding: &ResourceBinding, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let uid = &binding.spec.resource.uid;
    let Some(template) = scene.template.as_deref().filter(|it| it.uid() == uid) else {
        return Ok(false);
    };
    let mut has_a_doomed_copy = false;
    for copy in (scene.copies.iter()).filter(|copy| copy.origin.template.uid == *uid) {
        has_a_doomed_copy |= !is_spared(copy, scene)?;
    }
    if !has_a_doomed_copy || template.is_terminating() {
        return Ok(has_a_doomed_copy && is_asked_of(template));
    }
    // The binding's cache may be ahead of the template's.
    let live = scene.view.live(&template.target(&Site::Hub))?;
    Ok(matches!(live, Live::Found(live) if live.uid() == uid && is_asked_of(&live)))
}

/// Whether the copy is meant to outlive its template, or waits for what cannot happen before that
/// is gone. One that only waits for a person or for its cluster is not spared.
fn is_spared(copy: &Copy, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let hold = copy.mark.as_ref().and_then(|mark| mark.hold);
    let is_kept = matches!(
        hold,
        Some(Hold::Successor | Hold::KindVanished | Hold::Restored | Hold::Contents)
    );
    Ok(is_kept
        || copy.cluster.is_none()
        || copy.work.spec.preserve_resources_on_deletion
        || (!copy.is_approved() && retention::awaited(copy, scene)?.is_some()))
}
