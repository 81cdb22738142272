//! Finds the copies that an edit may still take from a cluster. On its way through the detector,
//! the scheduler and the gate, a large edit marks the first copies long before the last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{
    Cluster, Dependency, ObjectId, Origin, Preemption, PropagationPolicy, Rank, ResourceBinding,
    Role, Work, names,
};
use flotilla_runtime::{Feed, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;

use crate::scene::is_for;
use crate::wanted::{holds_without_a_fit, is_ours_to_schedule};

type Policy = Arc<PropagationPolicy>;

/// How many unmarked copies may be about to follow those that are `leaving`. It errs toward more.
pub(super) fn may_follow(
    cluster: &Cluster,
    leaving: &[&Origin],
    view: View<'_>,
) -> Result<usize, Unknown> {
    let outlook = Outlook::new(cluster, leaving, view)?;
    let mut needs: Vec<Dependency> = (leaving.iter().flat_map(|it| it.needs.clone())).collect();
    let (mut count, mut dependencies) = (0, Vec::new());
    let home = names::execution_namespace(cluster.name());
    for object in view.objects_in(&Feed::hub(Work::kind_in(&home)), &home)? {
        let work = object.typed::<Work>().ok();
        let unmarked = work.as_ref().filter(|work| work.removal().is_none());
        match unmarked.and_then(|work| work.origin()) {
            Some(origin) if origin.role == Role::Required => {
                dependencies.push(origin.template.id());
            }
            Some(origin) if origin.role == Role::Placed && outlook.is_in_doubt(origin)? => {
                count += 1;
                needs.extend(origin.needs.clone());
            }
            _ => {}
        }
    }
    // One that is needed by label has no name.
    let needed: BTreeSet<_> = (needs.iter())
        .map(|it| (it.kind.as_str(), it.namespace.as_str(), it.name.as_str()))
        .collect();
    let is_needed = |id: &&ObjectId| {
        let has = |name| needed.contains(&(id.kind.as_str(), id.namespace.as_str(), name));
        has(&id.name) || has("")
    };
    Ok(count + dependencies.iter().filter(is_needed).count())
}

struct Outlook<'a> {
    cluster: &'a Cluster,
    /// The policies that have taken copies away already, and may be about to claim more.
    takers: Vec<Policy>,
    view: View<'a>,
}

impl<'a> Outlook<'a> {
    fn new(cluster: &'a Cluster, leaving: &[&Origin], view: View<'a>) -> Result<Self, Unknown> {
        let mut takers = BTreeMap::new();
        for origin in leaving {
            if let Some(binding) = binding_of(origin, view)?
                && let Some(policy) = holder_of(&binding, view)?
            {
                takers.insert(policy.metadata.uid.clone(), policy);
            }
        }
        Ok(Self {
            cluster,
            takers: takers.into_values().collect(),
            view,
        })
    }

    fn is_in_doubt(&self, origin: &Origin) -> Result<bool, Unknown> {
        let Some(binding) = binding_of(origin, self.view)? else {
            return Ok(false);
        };
        if self.awaits_the_detector(&binding)? {
            return Ok(true);
        }
        if binding.claim().is_none() {
            return Ok(false);
        }
        let mut targets = binding.spec.clusters.iter();
        if targets.any(|target| target.name == self.cluster.name()) {
            self.awaits_the_scheduler(&binding)
        } else {
            Ok(!holds_without_a_fit(&binding))
        }
    }

    /// Whether the policy that has the template, or is about to, has another placement for it.
    fn awaits_the_detector(&self, binding: &ResourceBinding) -> Result<bool, Unknown> {
        let id = binding.spec.resource.id();
        let Some(template) = self.view.template(&id)?.present() else {
            return Ok(false);
        };
        let labels = template.labels();
        let rank = |policy: &Policy| {
            let scope = policy.metadata.namespace.as_deref().unwrap_or_default();
            let selectors = policy.spec.resource_selectors.iter();
            selectors
                .filter_map(|it| it.rank(scope, &id, &labels))
                .max()
        };
        let holder = holder_of(binding, self.view)?.filter(|it| rank(it).is_some());
        let takes_over = |taker: &&Policy| match &holder {
            None => rank(taker).is_some(),
            Some(holder) => {
                taker.spec.preemption == Preemption::Always
                    && rank(taker) == Some(Rank::Name)
                    && taker.standing() > holder.standing()
            }
        };
        let next = self.takers.iter().find(takes_over).or(holder.as_ref());
        Ok(next.is_some_and(|policy| {
            !policy.spec.is_lazy()
                && binding.spec.placement.as_ref() != Some(&policy.spec.placement)
        }))
    }

    /// A change to a Cluster or a Namespace leaves a decision looking current, so the rules that
    /// turn on them are tried here.
    fn awaits_the_scheduler(&self, binding: &ResourceBinding) -> Result<bool, Unknown> {
        if !is_ours_to_schedule(binding) {
            return Ok(false);
        }
        if !binding.is_decided() {
            return Ok(true);
        }
        // With nowhere to go, or as a Job that has finished, it stays where it is not allowed.
        let id = binding.spec.resource.id();
        if id.is("batch", "Job") || binding.decision().is_some_and(|it| it.failure.is_some()) {
            return Ok(false);
        }
        let namespace = self.view.get::<Namespace>("", &id.namespace)?;
        let is_shut_out = namespace.is_some_and(|namespace| {
            let labels = namespace.metadata.labels.clone().unwrap_or_default();
            matches!(self.cluster.admits_namespace(&labels), Ok(false))
        });
        Ok(is_shut_out || !binding.spec.allows(self.cluster))
    }
}

fn binding_of(origin: &Origin, view: View<'_>) -> Result<Option<Arc<ResourceBinding>>, Unknown> {
    let bindings = view.bindings(&origin.template.id())?;
    Ok(bindings.into_iter().next().filter(|binding| {
        binding.metadata.deletion_timestamp.is_none() && is_for(binding, &origin.template.uid)
    }))
}

fn holder_of(binding: &ResourceBinding, view: View<'_>) -> Result<Option<Policy>, Unknown> {
    let Some(claim) = binding.claim() else {
        return Ok(None);
    };
    let (namespace, name) = (&claim.policy.namespace, &claim.policy.name);
    let feed = Feed::hub(PropagationPolicy::kind_in(namespace));
    let policy = view.object(&feed, namespace, name)?;
    let held = policy.filter(|it| *it.uid() == claim.uid && !it.is_terminating());
    Ok(held.and_then(|policy| policy.typed().ok()))
}
