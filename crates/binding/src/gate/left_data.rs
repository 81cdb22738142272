//! Records where the copies of a deleted template leave data, for the scheduler of its successor.

use flotilla_api::{LeftData, Removal};
use flotilla_copies::{Copy, Observed};
use flotilla_interpreter::{may_hold_data, mounts_claim};
use flotilla_runtime::{Unknown, View, Write};
use k8s_openapi::api::apps::v1::ControllerRevision;

/// Whether `mark` lets the copy of a deleted template go, and its data stays in the member.
pub(super) fn is_worth_a_record(copy: &Copy, mark: &Removal) -> bool {
    let work = &copy.work;
    let leaves_data = || match work.answer_to(mark) {
        Some(found) => may_hold_data(work) && !found.left.is_empty(),
        // Nothing is asked about a copy that is released.
        None => work.manifest().is_some_and(mounts_claim),
    };
    mark.approved.is_some() && !mark.reason.is_indirect() && !copy.origin.standby && leaves_data()
}

/// Adds the copies in these clusters to the record. A namespace that is being deleted refuses it,
/// and needs none.
pub(crate) fn record(
    clusters: &[String],
    seen: &Observed,
    view: View<'_>,
) -> Result<Option<Write>, Unknown> {
    let id = &seen.id;
    if clusters.is_empty() || id.namespace.is_empty() {
        return Ok(None);
    }
    let name = LeftData::name(id);
    let mut tried = view.outcomes().iter();
    if tried.any(|it| it.write.target.name == name && it.result.is_err()) {
        return Ok(None);
    }
    let stored = match view.live_get::<ControllerRevision>(&id.namespace, &name) {
        Err(Unknown::Failed(_)) => return Ok(None),
        stored => stored?,
    };
    let mut record = stored.as_deref().map(LeftData::read).unwrap_or_default();
    for copy in clusters.iter().filter_map(|name| seen.copy_in(name)) {
        if record.template_uid != copy.origin.template.uid {
            record.template_uid = copy.origin.template.uid.clone();
            record.shares.clear();
        }
        let share = copy.origin.last_replicas();
        record.shares.insert(copy.cluster_name.clone(), share);
    }
    let after = record.written(id, stored.as_deref());
    let write = match &stored {
        Some(before) => Write::update(&**before, &after),
        None => Some(Write::create(&after)),
    };
    Ok(write.map(Write::if_permitted))
}
