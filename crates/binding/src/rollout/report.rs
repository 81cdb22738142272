//! Writes a rollout's record to its binding, with a condition and events for people.

use flotilla_api::conditions::{self, ROLLED_OUT};
use flotilla_api::{ResourceBinding, RolloutPhase, RolloutStatus};
use flotilla_runtime::{Event, Write};
use jiff::Timestamp;

/// A cause is repeated for each cluster, and a thousand of them must fit the binding.
const LONGEST_CAUSE: usize = 256;

pub(super) fn shortened(cause: &str) -> String {
    cause[..cause.floor_char_boundary(LONGEST_CAUSE)].to_owned()
}

/// `None` if the binding has this record already. `before` is the record that it follows.
pub(super) fn write(
    binding: &ResourceBinding,
    before: Option<&RolloutStatus>,
    rollout: &RolloutStatus,
    now: Timestamp,
) -> Option<Write> {
    let mut after = binding.clone();
    let status = after.status.get_or_insert_default();
    let (phase, message) = (rollout.phase, &rollout.message);
    let is_complete = phase == RolloutPhase::Complete;
    let list = &mut status.conditions;
    conditions::set(
        list,
        ROLLED_OUT,
        is_complete,
        &phase.to_string(),
        message,
        None,
        now,
    );
    status.rollout = Some(rollout.clone());
    let write = Write::status(binding, &after)?;

    let step = |it: &RolloutStatus| (it.number, it.phase, it.stage.clone());
    let Some(before) = before.filter(|it| step(it) != step(rollout)) else {
        return Some(write);
    };
    let write = write.because(format!("{}: {message}", binding.spec.resource.id()));
    let event = |reason| Event::on(binding, reason, message);
    Some(match phase {
        RolloutPhase::Halted => write.with_event(event("RolloutHalted").as_warning()),
        RolloutPhase::RolledBack => write.with_event(event("RolledBack").as_warning()),
        RolloutPhase::Complete => write.with_event(event("RolloutComplete")),
        RolloutPhase::AwaitingApproval => write.with_event(event("RolloutAwaitsApproval")),
        _ if before.number != rollout.number => write.with_event(event("RolloutStarted")),
        _ => write,
    })
}

/// `None` if the binding has no record, nor the condition that outlasts one which was dropped.
pub(super) fn erase(binding: &ResourceBinding) -> Option<Write> {
    let before = binding.status.as_ref()?;
    if before.rollout.is_none() && conditions::find(&before.conditions, ROLLED_OUT).is_none() {
        return None;
    }
    let mut after = binding.clone();
    let status = after.status.as_mut()?;
    status.rollout = None;
    conditions::remove(&mut status.conditions, ROLLED_OUT);
    Write::status(binding, &after)
}
