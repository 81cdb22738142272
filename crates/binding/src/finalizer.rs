//! Lets a binding go that is being deleted.
//!
//! A template that is deleted in the foreground stays until its copies are gone. The garbage
//! collector keeps it for as long as its binding, so the binding is what waits for them.

use flotilla_api::{Hold, ResourceBinding, keys};
use flotilla_copies::revisions::{Record, Store};
use flotilla_copies::{Copy, Observed};
use flotilla_runtime::{Live, Site, Unknown, View, Write};

use crate::observe::template::is_deleted_in_the_foreground;
use crate::observe::users;

/// The next writes towards taking Flotilla's finalizers off the terminating bindings.
pub(crate) fn release_bindings(seen: &Observed, view: View<'_>) -> Result<Vec<Write>, Unknown> {
    if let Some(write) = save_rollout(seen, view)? {
        return Ok(vec![write]);
    }
    let mut writes = Vec::new();
    for binding in seen.bindings.iter().filter(|it| it.is_terminating()) {
        let mut after = (**binding).clone();
        if let Some(finalizers) = &mut after.metadata.finalizers {
            finalizers.retain(|it| !keys::FINALIZERS.contains(&it.as_str()));
        }
        if let Some(write) = Write::update(&**binding, &after)
            && !awaits_its_copies(binding, seen, view)?
        {
            writes.push(write);
        }
    }
    Ok(writes)
}

/// A pause or an approval that the rollout controller has yet to see would be lost with the binding.
fn save_rollout(seen: &Observed, view: View<'_>) -> Result<Option<Write>, Unknown> {
    let binding = seen.bindings.first();
    let Some(binding) = binding.filter(|it| it.is_terminating() && it.is_staged()) else {
        return Ok(None);
    };
    let store = match Store::open(&seen.id, view) {
        // To lack the right to read revisions must not keep a binding from going.
        Err(Unknown::Failed(_)) => return Ok(None),
        store => store?,
    };
    let record = Record::last_of(binding, store.record.as_ref());
    let write = record.and_then(|record| store.save(&record));
    Ok(write.filter(|write| store.refusal(std::slice::from_ref(write)).is_none()))
}

fn awaits_its_copies(
    binding: &ResourceBinding,
    seen: &Observed,
    view: View<'_>,
) -> Result<bool, Unknown> {
    let uid = &binding.spec.resource.uid;
    let Some(template) = seen.template.as_deref().filter(|it| it.uid() == uid) else {
        return Ok(false);
    };
    let mut has_a_copy_to_delete = false;
    for copy in seen.copies.iter().filter(|copy| copy.is_of(template)) {
        has_a_copy_to_delete |= !outlives_its_template(copy, seen, view)?;
    }
    if !has_a_copy_to_delete || template.is_terminating() {
        return Ok(has_a_copy_to_delete && is_deleted_in_the_foreground(template));
    }
    // The binding's cache may be ahead of the template's.
    let live = view.live(&template.target(&Site::Hub))?;
    Ok(matches!(live, Live::Found(it) if it.uid() == uid && is_deleted_in_the_foreground(&it)))
}

/// Whether the copy is meant to stay, or waits for what cannot happen before its template is gone.
/// One that only waits for a person or for its cluster is waited for.
fn outlives_its_template(copy: &Copy, seen: &Observed, view: View<'_>) -> Result<bool, Unknown> {
    use Hold::{Contents, KindVanished, Restored, Successor};
    let is_kept = |hold| matches!(hold, Successor | KindVanished | Restored | Contents);
    Ok(copy.hold().is_some_and(is_kept)
        || copy.cluster.is_none()
        || copy.work.spec.preserve_resources_on_deletion
        || (!copy.removal_is_approved() && users::after_deletion(copy, seen, view)?.is_some()))
}
