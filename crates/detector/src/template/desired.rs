//! The binding as it should be, given its template, its policy and the workloads that need it.

use flotilla_api::{Claim, PropagationPolicy, ResourceBinding, Revision, keys};
use flotilla_interpreter::Error;
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;
use serde_json::Value;

use super::activation::{Activation, Stage};
use super::holder::{Contender, Holder};
use super::observed::Observed;
use super::parents::Parents;
use super::waiting::Wait;
use super::{fields, version, workload};
use crate::policy::{self, claim_by};

/// A binding in the making, and what it waits for.
pub(super) struct Desired<'a> {
    seen: &'a Observed<'a>,
    /// The template, decoded once.
    content: Value,
    revision: &'a Revision,
    pub(super) binding: ResourceBinding,
    pub(super) waits: Vec<Wait>,
}

impl<'a> Desired<'a> {
    pub(super) fn of(
        seen: &'a Observed<'a>,
        content: Value,
        holder: &Holder,
        parents: &Parents,
    ) -> Result<Self, Unknown> {
        let mut desired = Self {
            seen,
            content,
            revision: seen.template.revision()?,
            binding: match seen.binding {
                Some(binding) => binding.clone(),
                None => fields::blank(seen.view, seen.id)?,
            },
            waits: Vec::new(),
        };
        let (binding, waits) = (&mut desired.binding, &mut desired.waits);
        let is_hand_written =
            |it: &ResourceBinding| it.revision().is_none() && it.claim().is_none();
        if seen.binding.is_some_and(is_hand_written)
            && holder.policy().is_none()
            && parents.is_empty()
        {
            let is_placed = binding.spec.placement.is_some();
            waits.extend(is_placed.then(|| Wait::Policy(binding.as_arguments())));
            return Ok(desired);
        }
        fields::attach(binding, seen.template);
        version::list_others(binding, seen.template, seen.view)?;
        binding.set_vacancy(None);
        match holder {
            Holder::Policy {
                policy,
                is_uncontested,
            } => {
                let mark = is_uncontested.then(|| "true".to_owned());
                fields::annotate(binding, keys::UNCONTESTED, mark);
                desired.claim(policy)?;
            }
            Holder::Vacant(vacancy, contender) => {
                binding.set_vacancy(Some(vacancy));
                let (deleted, command) = (vacancy.policy.clone(), binding.command_to_end_vacancy());
                waits.extend(contender.as_ref().map(|it| match it {
                    Contender::Waiting(next) => Wait::Successor(deleted, next.clone(), command),
                    Contender::Barred(next) => Wait::Administrator(deleted, next.clone(), command),
                }));
                desired.release(parents);
            }
            Holder::Nobody => desired.release(parents),
        }
        parents.write(&mut desired.binding);
        Ok(desired)
    }

    /// Keeps the placement and the clusters. Edits go on flowing only while a workload needs them.
    fn release(&mut self, parents: &Parents) {
        let binding = &mut self.binding;
        Claim::erase(&mut binding.metadata);
        Activation::default().write(binding);
        if binding.spec.placement.is_none() || !parents.is_empty() {
            fields::record_revision(binding, self.seen.template, self.revision);
        } else if self.waits.is_empty() {
            self.waits.push(Wait::Policy(binding.as_arguments()));
        }
    }

    /// Records the claim and, unless something holds them back, the policy's settings.
    fn claim(&mut self, policy: &PropagationPolicy) -> Result<(), Unknown> {
        let seen = self.seen;
        let (mut activation, mut is_due) =
            Activation::of(policy, &self.binding, &self.content, self.revision);
        // A binding with no placement has no clusters, so one that is rebuilt is never held back.
        if seen.own_origins().next().is_some() {
            (activation.stage, is_due) = (Stage::Applied, true);
        }
        claim_by(policy).write(&mut self.binding.metadata);
        let priority = policy::priority(seen.view, policy)?;
        let mut following = self.binding.clone();
        fields::follow(&mut following, policy);
        following.spec.schedule_priority = priority.clone().unwrap_or_default();
        fields::resume(&mut following.spec, &seen.works);
        let missing = match activation.stage {
            Stage::Applied => Vec::new(),
            Stage::Claimed | Stage::Due => policy::missing_overrides(seen.view, policy)?,
        };
        let mut kept = self.binding.clone();
        if kept.spec.placement.is_some() {
            fields::safeguard(&mut kept.spec, &policy.spec);
        }

        let failure;
        if is_due && missing.is_empty() {
            seen.confirm_latest(policy)?;
            failure = self.refresh(&mut following)?;
            // With its replicas unknown, a first placement would give each cluster all of them.
            let is_first = kept.spec.placement.is_none() && activation.stage != Stage::Applied;
            if failure.is_some() && is_first {
                activation.stage = Stage::Due;
                fields::record_revision(&mut kept, seen.template, self.revision);
            } else {
                (activation.stage, kept) = (Stage::Applied, following);
            }
        } else {
            if is_due {
                activation.stage = Stage::Due;
                self.waits
                    .push(Wait::Overrides(policy.policy_ref(), missing));
            } else if following.spec != kept.spec {
                self.waits.push(Wait::Edit(policy.policy_ref()));
            }
            failure = self.refresh(&mut kept)?;
        }
        self.waits.extend(failure.map(Wait::Interpreter));
        self.waits.extend(priority.err().map(Wait::PriorityClass));
        activation.write(&mut kept);
        self.binding = kept;
        Ok(())
    }

    /// Brings what comes from the template up to date, or says why it cannot be interpreted. The
    /// binding then keeps its old revision, and so nothing is rendered from the new one.
    fn refresh(&self, binding: &mut ResourceBinding) -> Result<Option<Error>, Unknown> {
        let Observed { view, template, .. } = *self.seen;
        if binding.spec.placement.is_some() {
            let interpreter = lookup::interpreter(view, template.kind())?;
            let before = workload::of(binding);
            if let Err(error) = workload::interpret(&interpreter, &self.content, binding) {
                binding.set_revision(Some(&binding.revision().unwrap_or_default()));
                return Ok(Some(error));
            }
            workload::allow_for_a_failed_rollout(&interpreter, binding, view)?;
            // The same template may read differently because a script has changed, or is gone.
            let is_unedited = binding.revision().as_ref() == Some(self.revision);
            if is_unedited && workload::of(binding) != before {
                self.seen.confirm_installed()?;
            }
            binding.spec.workload_affinity_groups =
                workload::affinity_groups(&self.content, binding);
        }
        fields::record_revision(binding, template, self.revision);
        Ok(None)
    }
}
