//! Writes a rollout's progress to its binding, with conditions and events for people.

use flotilla_api::conditions::{self, RENDERED, ROLLED_OUT};
use flotilla_api::{Reason, ResourceBinding, RolloutPhase, RolloutStatus};
use flotilla_runtime::{Event, Failure, Write};
use jiff::Timestamp;

/// `None` if the binding has this status already. `before` is the status that it follows.
pub(crate) fn progress(
    binding: &ResourceBinding,
    before: Option<&RolloutStatus>,
    rollout: &RolloutStatus,
    now: Timestamp,
) -> Option<Write> {
    let mut after = binding.clone();
    let status = after.status.get_or_insert_default();
    let (phase, message) = (rollout.phase, &rollout.message);
    let (list, is_done) = (&mut status.conditions, phase == RolloutPhase::Complete);
    conditions::Writer::new(list, None, now).set(ROLLED_OUT, is_done, phase.into(), message);
    status.rollout = Some(rollout.clone());
    let write = Write::status(binding, &after)?;

    let step = |it: &RolloutStatus| (it.number, it.phase, it.stage.clone());
    let Some(before) = before.filter(|it| step(it) != step(rollout)) else {
        return Some(write);
    };
    let write = write.because(format!("{}: {message}", binding.spec.resource.id()));
    let event = |reason: Reason| Event::on(binding, reason, message);
    let event = match phase {
        RolloutPhase::Halted => event(Reason::RolloutHalted).as_warning(),
        RolloutPhase::RolledBack => event(Reason::RolledBack).as_warning(),
        RolloutPhase::Complete => event(Reason::RolloutComplete),
        RolloutPhase::AwaitingApproval => event(Reason::RolloutAwaitsApproval),
        _ if before.number != rollout.number => event(Reason::RolloutStarted),
        _ => return Some(write),
    };
    Some(write.with_event(event))
}

/// Why a revision, or the record, is not on the hub.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotStored<'a> {
    #[error("the hub refuses to keep the new revision in karmada-system: {0}")]
    Revision(&'a Failure),
    #[error("the hub refuses to keep the rollout's progress in karmada-system: {0}")]
    Progress(&'a Failure),
    #[error("no revision can be made of what runs: {0}")]
    Baseline(flotilla_interpreter::Error),
}

/// Says `Rendered=False` for as long as there is a refusal. A failure that the `binding` controller
/// gives in that condition comes first, since it also stops the revisions that are stored.
pub(crate) fn refusal(
    binding: &ResourceBinding,
    refusal: Option<&NotStored<'_>>,
    now: Timestamp,
) -> Option<Write> {
    let reason = Reason::RevisionNotKept;
    let said = conditions::with_status(binding.conditions(), RENDERED, "False");
    if said.map_or(refusal.is_none(), |it| it.reason != reason) {
        return None;
    }
    let mut after = binding.clone();
    let list = &mut after.status.get_or_insert_default().conditions;
    let Some(message) = refusal.map(ToString::to_string) else {
        conditions::remove(list, RENDERED);
        return Write::status(binding, &after);
    };
    conditions::Writer::new(list, None, now).set(RENDERED, false, reason.clone(), &message);
    let event = Event::on_template_of(binding, reason, message).as_warning();
    Some(Write::status(binding, &after)?.with_event(event))
}

/// `None` if the binding has nothing left of a rollout.
pub(crate) fn erase(binding: &ResourceBinding) -> Option<Write> {
    let mut after = binding.clone();
    let status = after.status.as_mut()?;
    status.rollout = None;
    conditions::remove(&mut status.conditions, ROLLED_OUT);
    Write::status(binding, &after)
}
