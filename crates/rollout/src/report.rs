//! Writes a rollout's progress to its binding, with conditions and events for people.

use flotilla_api::conditions::{self, RENDERED, ROLLED_OUT};
use flotilla_api::{Reason, ResourceBinding, RolloutPhase, RolloutStatus};
use flotilla_runtime::{Event, Failure, Plan, Write};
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
    conditions::set(list, ROLLED_OUT, is_done, phase, message, None, now);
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

/// What the hub has just refused to store.
pub(crate) enum NotStored<'a> {
    Revision(&'a Failure),
    Progress(&'a Failure),
    /// No revision could be made of what runs.
    Baseline(&'a Failure),
}

/// Says `Rendered=False` for as long as there is a refusal. The `binding` controller, whose
/// condition that otherwise is, leaves it alone while it has this reason.
pub(crate) fn refusal(
    binding: &ResourceBinding,
    refusal: Option<NotStored<'_>>,
    now: Timestamp,
    plan: &mut Plan,
) {
    let (mut after, reason) = (binding.clone(), Reason::RevisionNotKept);
    let list = &mut after.status.get_or_insert_default().conditions;
    let refuses = |what: &str, failure: &Failure| {
        format!("the hub refuses to keep {what} in karmada-system: {failure}")
    };
    let message = match refusal {
        Some(NotStored::Revision(failure)) => refuses("the new revision", failure),
        Some(NotStored::Progress(failure)) => refuses("the rollout's progress", failure),
        Some(NotStored::Baseline(failure)) => {
            format!("no revision can be made of what runs: {failure}")
        }
        None => {
            list.retain(|it| it.type_ != RENDERED || it.reason != reason);
            if *list != binding.conditions() {
                plan.writes.extend(Write::status(binding, &after));
            }
            return;
        }
    };
    conditions::set(list, RENDERED, false, reason.clone(), &message, None, now);
    plan.writes.extend(Write::status(binding, &after));
    (plan.warnings).push(Event::on_template_of(binding, reason, message).as_warning());
}

/// `None` if the binding has nothing left of a rollout.
pub(crate) fn erase(binding: &ResourceBinding) -> Option<Write> {
    let mut after = binding.clone();
    let status = after.status.as_mut()?;
    status.rollout = None;
    conditions::remove(&mut status.conditions, ROLLED_OUT);
    Write::status(binding, &after)
}
