//! Counts the copies in a cluster that an edit may still be on its way to.
//!
//! An edit passes from the policy to the binding, to the scheduler's decision, and to the Work. A
//! large one marks the first copies long before the last. The brake does not work out where it will
//! end. It has one rule: a copy is safe if each of those steps agrees with the one before it, and a
//! dependency is safe if a safe copy refers to it. All others are the backlog.

use std::collections::BTreeSet;

use flotilla_api::{
    Cluster, Origin, PropagationPolicy, Reason, ResourceBinding, Role, Work, choose_policy,
    conditions, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;

/// `None` if the backlog and the copies that are `leaving` could not trip the brake together.
/// `trips` says that of so many removals out of so many copies.
pub(super) fn count(
    cluster: &Cluster,
    leaving: usize,
    trips: impl Fn(usize, usize) -> bool,
    view: View<'_>,
) -> Result<Option<usize>, Unknown> {
    let home = names::execution_namespace(cluster.name());
    let works = view.objects_in(&Feed::hub(Work::kind_in(&home)), &home)?;
    let (mut copies, mut safe, mut backlog) = (0, 0, 0);
    let (mut dependencies, mut needed) = (Vec::new(), BTreeSet::new());
    for work in works.iter().filter_map(|it| it.typed::<Work>().ok()) {
        if !trips(works.len() - safe, works.len()) {
            return Ok(None);
        }
        let Some(origin) = work.origin().filter(|it| it.role != Role::Namespace) else {
            continue;
        };
        copies += 1;
        if work.removal().is_some() {
            continue;
        } else if origin.role == Role::Required {
            let it = origin.template.clone();
            dependencies.push([it.kind, it.namespace, it.name]);
        } else {
            match is_up_to_date(origin, cluster, view) {
                Ok(true) => safe += 1,
                Ok(false) | Err(Unknown::Failed(_)) => {
                    backlog += 1;
                    continue;
                }
                Err(pending) => return Err(pending),
            }
        }
        needed.extend((origin.references().cloned()).map(|it| [it.kind, it.namespace, it.name]));
    }
    // A reference by label, which has no name, is taken to cover its whole kind.
    let by_label = |[kind, namespace, _]: [String; 3]| [kind, namespace, String::new()];
    dependencies.retain(|it| !needed.contains(it) && !needed.contains(&by_label(it.clone())));
    backlog += dependencies.len();
    Ok(trips(leaving + backlog, copies).then_some(backlog))
}

fn is_up_to_date(origin: &Origin, cluster: &Cluster, view: View<'_>) -> Result<bool, Unknown> {
    let template = &origin.template;
    let bindings = lookup::bindings(view, &template.id())?;
    let Some(binding) = bindings.first().filter(|it| it.is_alive_for(&template.uid)) else {
        return Ok(true);
    };
    if !agrees_with_its_policy(binding, view)? {
        return Ok(false);
    }
    if binding.claim().is_none() {
        return Ok(true);
    }
    if !binding.spec.places_in(cluster.name()) {
        return Ok(binding.holds_without_a_fit());
    }
    if !binding.is_ours_to_schedule() {
        return Ok(true);
    }
    let Some(decision) = binding.decision().filter(|_| binding.is_decided()) else {
        return Ok(false);
    };
    let namespace = view.get::<Namespace>("", &template.namespace)?;
    let labels = namespace.map(|it| it.metadata.labels.clone().unwrap_or_default());
    Ok(decision.accounts_for(cluster, &binding.spec, labels.as_ref()))
}

/// True also if the binding is meant to differ: its policy is lazy, or waits for an override.
fn agrees_with_its_policy(binding: &ResourceBinding, view: View<'_>) -> Result<bool, Unknown> {
    let (spec, id) = (&binding.spec, binding.spec.resource.id());
    let waiting = conditions::find(binding.conditions(), conditions::WAITING);
    let is_held = waiting.is_some_and(|it| it.reason == Reason::DependentOverrideMissing);
    let template = lookup::template(view, &id)?.present();
    let Some(template) = template.filter(|_| !is_held && !binding.is_managed_elsewhere()) else {
        return Ok(true);
    };
    // By name alone, since a policy that was created again takes the same templates.
    let holder = binding.last_policy();
    let holds = |it: &PropagationPolicy| Some(it.policy_ref()) == holder;
    let policies = lookup::candidate_policies(view, &id)?;
    let policy = choose_policy(&policies, &id, &template.labels(), holds);
    Ok(policy.map(|it| &it.spec).is_none_or(|policy| {
        policy.is_lazy()
            || (spec.placement.as_ref() == Some(&policy.placement)
                && (policy.propagates_dependencies() || !spec.propagate_deps))
    }))
}
