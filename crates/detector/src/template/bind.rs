//! Binds a live template, a step at a time: its markers, its binding, then what that waits for.

use flotilla_api::{Reason, ResourceBinding};
use flotilla_interpreter::Error;
use flotilla_runtime::{Action, Event, Failure, Memo, Plan, Target, Unknown, View, Write};

use super::desired::Desired;
use super::holder::{Contender, Holder};
use super::observed::Observed;
use super::parents::Parents;
use super::waiting::{self, Wait};
use super::{dependencies, events, fields, markers};
use crate::policy::claim_by;

pub(super) fn plan(
    seen: &Observed<'_>,
    parents: &Parents,
    memo: &mut Memo,
) -> Result<Plan, Unknown> {
    let holder = Holder::of(seen)?;
    let claim = holder.policy().map(|policy| claim_by(policy));
    if let Some(old) = seen.claim().filter(|old| Some(old) != claim.as_ref()) {
        seen.confirm_loss(&old)?;
    }
    if let Some(write) = markers::correct(seen.view, seen.template, claim.as_ref(), memo) {
        return Ok(Plan::of([write]));
    }
    let takeover = match &holder {
        Holder::Vacant(vacancy, Some(Contender::Waiting(_))) => Some(vacancy.end()),
        _ => None,
    };
    if seen.binding.is_none() && claim.is_none() && takeover.is_none() && !parents.are_placed() {
        return Ok(Plan::idle());
    }

    let mut plan = Plan::idle();
    match seen.template.value() {
        Ok(content) => {
            let desired = Desired::of(seen, content, &holder, parents)?;
            converge(seen, &desired.binding, desired.waits, parents, &mut plan)?;
        }
        Err(failure) => (plan.warnings).push(events::failure(seen.template, failure.message)),
    }
    takeover.into_iter().for_each(|end| plan.recheck_at(end));
    // Only a binding with no placement of its own takes its settings from its parents.
    if let Some(binding) = seen.binding.filter(|it| it.spec.placement.is_none()) {
        let warning = |message| Event::on(binding, Reason::DependencyPolicyConflict, message);
        (plan.warnings).extend(parents.disagreement().map(|it| warning(it).as_warning()));
    }
    Ok(plan)
}

/// Creates or updates the binding. Once that is right, or is refused, says what it waits for.
fn converge(
    seen: &Observed<'_>,
    desired: &ResourceBinding,
    mut waits: Vec<Wait>,
    parents: &Parents,
    plan: &mut Plan,
) -> Result<(), Unknown> {
    let refusal = refusal(seen.view, desired);
    if let Some(failure) = refusal {
        let message = format!("cannot write {}: {failure}", Target::of(desired));
        plan.warnings.push(events::failure(seen.template, message));
    }
    let with_events = |write| events::attach(write, seen, desired, parents);
    let Some(binding) = seen.binding else {
        if !markers::were_just_written(seen.view, seen.template) {
            seen.confirm_alive()?;
        }
        plan.writes.push(with_events(Write::create(desired)));
        return Ok(());
    };
    if let Some(write) = Write::update(binding, desired) {
        if fields::has_owner(desired) && !fields::has_owner(binding) {
            seen.confirm_alive()?;
        }
        plan.writes.push(with_events(write));
        let Some(failure) = refusal else {
            return Ok(());
        };
        waits.insert(0, Wait::Refused(failure.message.clone()));
    }
    if (waits.iter()).any(|it| matches!(it, Wait::Interpreter(Error::Script { .. }))) {
        plan.retry_script(seen.view.now());
    }
    waits.extend(dependencies::unmet(seen, binding)?);
    plan.writes
        .extend(waiting::report(seen.view, binding, &waits));
    Ok(())
}

/// Why the hub has just turned down the binding, if that will not pass by itself.
fn refusal<'a>(view: View<'a>, desired: &ResourceBinding) -> Option<&'a Failure> {
    let target = Target::of(desired);
    let tried = view.outcomes().iter().rfind(|it| {
        it.write.target == target && matches!(it.write.action, Action::Create(_) | Action::Patch(_))
    })?;
    tried.result.as_ref().err().filter(|it| !it.is_routine())
}
