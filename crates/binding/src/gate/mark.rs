//! Writes the gate's decision on a Work, and tells people of it.

use flotilla_api::{Disposal, Hold, Reason, Removal, Work, keys};
use flotilla_copies::Copy;
use flotilla_runtime::{Event, Write};
use jiff::Timestamp;

use crate::decide::removal::RemovalRequest;
use crate::decide::wait::Wait;
use crate::notes::Notes;
use crate::observe::template::SUCCESSOR_WAIT;

/// Until when a copy that is kept for a successor to its template is kept.
pub(super) fn held_until(request: &RemovalRequest<'_>, now: Timestamp) -> Option<Timestamp> {
    let annotations = request.copy.work.metadata.annotations.as_ref();
    let stored = || annotations?.get(keys::HELD_UNTIL)?.parse().ok();
    (request.hold == Some(Hold::Successor)).then(|| stored().unwrap_or(now + SUCCESSOR_WAIT))
}

/// The Work keeps the request's settings, since its binding and its policy may go before it does.
pub(super) fn write(request: &RemovalRequest<'_>, mark: &Removal, now: Timestamp) -> Option<Write> {
    let mut work = (*request.copy.work).clone();
    work.set_removal(Some(mark));
    let until = held_until(request, now).map(|it| (keys::HELD_UNTIL.to_owned(), it.to_string()));
    let annotations = work.metadata.annotations.get_or_insert_default();
    annotations.extend(until);
    let origin = work.origin_mut();
    (origin.flaps, origin.successor) = (request.flaps.clone(), request.successor.clone());
    work.spec.suspend_dispatching = request.settings.suspended;
    work.spec.preserve_resources_on_deletion = request.settings.preserved;
    update(request.copy, &work)
}

/// The write of a changed Work, with an event if its mark has just been approved or held.
pub(crate) fn update(copy: &Copy, work: &Work) -> Option<Write> {
    let write = Write::update(&*copy.work, work)?;
    let Some(mark) = work.mark() else {
        return Some(write);
    };
    let (id, cluster, reason) = (copy.origin.template.id(), &copy.cluster_name, mark.reason);
    if let Some(disposal) = mark.approved {
        let verb = match disposal {
            Disposal::Release => "releasing",
            Disposal::Delete | Disposal::DeleteAndWait => "deleting",
        };
        let message = format!("{verb} {id} in cluster {cluster}: {reason}");
        return Some(write.with_event(Event::on(work, reason.into(), message)));
    }
    let is_newly_held =
        mark.hold.is_some() && copy.work.mark().is_none_or(|it| it.hold != mark.hold);
    let Some(why) = mark.why_held(work).filter(|_| is_newly_held) else {
        return Some(write);
    };
    let message = format!("keeping {id} in cluster {cluster} although {reason}: {why}");
    let event = Event::on(work, Reason::RemovalHeld, &message).as_warning();
    Some(write.because(message).with_event(event))
}

/// Notes what keeps a removal from being approved. A deleted template's wait is no move, and is
/// told only if it takes a person.
pub(super) fn explain(copy: &Copy, mark: &Removal, wait: Option<Wait>, notes: &mut Notes) {
    let Some(why) = (mark.why_held(&copy.work)).or_else(|| Some(wait?.to_string())) else {
        return;
    };
    if mark.awaits_confirmation() {
        notes.add(Reason::AwaitsConfirmation, &copy.cluster_name, &why);
    }
    if mark.awaits_confirmation() || mark.reason.is_indirect() {
        notes.add(Reason::CopiesWaiting, &copy.cluster_name, why);
    }
}
