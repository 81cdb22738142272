//! Binds a live template, a step at a time: its markers, its binding, then what that waits for.

use std::sync::Arc;

use flotilla_api::{Claim, ObjectId, PropagationPolicy, ResourceBinding, Revision, Work};
use flotilla_interpreter::{Error, Interpreter};
use flotilla_runtime::{
    Action, Event, Failure, Memo, Object, Plan, Site, Target, Unknown, View, Write,
};
use jiff::SignedDuration;
use serde_json::Value;

use super::activation::{Activation, Stage, missing_overrides};
use super::parents::Parents;
use super::waiting::{self, Wait};
use super::workload::{self, Workload};
use super::{dependencies, draft, markers};
use crate::Settings;
use crate::claim::{self, Policy, claim_by};

/// A script can pass its time limit on a busy machine, so a failed one is tried again.
const SCRIPT_RETRY: SignedDuration = SignedDuration::from_secs(30);

/// A template that is not being deleted, and its own binding if it has one.
pub(super) struct Observed<'a> {
    pub(super) settings: &'a Settings,
    pub(super) view: View<'a>,
    pub(super) id: &'a ObjectId,
    pub(super) template: &'a Object,
    pub(super) binding: Option<&'a ResourceBinding>,
}

/// The binding as it should be.
struct Desired {
    binding: ResourceBinding,
    waits: Vec<Wait>,
}

