//! Whether an object in a member is this Work's to write.

use flotilla_api::{Role, Work, keys};
use flotilla_runtime::{Object, Target, Unknown, View};

use super::delivery::{Delivery, Stop};
use crate::lost_report;
use crate::markers::{Markers, Stamp, annotation_of};
use crate::wait::Wait;

/// Whether the copy was written by a later Work than this, which only a restored hub explains.
pub(crate) fn is_ahead(markers: &Markers, work: &Work) -> Option<Stamp> {
    let stamp = markers.stamp()?;
    // Edits can bring a restored Work's generation level again, which accepts nothing.
    let noted = work.report().and_then(|report| report.ahead.as_deref());
    let was_ahead =
        noted.is_some_and(|it| it == lost_report::SOME_STAMP || it == stamp.to_string());
    let is_unaccepted = was_ahead && !is_accepted(&stamp, work);
    (is_unaccepted || stamp.is_ahead_of(&Stamp::of(work))).then_some(stamp)
}

fn is_accepted(stamp: &Stamp, work: &Work) -> bool {
    annotation_of(&work.metadata, keys::ACCEPTED) == Some(&stamp.to_string())
}

/// Holds back a write to a copy that is ahead, until a person has accepted the hub's version.
pub(crate) fn hub_behind(
    markers: &Markers,
    work: &Work,
    view: View<'_>,
) -> Result<Option<Wait>, Unknown> {
    let Some(stamp) = is_ahead(markers, work).filter(|it| !is_accepted(it, work)) else {
        return Ok(None);
    };
    let at = Target::of(work);
    match view.live_get::<Work>(&at.namespace, &at.name)? {
        Some(live) if Stamp::of(&live) == Stamp::of(work) => Ok(Some(Wait::HubBehind(Some(stamp)))),
        // It is only the cache that is behind.
        _ => Err(Unknown::Pending),
    }
}

pub(super) fn is_a_namespace_of_its_own(delivery: Delivery<'_>, found: &Object) -> bool {
    let role = delivery.work.origin().map(|origin| origin.role);
    if role != Some(Role::Namespace) || found.is_terminating() {
        return false;
    }
    let markers = Markers::of(found);
    let is_to_be_taken = markers.get(keys::HUB).is_none() && may_take(delivery, found, &markers);
    !markers.names_hub(&delivery.member.hub) && !is_to_be_taken
}

/// Whether an object that names no hub may be written.
fn may_take(delivery: Delivery<'_>, found: &Object, markers: &Markers) -> bool {
    // `kubectl replace` wipes the markers of the very object that was written last.
    let was_ours = delivery
        .work
        .report()
        .is_some_and(|report| report.copy_uid == *found.uid());
    was_ours
        || markers.released_by(&delivery.member.hub).is_some()
        || may_overwrite(delivery)
        || markers.is_karmadas_copy_for(delivery.work)
}

pub(super) fn check_ownership(
    delivery: Delivery<'_>,
    target: &Target,
    live: &Object,
    markers: &Markers,
) -> Result<(), Stop> {
    let Delivery { work, view, .. } = delivery;
    match markers.get(keys::HUB) {
        Some(hub) if hub != delivery.member.hub.id => {
            Err(Wait::OtherHub(target.clone(), hub.to_owned()).into())
        }
        Some(_) => {
            if let Some(name) = markers.get(keys::WORK_NAME)
                && Some(name) != work.metadata.name.as_deref()
                && let Some(other) = view.spec().get::<Work>(&Target::of(work).namespace, name)?
                && markers.is_written_by(&other)
            {
                return Err(Wait::OtherWork(target.clone(), name.to_owned()).into());
            }
            hub_behind(markers, work, view)?.map_or(Ok(()), |wait| Err(wait.into()))
        }
        None if may_take(delivery, live, markers) => Ok(()),
        None => Err(Wait::Unmanaged(target.clone()).into()),
    }
}

fn may_overwrite(delivery: Delivery<'_>) -> bool {
    let key = keys::CONFLICT_RESOLUTION;
    let on_manifest = delivery.manifest["metadata"]["annotations"][key].as_str();
    on_manifest.or(annotation_of(&delivery.work.metadata, key)) == Some("overwrite")
}
