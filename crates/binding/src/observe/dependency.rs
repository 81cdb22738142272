//! Whether another template is sent to a cluster, and how far it has come.

use std::sync::Arc;

use flotilla_api::conditions::{self, RENDERED, WAITING};
use flotilla_api::{
    Cluster, CopyState, Delivery, ObjectId, PropagationPolicy, Reason, ResourceBinding, Work,
    choose_policy, keys, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Kind, Live, Object, Query, Read, Site, Target, Unknown, View};

use self::DependencyState::{Applied, NotSent, OnItsWay, Ready, Refused, Stopped};
use super::references::{References, unless_forbidden};

#[derive(Debug, Default, PartialEq)]
pub(crate) enum DependencyState {
    #[default]
    NotSent,
    /// A controller has yet to come to it.
    OnItsWay,
    /// It is held back, for a cause that its own status gives.
    Stopped(Obstacle),
    Refused(Obstacle),
    /// The member has all of it that it will get for now, and that is not healthy.
    Applied,
    Ready,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Obstacle {
    pub(crate) why: String,
    /// The member has an earlier revision of it.
    pub(crate) has_a_copy: bool,
}

/// A cluster, and the binding of what is to go there.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) references: References<'a>,
    /// For what the status of Works and bindings says.
    pub(crate) view: View<'a>,
    pub(crate) cluster: &'a Cluster,
    pub(crate) dependent: &'a ResourceBinding,
}