/// The template, decoded once.
struct Content {
    value: Value,
    revision: Revision,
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
        let works = if binding.is_none() {
            draft::placed_works(view, id)?
        } else {
            Vec::new()
        };
        let policy = match settings.exclusion(template.kind(), id, &labels) {
            Some(_) => None,
            None => claim::choose(policies, id, &labels, |policy| {
                self.is_held_by(policy, &works)
            }),
        };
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
        if binding.is_none() && policy.is_none() && !parents.are_placed() {
            return Ok(Plan::idle());
        }
        let desired = match template.value() {
            Ok(value) => self.desired(value, policy, &parents, &works)?,
            Err(failure) => {
                let warnings = vec![
                    self.event("ApplyPolicyFailed", failure.message)
                        .as_warning(),
                ];
                return Ok(Plan {
                    warnings,
                    ..Plan::idle()
                });
            }
        };
        let mut plan = self.converge(desired)?;
        if let Some(binding) = binding.filter(|binding| binding.spec.placement.is_none()) {
            let warning =
                |message| Event::on(binding, "DependencyPolicyConflict", message).as_warning();
            plan.warnings.extend(parents.disagreement().map(warning));
        }
        Ok(plan)
    }

    /// When the binding has been deleted, its Works remember whose it was.
    fn is_held_by(&self, policy: &PropagationPolicy, works: &[Arc<Work>]) -> bool {
        match self.binding {
            Some(binding) => binding.claim() == Some(claim_by(policy)),
            None => works.iter().filter_map(|work| work.origin()).any(|origin| {
                origin.template.uid == *self.template.uid()
                    && origin.policy == Some(policy.policy_ref())
            }),
        }
    }

    fn desired(
        &self,
        value: Value,
        policy: Option<&Policy>,
        parents: &Parents,
        works: &[Arc<Work>],
    ) -> Result<Desired, Unknown> {
        let content = Content {
            revision: Revision::of(&value),
            value,
        };
        let binding = match self.binding {
            Some(binding) => binding.clone(),
            None => draft::blank(self.view, self.id)?,
        };
        let mut desired = Desired {
            binding,
            waits: Vec::new(),
        };
        let is_hand_written = self
            .binding
            .is_some_and(|binding| binding.revision().is_none() && binding.claim().is_none());
        if is_hand_written && policy.is_none() && parents.is_empty() {
            desired.waits.extend(
                desired
                    .binding
                    .spec
                    .placement
                    .is_some()
                    .then_some(Wait::Policy),
            );
            return Ok(desired);
        }
        draft::attach(&mut desired.binding, self.template);
        match policy {
            Some(policy) => self.claim(&mut desired, policy, &content, works)?,
            None => self.release(&mut desired, parents, &content),
        }
        parents.write(&mut desired.binding);
        Ok(desired)
    }

    /// Keeps the placement and the clusters. Edits go on flowing only while a workload needs them.
    fn release(
        &self,
        Desired { binding, waits }: &mut Desired,
        parents: &Parents,
        content: &Content,
    ) {
        Claim::erase(&mut binding.metadata);
        Activation::default().write(binding);
        if binding.spec.placement.is_some() && parents.is_empty() {
            waits.push(Wait::Policy);
        } else {
            draft::record_revision(binding, self.template, &content.revision);
        }
    }

    fn claim(
        &self,
        desired: &mut Desired,
        policy: &PropagationPolicy,
        content: &Content,
        works: &[Arc<Work>],
    ) -> Result<(), Unknown> {
        let Desired { binding, waits } = desired;
        let (mut activation, mut is_due) =
            Activation::of(policy, binding, &content.value, &content.revision);
        // A binding with no placement has no clusters, so one that is rebuilt is never held back.
        if works
            .iter()
            .filter_map(|work| work.origin())
            .any(|origin| origin.template.uid == *self.template.uid())
        {
            (activation.stage, is_due) = (Stage::Applied, true);
        }
        claim_by(policy).write(&mut binding.metadata);
        let priority = draft::priority(self.view, &policy.spec)?;
        let mut following = binding.clone();
        draft::follow(
            &mut following.spec,
            &policy.spec,
            priority.clone().unwrap_or_default(),
        );
        draft::resume(&mut following.spec, works);

        let missing = match activation.stage {
            Stage::Applied => Vec::new(),
            Stage::Claimed | Stage::Due => missing_overrides(self.view, policy)?,
        };
        if binding.spec.placement.is_some() {
            draft::safeguard(&mut binding.spec, &policy.spec);
        }
        if !is_due {
            waits.extend((following.spec != binding.spec).then(|| Wait::Edit(policy.policy_ref())));
            waits.extend(self.refresh(binding, content)?.err().map(Wait::Interpreter));
        } else if !missing.is_empty() {
            activation.stage = Stage::Due;
            waits.push(Wait::Overrides(policy.policy_ref(), missing));
            waits.extend(self.refresh(binding, content)?.err().map(Wait::Interpreter));
        } else {
            self.confirm_latest(policy)?;
            let failure = self.refresh(&mut following, content)?.err();
            // With its replicas unknown, a first placement would give each cluster all of them.
            if failure.is_some()
                && binding.spec.placement.is_none()
                && activation.stage != Stage::Applied
            {
                activation.stage = Stage::Due;
                draft::record_revision(binding, self.template, &content.revision);
            } else {
                activation.stage = Stage::Applied;
                *binding = following;
            }
            waits.extend(failure.map(Wait::Interpreter));
        }
        waits.extend(priority.err().map(Wait::PriorityClass));
        activation.write(binding);
        Ok(())
    }

    /// Brings what comes from the template up to date. If it cannot be interpreted the binding
    /// keeps its old revision, and so nothing is rendered from the new one.
    fn refresh(
        &self,
        binding: &mut ResourceBinding,
        content: &Content,
    ) -> Result<Result<(), Error>, Unknown> {
        if binding.spec.placement.is_some() {
            let kind = self.template.kind();
            let interpreter = Interpreter::new(self.view.rules(kind.api_version(), kind.name())?);
            let workload = match Workload::interpret(&interpreter, &content.value, binding) {
                Ok(workload) => workload,
                Err(error) => {
                    binding.set_revision(Some(&binding.revision().unwrap_or_default()));
                    return Ok(Err(error));
                }
            };
            // The same template reads differently only if a script has changed, or is gone.
            if binding.revision().as_ref() == Some(&content.revision)
                && workload != Workload::of(binding)
            {
                self.confirm_installed()?;
            }
            workload.write(binding);
            binding.spec.workload_affinity_groups =
                workload::affinity_groups(&content.value, binding);
        }
        draft::record_revision(binding, self.template, &content.revision);
        Ok(Ok(()))
    }

    fn converge(
        &self,
        Desired {
            binding: desired,
            mut waits,
        }: Desired,
    ) -> Result<Plan, Unknown> {
        let refusal = self.refusal(&desired);
        let mut plan = Plan::idle();
        plan.warnings.extend(refusal.map(|failure| {
            self.event(
                "ApplyPolicyFailed",
                format!("cannot write {}: {failure}", Target::of(&desired)),
            )
            .as_warning()
        }));
        let Some(binding) = self.binding else {
            if !markers::were_just_written(self.view, self.template) {
                self.confirm_alive()?;
            }
            plan.writes
                .push(self.explained(Write::create(&desired), &desired));
            return Ok(plan);
        };
        if let Some(write) = Write::update(binding, &desired) {
            if draft::has_owner(&desired) && !draft::has_owner(binding) {
                self.confirm_alive()?;
            }
            plan.writes.push(self.explained(write, &desired));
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
        waits.extend(dependencies::unmet(self.settings, self.view, binding)?);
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
        match (
            self.binding.and_then(ResourceBinding::claim),
            desired.claim(),
        ) {
            (None, Some(new)) => write.because(format!("{} claims {id}", new.policy)),
            (Some(old), None) => write.because(format!(
                "{} no longer claims {id}, and no other does",
                old.policy
            )),
            (Some(old), Some(new)) if old.policy != new.policy => {
                let why = format!("{} takes {id} over from {}", new.policy, old.policy);
                write
                    .with_event(self.event("ApplyPolicySucceed", why.clone()))
                    .because(why)
            }
            (None, None) if self.binding.is_none() => {
                write.because(format!("a workload needs {id}"))
            }
            _ => write,
        }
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
