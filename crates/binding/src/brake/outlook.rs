//! Finds the copies that an edit may still take from a cluster. On its way through the detector,
//! the scheduler and the gate, a large edit marks the first copies long before the last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{
    Cluster, Dependency, ObjectId, Origin, Preemption, PropagationPolicy, Rank, ResourceBinding,
    Role, Work, conditions, names,
};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use crate::scene::is_for;
use crate::wanted::{holds_without_a_fit, is_ours_to_schedule};

type Policy = Arc<PropagationPolicy>;

/// How many unmarked copies may be about to follow those that are `leaving`, if they are enough to
/// trip the brake. `trips` says that of so many removals out of so many copies.
pub(super) fn may_follow(
    cluster: &Cluster,
    leaving: &[&Origin],
    trips: impl Fn(usize, usize) -> bool,
    view: View<'_>,
) -> Result<Option<usize>, Unknown> {
    let outlook = Outlook::new(cluster, leaving, view)?;
    let home = names::execution_namespace(cluster.name());
    let works = view.objects_in(&Feed::hub(Work::kind_in(&home)), &home)?;
    let (mut copies, mut staying, mut following) = (0, 0, 0);
    let (mut dependencies, mut needs) = (Vec::new(), Vec::new());
    for work in works.iter().filter_map(|it| it.typed::<Work>().ok()) {
        if !trips(works.len() - staying, works.len()) {
            return Ok(None);
        }
        let Some(origin) = work.origin().filter(|it| it.role != Role::Namespace) else {
            continue;
        };
        copies += 1;
        if work.removal().is_some() {
            continue;
        }
        if origin.role == Role::Required {
            dependencies.push(origin.template.id());
            needs.extend(origin.references().cloned());
            continue;
        }
        match outlook.of(&work, origin) {
            Ok(Prospect::Stays) => {
                staying += 1;
                needs.extend(origin.references().cloned());
            }
            Ok(Prospect::StaysAlone) => staying += 1,
            Ok(Prospect::MayLeave) | Err(Unknown::Failed(_)) => following += 1,
            Err(pending) => return Err(pending),
        }
    }
    following += count_unneeded(&dependencies, &needs);
    Ok(trips(leaving.len() + following, copies).then_some(following))
}

/// A need by label, which has no name, is taken to cover its whole kind.
fn count_unneeded(dependencies: &[ObjectId], needs: &[Dependency]) -> usize {
    let needed: BTreeSet<_> = (needs.iter())
        .map(|it| (it.kind.as_str(), it.namespace.as_str(), it.name.as_str()))
        .collect();
    let is_unneeded = |id: &&ObjectId| {
        let has = |name| needed.contains(&(id.kind.as_str(), id.namespace.as_str(), name));
        !has(&id.name) && !has("")
    };
    dependencies.iter().filter(is_unneeded).count()
}

/// What lies ahead for a placed copy.
enum Prospect {
    Stays,
    /// Its dependencies are no longer to be sent with it.
    StaysAlone,
    MayLeave,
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

    fn of(&self, work: &Work, origin: &Origin) -> Result<Prospect, Unknown> {
        let Some(binding) = binding_of(origin, self.view)? else {
            return Ok(Prospect::Stays);
        };
        let (spec, policy) = (&binding.spec, self.policy_to_follow(&binding)?);
        let asked = policy.as_ref().map(|it| &it.spec);
        let may_leave = if asked.is_some_and(|it| spec.placement.as_ref() != Some(&it.placement)) {
            true
        } else if binding.claim().is_none() {
            false
        } else if (spec.clusters.iter()).any(|target| target.name == self.cluster.name()) {
            self.awaits_the_scheduler(&binding)? && !has_finished(work, origin, self.view)?
        } else {
            !holds_without_a_fit(&binding)
        };
        Ok(if may_leave {
            Prospect::MayLeave
        } else if asked.map_or(spec.propagate_deps, |it| it.propagates_dependencies()) {
            Prospect::Stays
        } else {
            Prospect::StaysAlone
        })
    }

    /// The policy that has the template, or is about to, unless its settings are held back.
    fn policy_to_follow(&self, binding: &ResourceBinding) -> Result<Option<Policy>, Unknown> {
        let said = binding.status.as_ref().map_or(&[][..], |it| &it.conditions);
        let waiting = conditions::find(said, conditions::WAITING);
        if waiting.is_some_and(|it| it.reason == conditions::DEPENDENT_OVERRIDE_MISSING) {
            return Ok(None);
        }
        let id = binding.spec.resource.id();
        let Some(template) = lookup::template(self.view, &id)?.present() else {
            return Ok(None);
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
        Ok(next.filter(|policy| !policy.spec.is_lazy()).cloned())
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
        // With nowhere to go, it stays where it is not allowed.
        let id = binding.spec.resource.id();
        let decision = binding.decision().unwrap_or_default();
        if decision.failure.is_some() {
            return Ok(false);
        }
        let namespace = self.view.get::<Namespace>("", &id.namespace)?;
        let is_shut_out = namespace.is_some_and(|namespace| {
            let labels = namespace.metadata.labels.clone().unwrap_or_default();
            matches!(self.cluster.admits_namespace(&labels), Ok(false))
        });
        let mut terms = (binding.spec.placement.iter()).flat_map(|it| &it.cluster_affinities);
        let in_use = terms.find(|term| term.affinity_name == decision.affinity_name);
        Ok(is_shut_out
            || !binding.spec.allows(self.cluster)
            || in_use.is_some_and(|term| !term.matches(self.cluster)))
    }
}

/// A Job or Pod that has run to its end is never moved.
fn has_finished(work: &Work, origin: &Origin, view: View<'_>) -> Result<bool, Unknown> {
    let template = &origin.template;
    let interpreter = Interpreter::new(lookup::rules(view, &template.api_version, &template.kind)?);
    let mut reported = work.status.iter().flat_map(|it| &it.manifest_statuses);
    Ok(reported.any(|it| interpreter.is_finished(&json!({"status": it.status}))))
}

fn binding_of(origin: &Origin, view: View<'_>) -> Result<Option<Arc<ResourceBinding>>, Unknown> {
    let bindings = lookup::bindings(view, &origin.template.id())?;
    Ok(bindings.into_iter().next().filter(|binding| {
        binding.metadata.deletion_timestamp.is_none() && is_for(binding, &origin.template.uid)
    }))
}

/// By name alone: one that was created again takes the same templates.
fn holder_of(binding: &ResourceBinding, view: View<'_>) -> Result<Option<Policy>, Unknown> {
    let Some(claim) = binding.claim() else {
        return Ok(None);
    };
    let (namespace, name) = (&claim.policy.namespace, &claim.policy.name);
    let feed = Feed::hub(PropagationPolicy::kind_in(namespace));
    let policy = view.object(&feed, namespace, name)?;
    let held = policy.filter(|it| !it.is_terminating());
    Ok(held.and_then(|policy| policy.typed().ok()))
}
