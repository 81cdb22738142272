//! Tells from the cache alone that a copy is as it should be, so that the member is not asked.

use std::sync::Arc;

use flotilla_api::{Work, digest, keys};
use flotilla_runtime::{Action, Object, Target};

use super::delivery::{Delivery, State, ignored_pointers, reports_drift};
use super::ownership::is_ahead;
use crate::drift;
use crate::markers::Markers;

/// A digest of which fields Flotilla owns in a copy that is in sync. The Work's report keeps it.
///
/// It also covers what else would call for a new comparison: which fields are ignored, which hub
/// defaults are left out, and the changes that take no field from its owner.
pub(crate) fn baseline(work: &Work, copy: &Object) -> Option<String> {
    let owned = copy.owned_fields()?;
    let owned = match ignored_pointers(work) {
        [] => owned.to_owned(),
        ignored => digest(&(owned, ignored)),
    };
    let manifest = (work.spec.workload.manifests.iter())
        .find(|it| it["kind"] == copy.kind().name() && it["metadata"]["name"] == copy.name());
    let unseen = manifest.map_or(Vec::new(), |it| drift::unseen_changes(it, copy));
    let unwritten = work.hub_defaults().unwritten;
    Some(match unseen.is_empty() && unwritten.is_empty() {
        true => owned,
        false => digest(&(owned, unseen, unwritten)),
    })
}

pub(super) fn is_from_this_manifest(
    delivery: Delivery<'_>,
    markers: &Markers,
    copy: &Object,
) -> bool {
    markers.is_from(&delivery.member.hub, delivery.work, delivery.manifest)
        && !copy.is_terminating()
        && copy.owned_fields().is_some()
        && is_ahead(markers, delivery.work).is_none()
        && (!reports_drift(delivery.work) || markers.get(keys::CONTENT).is_some())
}

/// The state of a cached copy of this manifest, if that shows it to be as it should.
///
/// Whoever changes one of our fields takes it over, so an unchanged set of fields means
/// unchanged values, whatever a mutating webhook made of them.
pub(super) fn untouched(
    delivery: Delivery<'_>,
    copy: &Arc<Object>,
    target: &Target,
) -> Option<State> {
    let applied = delivery.view.outcomes_of(target).rev().find_map(|outcome| {
        let is_apply = matches!(
            outcome.write.action,
            Action::Apply(_) | Action::Create(_) | Action::Replace(_)
        );
        let written = outcome.result.as_ref().ok().filter(|_| is_apply)?;
        baseline(delivery.work, written.as_ref()?)
    });
    let applied = applied.or_else(|| delivery.unreported.map(str::to_owned));
    // An apply that left drift in place proves nothing.
    let applied = applied.filter(|_| !reports_drift(delivery.work));
    let reported = || delivery.work.report()?.owned_fields.get(delivery.ordinal);
    let known = applied.or_else(|| reported().cloned())?;
    if !known.is_empty() {
        let is_same = baseline(delivery.work, copy) == Some(known);
        return is_same.then(|| State::InSync(copy.clone()));
    }
    let (wanted, current) = (delivery.wanted(), copy.value().ok()?);
    let comparison = drift::compare(&wanted, &current, &delivery.ignored());
    let is_same = comparison.changes.is_empty();
    is_same.then(|| State::Shared(copy.clone(), None))
}