impl Destination<'_> {
    /// The watch on its kind may lag that on the dependent's, so only the hub can say that it is absent.
    pub(crate) fn state_of(&self, id: &ObjectId) -> Result<DependencyState, Unknown> {
        unless_forbidden(self.look_up(id, |kind| match self.template(id)? {
            None => self.live_template(id, kind),
            cached => Ok(cached),
        }))
    }

    /// Whether the hub has an edit of it that the cache has yet to show.
    pub(crate) fn has_an_unseen_edit(&self, id: &ObjectId) -> Result<bool, Unknown> {
        let Some(cached) = lookup::template(self.view, id)?.present() else {
            return Ok(false);
        };
        let query = Query::new(cached.kind(), &id.namespace).with_field("metadata.name", &id.name);
        let live = unless_forbidden(self.view.answer(Read::List(Site::Hub, query)))?;
        Ok(live.iter().any(|it| !lookup::is_up_to_date(&cached, it)))
    }

    /// What the caches say of it, with no request and no subscription.
    pub(crate) fn glance_at(mut self, id: &ObjectId) -> Result<DependencyState, Unknown> {
        (self.view, self.references.view) = (self.view.unwatched(), self.view.unwatched());
        unless_forbidden(self.look_up(id, |_| self.template(id)))
    }

    /// Whether the dependent's `propagateDeps` sends it to this cluster.
    pub(crate) fn is_required(&self, id: &ObjectId) -> Result<bool, Unknown> {
        let spec = &self.dependent.spec;
        if !spec.propagate_deps || id.namespace.is_empty() || !spec.places_in(self.cluster.name()) {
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

    fn live_template(&self, id: &ObjectId, kind: &Kind) -> Result<Option<Arc<Object>>, Unknown> {
        let at = Target::new(Site::Hub, kind, &id.namespace, &id.name);
        Ok(match self.view.live(&at)? {
            Live::Found(it) if !it.is_terminating() => Some(it),
            _ => None,
        })
    }

    /// It is `read` only if something may send it, since a read starts a watch on all of its kind.
    fn look_up(
        &self,
        id: &ObjectId,
        read: impl Fn(&Kind) -> Result<Option<Arc<Object>>, Unknown>,
    ) -> Result<DependencyState, Unknown> {
        let Some(kind) = self.references.kind_of(id)? else {
            return Ok(NotSent);
        };
        let binding = lookup::bindings(self.view, id)?.into_iter().next();
        let is_anothers = binding.as_ref().is_some_and(|it| it.is_managed_elsewhere());
        let is_required = !is_anothers && self.is_required(id)?;
        let policies = lookup::candidate_policies_given(self.references.view, id, || read(&kind))?;
        if binding.is_none() && !is_required && policies.is_empty() {
            return Ok(NotSent);
        }
        let Some(template) = read(&kind)? else {
            return Ok(NotSent);
        };
        let is_coming = match binding.filter(|it| it.is_alive_for(template.uid())) {
            None => {
                let labels = template.labels();
                labels.get(keys::CLAIMED_BY).is_none_or(String::is_empty)
                    && choose_policy(&policies, id, &labels, |_| false).is_some()
            }
            Some(binding) if binding.is_released() => false,
            Some(binding) => {
                if binding.spec.targets().contains(self.cluster.name()) {
                    return self.progress(&template, &binding);
                }
                self.will_be_placed(&template, &binding, &policies)?
            }
        };
        let is_sent = is_coming || is_required;
        Ok(if is_sent { OnItsWay } else { NotSent })
    }

    /// Whether the detector or the scheduler has yet to say where it goes.
    fn will_be_placed(
        &self,
        template: &Object,
        binding: &ResourceBinding,
        policies: &[Arc<PropagationPolicy>],
    ) -> Result<bool, Unknown> {
        let Some(claim) = binding.claim().filter(|_| binding.is_ours_to_schedule()) else {
            return Ok(false);
        };
        let spec = &binding.spec;
        let is_behind = |policy: &Arc<PropagationPolicy>| {
            policy.policy_ref() == claim.policy
                && !policy.spec.is_lazy()
                && spec.placement.as_ref() != Some(&policy.spec.placement)
        };
        let is_waiting = conditions::find(binding.conditions(), WAITING).is_some();
        if !binding.is_decided() || (policies.iter().any(is_behind) && !is_waiting) {
            return Ok(true);
        }
        // A companion follows its policy's workload into the cluster. But the scheduler may keep a
        // CronJob or a custom resource from doing so.
        let kind = template.kind();
        let rules = lookup::rules(self.references.view, kind.api_version(), kind.name())?;
        let (workload, cluster) = (&self.dependent.spec, self.cluster.name());
        let mut evictions = spec.graceful_eviction_tasks.iter();
        let is_its_policy = (self.dependent.claim()).is_some_and(|it| it.policy == claim.policy);
        Ok(is_its_policy
            && workload.is_workload()
            && workload.placement == spec.placement
            && workload.places_in(cluster)
            && binding.may_follow_into(self.cluster)
            && !evictions.any(|it| it.from_cluster == cluster)
            && binding.decision().is_some_and(|it| it.failure.is_none())
            && rules.definition.is_none()
            && !template.id().is("batch", "CronJob"))
    }

    fn work(&self, id: &ObjectId) -> Result<Option<Arc<Work>>, Unknown> {
        let home = names::execution_namespace(self.cluster.name());
        for name in [names::work(id), names::work_fallback(id)] {
            let found = self.view.get::<Work>(&home, &name)?;
            let origin = found.as_ref().and_then(|it| it.origin());
            if origin.is_some_and(|it| it.template.id() == *id) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn progress(
        &self,
        template: &Object,
        binding: &ResourceBinding,
    ) -> Result<DependencyState, Unknown> {
        let work = self.work(&template.id())?;
        let report = work.as_deref().and_then(Work::report);
        let has_a_copy = report.is_some_and(|it| !it.copy_uid.is_empty());
        let obstacle = |why: &str| Obstacle {
            why: why.to_owned(),
            has_a_copy,
        };
        let rendered = conditions::find(binding.conditions(), RENDERED);
        let revision = template.revision()?;
        // A rollout says which revision a cluster is due, and may never come to the latest.
        let is_staged =
            binding.is_staged() || rendered.is_some_and(|it| it.reason == Reason::AwaitsRollout);
        let is_due = |work: &&Work| {
            work.origin().is_some_and(|it| {
                it.template.uid == *template.uid()
                    && (it.template.revision == *revision || it.staged.is_some() || is_staged)
            })
        };
        let mark = work.as_deref().and_then(Work::removal);
        if mark.as_ref().is_some_and(|it| it.hold.is_some()) {
            let list = format!("flotilla deletions list {}", self.cluster.name());
            return Ok(Stopped(obstacle(&format!(
                "its earlier copy is held: see `{list}`"
            ))));
        }
        let is_staying = |it: &&Work| mark.is_none() && !it.is_terminating();
        let Some(work) = work.as_deref().filter(is_staying).filter(is_due) else {
            let unread = conditions::find(binding.conditions(), WAITING)
                .filter(|it| it.reason == Reason::InterpretFailed);
            let told = unread.or(rendered.filter(|it| it.status == "False"));
            return Ok(match (told, rendered.map(|it| Reason::from(&it.reason))) {
                (Some(failure), _) => Refused(obstacle(&failure.message)),
                (_, Some(Reason::AwaitsDependency)) => Stopped(obstacle("it waits for another")),
                (_, Some(Reason::AwaitsRollout)) => Stopped(obstacle("it waits for a rollout")),
                _ => OnItsWay,
            });
        };
        let state = CopyState::of(work);
        Ok(match &state.delivery {
            Delivery::Unanswered => OnItsWay,
            Delivery::Applied if state.is_healthy() => Ready,
            Delivery::Applied => Applied,
            Delivery::Occupied(_) => Ready,
            // It waits for its old copy to go, which may in turn wait for the dependent to move.
            Delivery::Standby(_) => Applied,
            Delivery::Refused(cause) => Refused(obstacle(cause.message)),
            Delivery::Withheld(cause) => Stopped(obstacle(cause.message)),
        })
    }
}
