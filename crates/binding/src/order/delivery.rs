//! Whether another template is sent to a cluster, and how far it has come.

use std::sync::Arc;

use flotilla_api::{
    Cluster, Health, ObjectId, PropagationPolicy, ResourceBinding, Work, conditions, keys, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Object, Unknown, View};

use super::references::{References, unless_forbidden};
use crate::scene::is_for;
use crate::wanted::{is_ours_to_schedule, is_released};

#[derive(Debug, Default, PartialEq)]
pub(super) enum Delivery {
    #[default]
    NotSent,
    /// A controller has yet to come to it.
    OnItsWay,
    /// It is held for a reason that someone has stated.
    Stopped {
        why: String,
        has_a_copy: bool,
    },
    Refused {
        why: String,
        has_a_copy: bool,
    },
    /// The member has all of it that it will get for now. True if that is healthy.
    There(bool),
}

/// A cluster, and the binding of what is to go there.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub(super) references: References<'a>,
    /// For what the status of Works and bindings says.
    pub(super) view: View<'a>,
    pub(super) cluster: &'a Cluster,
    pub(super) dependent: &'a ResourceBinding,
}

impl Destination<'_> {
    pub(super) fn unwatched(mut self) -> Self {
        (self.view, self.references.view) = (self.view.unwatched(), self.view.unwatched());
        self
    }

    pub(super) fn delivery_of(&self, id: &ObjectId) -> Result<Delivery, Unknown> {
        unless_forbidden(self.look_up(id))
    }

    /// Whether the dependent's `propagateDeps` sends it to this cluster.
    pub(super) fn is_required(&self, id: &ObjectId) -> Result<bool, Unknown> {
        let spec = &self.dependent.spec;
        if !spec.propagate_deps || id.namespace.is_empty() || !self.places(self.dependent) {
            return Ok(false);
        }
        let mut needs = self.dependent.dependencies();
        needs.retain(|it| it.kind == id.kind && it.namespace == spec.resource.namespace);
        if needs.is_empty() {
            return Ok(false);
        }
        let labels = self.template(id)?.map(|it| it.labels()).unwrap_or_default();
        Ok(needs.iter().any(|it| it.selects(id, &labels)))
    }

    fn template(&self, id: &ObjectId) -> Result<Option<Arc<Object>>, Unknown> {
        let template = lookup::template(self.references.view, id)?.present();
        Ok(template.filter(|it| !it.is_terminating()))
    }

    fn places(&self, binding: &ResourceBinding) -> bool {
        let mut targets = binding.spec.clusters.iter();
        targets.any(|it| it.name == self.cluster.name())
    }

    /// A kind is read only if something may send it, since a read starts a watch on all of it.
    fn look_up(&self, id: &ObjectId) -> Result<Delivery, Unknown> {
        if self.references.kind_of(id)?.is_none() {
            return Ok(Delivery::NotSent);
        }
        let binding = lookup::bindings(self.view, id)?.into_iter().next();
        let is_anothers = |it: &ResourceBinding| {
            let mut labels = it.metadata.labels.iter().flatten();
            labels.any(|(key, tool)| key == keys::BINDING_MANAGED_BY && !tool.is_empty())
        };
        let is_required = !binding.as_deref().is_some_and(is_anothers) && self.is_required(id)?;
        let policies = lookup::candidate_policies(self.references.view, id)?;
        if binding.is_none() && !is_required && policies.is_empty() {
            return Ok(Delivery::NotSent);
        }
        let Some(template) = self.template(id)? else {
            return Ok(Delivery::NotSent);
        };
        let is_its_own = |it: &Arc<ResourceBinding>| {
            it.metadata.deletion_timestamp.is_none() && is_for(it, template.uid())
        };
        let is_coming = match binding.filter(is_its_own) {
            None => policies.iter().any(|policy| claims(policy, &template)),
            Some(binding) if is_released(&binding) => false,
            Some(binding) => {
                let mut required = binding.spec.required_by.iter().flat_map(|it| &it.clusters);
                if self.places(&binding) || required.any(|it| it.name == self.cluster.name()) {
                    return self.progress(&template, &binding);
                }
                self.will_be_placed(&template, &binding, &policies)?
            }
        };
        Ok(match is_coming || is_required {
            true => Delivery::OnItsWay,
            false => Delivery::NotSent,
        })
    }

    /// Whether the detector or the scheduler has yet to say where it goes.
    fn will_be_placed(
        &self,
        template: &Object,
        binding: &ResourceBinding,
        policies: &[Arc<PropagationPolicy>],
    ) -> Result<bool, Unknown> {
        let Some(claim) = binding.claim().filter(|_| is_ours_to_schedule(binding)) else {
            return Ok(false);
        };
        let spec = &binding.spec;
        let is_behind = |policy: &Arc<PropagationPolicy>| {
            policy.policy_ref() == claim.policy
                && !policy.spec.is_lazy()
                && spec.placement.as_ref() != Some(&policy.spec.placement)
        };
        let is_waiting = conditions::find(said(binding), conditions::WAITING).is_some();
        if !binding.is_decided() || (policies.iter().any(is_behind) && !is_waiting) {
            return Ok(true);
        }
        // The scheduler may keep a CronJob or a custom resource from following a workload.
        let kind = template.kind();
        let rules = lookup::rules(self.references.view, kind.api_version(), kind.name())?;
        let mut evictions = spec.graceful_eviction_tasks.iter();
        Ok(self
            .dependent
            .claim()
            .is_some_and(|it| it.policy == claim.policy)
            && self.dependent.spec.is_workload()
            && self.dependent.spec.placement == spec.placement
            && self.places(self.dependent)
            && binding.may_follow_into(self.cluster)
            && !evictions.any(|it| it.from_cluster == self.cluster.name())
            && binding.decision().is_some_and(|it| it.failure.is_none())
            && rules.definition.is_none()
            && !template.id().is("batch", "CronJob"))
    }

    fn work(&self, id: &ObjectId) -> Result<Option<Arc<Work>>, Unknown> {
        let home = names::execution_namespace(self.cluster.name());
        for name in [names::work(id), names::work_fallback(id)] {
            let found = self.view.get::<Work>(&home, &name)?;
            if found
                .iter()
                .flat_map(|it| it.origin())
                .any(|it| it.template.id() == *id)
            {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn progress(&self, template: &Object, binding: &ResourceBinding) -> Result<Delivery, Unknown> {
        let work = self.work(&template.id())?;
        let report = work.as_deref().and_then(Work::report);
        let has_a_copy = report.is_some_and(|it| !it.copy_uid.is_empty());
        let stopped = |why: &str| Delivery::Stopped {
            why: why.to_owned(),
            has_a_copy,
        };
        let refused = |why: &str| Delivery::Refused {
            why: why.to_owned(),
            has_a_copy,
        };
        let rendered = conditions::find(said(binding), conditions::RENDERED);
        let revision = template.revision()?;
        // A rollout says which revision a cluster is due, and may never come to the latest.
        let is_staged = binding.is_staged()
            || rendered.is_some_and(|it| it.reason == conditions::AWAITS_ROLLOUT);
        let is_due = |work: &&Work| {
            work.origin().is_some_and(|it| {
                it.template.uid == *template.uid()
                    && (it.template.revision == *revision || it.staged.is_some() || is_staged)
            })
        };
        let mark = work.as_deref().and_then(Work::removal);
        if mark.as_ref().is_some_and(|it| it.hold.is_some()) {
            return Ok(stopped(
                "its earlier copy is held: see `flotilla deletions list`",
            ));
        }
        let staying = work
            .as_deref()
            .filter(|it| mark.is_none() && !it.is_terminating());
        let Some(work) = staying.filter(is_due) else {
            let unread = conditions::find(said(binding), conditions::WAITING)
                .filter(|it| it.reason == conditions::INTERPRET_FAILED);
            let told = unread.or(rendered.filter(|it| it.status == "False"));
            return Ok(match (told, rendered.map(|it| it.reason.as_str())) {
                (Some(failure), _) => refused(&failure.message),
                (_, Some(conditions::AWAITS_DEPENDENCY)) => stopped("it waits for another"),
                (_, Some(conditions::AWAITS_ROLLOUT)) => stopped("it waits for a rollout"),
                _ => Delivery::OnItsWay,
            });
        };
        let applied = conditions::find(work.conditions(), conditions::APPLIED);
        let Some((report, applied)) = work.current_report().zip(applied) else {
            return Ok(Delivery::OnItsWay);
        };
        let mut reported = work.status.iter().flat_map(|it| &it.manifest_statuses);
        Ok(match work.refusal() {
            Some(why) => refused(why),
            None if applied.status == "True" => {
                Delivery::There(reported.all(|it| it.health == Health::Healthy))
            }
            None if report.occupied => Delivery::There(true),
            // It waits for its old copy to go, which may in turn wait for the dependent to move.
            None if applied.reason == conditions::DRY_RUN_ACCEPTED => Delivery::There(false),
            None => stopped(&applied.message),
        })
    }
}

fn said(binding: &ResourceBinding) -> &[flotilla_api::Condition] {
    binding.status.as_ref().map_or(&[], |it| &it.conditions)
}

fn claims(policy: &PropagationPolicy, template: &Object) -> bool {
    let (id, labels) = (template.id(), template.labels());
    let scope = policy.metadata.namespace.as_deref().unwrap_or_default();
    let mut selectors = policy.spec.resource_selectors.iter();
    labels.get(keys::CLAIMED_BY).is_none_or(String::is_empty)
        && selectors.any(|it| it.rank(scope, &id, &labels).is_some())
}
