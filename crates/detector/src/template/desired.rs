//! The binding as it should be, given its template, its policy and the workloads that need it.

use std::sync::Arc;

use flotilla_api::{Claim, PolicyRef, PropagationPolicy, ResourceBinding, Revision, Work};
use flotilla_interpreter::{Error, Interpreter};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;
use serde_json::Value;

use super::activation::{Activation, Stage, missing_overrides};
use super::bind::Observed;
use super::parents::Parents;
use super::succession::Succession;
use super::waiting::Wait;
use super::workload::{self, Workload};
use super::{draft, reserved, version};
use crate::claim::claim_by;

pub(super) struct Desired {
    pub(super) binding: ResourceBinding,
    pub(super) waits: Vec<Wait>,
}

/// The template, decoded once.
struct Content {
    value: Value,
    revision: Revision,
}

impl Observed<'_> {
    pub(super) fn desired(
        &self,
        value: Value,
        succession: &Succession,
        parents: &Parents,
        works: &[Arc<Work>],
    ) -> Result<Desired, Unknown> {
        let policy = succession.policy.as_ref();
        let content = Content {
            revision: self.template.revision()?.clone(),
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
        let is_hand_written =
            |it: &ResourceBinding| it.revision().is_none() && it.claim().is_none();
        if self.binding.is_some_and(is_hand_written) && policy.is_none() && parents.is_empty() {
            let is_placed = desired.binding.spec.placement.is_some();
            desired.waits.extend(is_placed.then_some(Wait::Policy));
            return Ok(desired);
        }
        draft::attach(&mut desired.binding, self.template);
        version::list_others(&mut desired.binding, self.template, self.view)?;
        desired.binding.set_vacancy(succession.vacancy.as_ref());
        desired.waits.extend(succession.wait(&desired.binding));
        match policy {
            Some(policy) => {
                self.claim(&mut desired, policy, &content, works)?;
                reserved::set_uncontested(&mut desired.binding, succession.is_uncontested);
            }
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
            waits.extend(waits.is_empty().then_some(Wait::Policy));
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
        if self.own_origins(works).next().is_some() {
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
        let beside_the_policy = |name: &String| PolicyRef {
            name: name.clone(),
            ..policy.policy_ref()
        };
        let overrides = policy.spec.dependent_overrides.iter();
        following.set_dependent_overrides(overrides.map(beside_the_policy).collect());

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
            let interpreter =
                Interpreter::new(lookup::rules(self.view, kind.api_version(), kind.name())?);
            let mut workload = match Workload::interpret(&interpreter, &content.value, binding) {
                Ok(workload) => workload,
                Err(error) => {
                    binding.set_revision(Some(&binding.revision().unwrap_or_default()));
                    return Ok(Err(error));
                }
            };
            workload.allow_for_a_failed_rollout(&interpreter, binding, self.view)?;
            // The same template may read differently because a script has changed, or is gone.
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
}
