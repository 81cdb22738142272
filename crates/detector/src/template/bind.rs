//! Binds a live template, a step at a time: its markers, its binding, then what that waits for.

mod events;

use std::sync::Arc;

use flotilla_api::{ObjectId, Origin, ResourceBinding, Work};
use flotilla_interpreter::Error;
use flotilla_runtime::{
    Action, Event, Failure, Memo, Object, Plan, Site, Target, Unknown, View, Write,
};
use jiff::SignedDuration;

use super::desired::Desired;
use super::parents::Parents;
use super::succession::Succession;
use super::waiting::{self, Wait};
use super::{dependencies, draft, markers};
use crate::Settings;
use crate::claim::{Policy, claim_by, selects};

/// A script may depend on the time of day, or only just have passed its limit.
const SCRIPT_RETRY: SignedDuration = SignedDuration::from_secs(30);

/// A template that is not being deleted, and its own binding if it has one.
pub(super) struct Observed<'a> {
    pub(super) settings: &'a Settings,
    pub(super) view: View<'a>,
    pub(super) id: &'a ObjectId,
    pub(super) template: &'a Object,
    pub(super) binding: Option<&'a ResourceBinding>,
}

impl Observed<'_> {
    pub(super) fn bind(
        &self,
        policies: &[Policy],
        parents: Vec<Arc<Object>>,
        memo: &mut Memo,
    ) -> Result<Plan, Unknown> {
        let Self {
            settings,
            view,
            id,
            template,
            binding,
        } = *self;
        let labels = template.labels();
        // A binding that was rebuilt during a vacancy has yet to be given its clusters.
        let is_rebuilt = |it: &ResourceBinding| it.spec.placement.is_none() && it.claim().is_none();
        let works = if binding.is_none_or(is_rebuilt) {
            draft::placed_works(view, id)?
        } else {
            Vec::new()
        };
        let succession = match settings.exclusion(template.kind(), id, &labels) {
            Some(_) => Succession::default(),
            None => self.succession(policies, &labels, &works)?,
        };
        let policy = succession.policy.as_ref();
        let parents = match settings.skips(template.kind(), id) {
            true => Parents::default(),
            false => Parents::among(&parents, id, &labels),
        };
        let claim = policy.map(|policy| claim_by(policy));
        if let Some(holder) = binding
            .and_then(ResourceBinding::claim)
            .filter(|holder| Some(holder) != claim.as_ref())
        {
            self.confirm_loss(&holder)?;
        }
        if let Some(write) = markers::correct(view, template, claim.as_ref(), memo) {
            return Ok(Plan::of([write]));
        }
        let is_wanted = policy.is_some() || succession.rival.is_some() || parents.are_placed();
        if binding.is_none() && !is_wanted {
            return Ok(Plan::idle());
        }
        let desired = match template.value() {
            Ok(value) => self.desired(value, &succession, &parents, &works)?,
            Err(failure) => {
                let warnings = vec![self.failure(failure.message)];
                return Ok(Plan {
                    warnings,
                    ..Plan::idle()
                });
            }
        };
        let holder = binding.and_then(ResourceBinding::claim);
        let preempted = holder.filter(|holder| {
            let still_selects = |it: &Policy| claim_by(it) == *holder && selects(it, id, &labels);
            Some(holder) != claim.as_ref() && policies.iter().any(still_selects)
        });
        let after = &desired.binding;
        let mut notices =
            events::of_change(binding, after, preempted.as_ref().map(|it| &it.policy));
        notices.extend(events::of_following(binding, after, parents.bindings()));
        let mut plan = self.converge(desired, notices)?;
        if let Some(vacancy) = succession.vacancy.filter(|_| succession.rival.is_some()) {
            plan.recheck_at(vacancy.end());
        }
        if let Some(binding) = binding.filter(|binding| binding.spec.placement.is_none()) {
            let warning =
                |message| Event::on(binding, "DependencyPolicyConflict", message).as_warning();
            plan.warnings.extend(parents.disagreement().map(warning));
        }
        Ok(plan)
    }

    /// Of the Works that were built from this incarnation of the template.
    pub(super) fn own_origins<'a>(
        &self,
        works: &'a [Arc<Work>],
    ) -> impl Iterator<Item = &'a Origin> {
        let origins = works.iter().filter_map(|work| work.origin());
        origins.filter(|origin| origin.template.uid == *self.template.uid())
    }

    fn converge(
        &self,
        Desired {
            binding: desired,
            mut waits,
        }: Desired,
        notices: Vec<Event>,
    ) -> Result<Plan, Unknown> {
        let refusal = self.refusal(&desired);
        let mut plan = Plan::idle();
        if let Some(failure) = refusal {
            let message = format!("cannot write {}: {failure}", Target::of(&desired));
            plan.warnings.push(self.failure(message));
        }
        let Some(binding) = self.binding else {
            if !markers::were_just_written(self.view, self.template) {
                self.confirm_alive()?;
            }
            let write = Write::create(&desired).with_notices(notices);
            plan.writes.push(self.explained(write, &desired));
            return Ok(plan);
        };
        if let Some(write) = Write::update(binding, &desired) {
            if draft::has_owner(&desired) && !draft::has_owner(binding) {
                self.confirm_alive()?;
            }
            (plan.writes).push(self.explained(write.with_notices(notices), &desired));
            let Some(failure) = refusal else {
                return Ok(plan);
            };
            waits.insert(0, Wait::Refused(failure.message.clone()));
        }
        if waits
            .iter()
            .any(|wait| matches!(wait, Wait::Interpreter(Error::Script { .. })))
        {
            plan.recheck = self.view.now().checked_add(SCRIPT_RETRY).ok();
        }
        waits.extend(dependencies::unmet(
            self.settings,
            self.view,
            binding,
            self.template,
        )?);
        plan.writes.extend(waiting::say(self.view, binding, &waits));
        Ok(plan)
    }

    /// Why the hub has just turned down the binding, if that will not pass by itself.
    fn refusal(&self, desired: &ResourceBinding) -> Option<&Failure> {
        let target = Target::of(desired);
        let tried = self.view.outcomes().iter().rfind(|tried| {
            tried.write.target == target
                && matches!(tried.write.action, Action::Create(_) | Action::Patch(_))
        });
        tried?
            .result
            .as_ref()
            .err()
            .filter(|failure| !failure.is_routine())
    }

    /// A change of claim is logged, and a change of hands is an event on the template too.
    fn explained(&self, write: Write, desired: &ResourceBinding) -> Write {
        let id = self.id;
        let vacancy = self.binding.and_then(ResourceBinding::vacancy);
        let holder = self.binding.and_then(ResourceBinding::claim);
        let last = holder.map(|claim| claim.policy);
        let vacated = vacancy
            .map(|it| it.policy)
            .filter(|_| desired.claim().is_some());
        match (last.or(vacated), desired.claim()) {
            (None, Some(new)) => write.because(format!("{} claims {id}", new.policy)),
            (Some(old), None) => write.because(format!("{old} no longer claims {id}")),
            (Some(old), Some(new)) if old != new.policy => {
                let why = format!("{} takes {id} over from {old}", new.policy);
                write
                    .with_event(self.event("ApplyPolicySucceed", why.clone()))
                    .because(why)
            }
            (None, None) if self.binding.is_none() && desired.vacancy().is_none() => {
                write.because(format!("a workload needs {id}"))
            }
            _ => write,
        }
    }

    fn failure(&self, message: String) -> Event {
        self.event("ApplyPolicyFailed", message).as_warning()
    }

    fn event(&self, reason: &'static str, message: String) -> Event {
        Event::normal(
            self.template.target(&Site::Hub),
            self.template.uid().clone(),
            reason,
            message,
        )
    }
}
