//! `flotilla rollout status` asks whether a later change is on its way. Each cache lags by itself,
//! so the answer waits until those that a revision is made from have caught up with the hub.

use std::sync::Arc;

use flotilla_api::{Cluster, ObjectId, OverridePolicy, ResourceInterpreterCustomization};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Feed, Kind, Object, Read, Site, Typed, Unknown, View};

/// The number of the open question, if all that is read from here on is recent enough to answer it.
pub(crate) fn answerable(template: &ObjectId, view: View<'_>) -> Result<Option<i32>, Unknown> {
    let Some(binding) = lookup::bindings(view.spec(), template)?.into_iter().next() else {
        return Ok(None);
    };
    let (asked, namespace) = (binding.rollout_requests().asked, &*template.namespace);
    let Some(rollout) = binding.rollout().filter(|it| it.answered != asked) else {
        return Ok(None);
    };
    let whole = [
        (Cluster::kind_in(""), ""),
        (ResourceInterpreterCustomization::kind_in(""), ""),
        (OverridePolicy::kind_in(""), ""),
        (OverridePolicy::kind_in(namespace), namespace),
    ];
    let mut checks =
        Vec::from(whole.map(|(kind, within)| has_caught_up(kind, within, |_| true, view)));
    for need in rollout.needs.iter().filter(|it| it.namespace == namespace) {
        let kind = lookup::hub_kind(view, &need.id().group, &need.kind)?;
        let is_needed = |it: &Object| need.selects(&it.id(), &it.labels());
        checks.extend(kind.map(|kind| has_caught_up(&kind, namespace, is_needed, view)));
    }
    for check in checks {
        match check {
            Ok(true) => {}
            // What the controller may not read is in no revision.
            Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => {}
            other => return other.map(|_| None),
        }
    }
    Ok(Some(asked))
}

/// Whether the cache has each object that `matters` as the hub has it, its status aside.
fn has_caught_up(
    kind: &Kind,
    namespace: &str,
    matters: impl Fn(&Object) -> bool,
    view: View<'_>,
) -> Result<bool, Unknown> {
    let sorted = |mut all: Vec<Arc<Object>>| {
        all.retain(|it| matters(it));
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all
    };
    let cached = sorted(view.objects_in(&Feed::hub(kind), namespace)?);
    let live = sorted(view.answer(Read::list(&Site::Hub, kind, namespace))?);
    let mut pairs = cached.iter().zip(&live);
    Ok(cached.len() == live.len() && pairs.all(|(a, b)| lookup::is_up_to_date(a, b)))
}
