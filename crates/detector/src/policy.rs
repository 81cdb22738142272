//! What a propagation policy selects, and what it refers to on the hub.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    BindingPriority, Claim, ObjectId, OverridePolicy, PolicyMatch, PropagationPolicy, Uid,
};
use flotilla_runtime::{Unknown, View};
use k8s_openapi::api::scheduling::v1::PriorityClass;

pub(crate) type Policy = Arc<PropagationPolicy>;
pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) fn claim_by(policy: &PropagationPolicy) -> Claim {
    Claim {
        policy: policy.policy_ref(),
        uid: Uid(policy.metadata.uid.clone().unwrap_or_default()),
    }
}

pub(crate) fn selects(policy: &Policy, template: &ObjectId, labels: &Labels) -> bool {
    PolicyMatch::of(policy, template, labels).is_some()
}

/// The policy's `dependentOverrides` that do not exist.
pub(crate) fn missing_overrides(
    view: View<'_>,
    policy: &PropagationPolicy,
) -> Result<Vec<String>, Unknown> {
    let namespace = policy.metadata.namespace.as_deref().unwrap_or_default();
    let mut missing = Vec::new();
    for name in &policy.spec.dependent_overrides {
        if view.get::<OverridePolicy>(namespace, name)?.is_none() {
            missing.push(name.clone());
        }
    }
    Ok(missing)
}

/// What a policy's `schedulePriority` comes to, or the name of a PriorityClass that the hub lacks.
pub(crate) type Priority = Result<Option<BindingPriority>, String>;

pub(crate) fn priority(view: View<'_>, policy: &PropagationPolicy) -> Result<Priority, Unknown> {
    let Some(wanted) = &policy.spec.schedule_priority else {
        return Ok(Ok(None));
    };
    let name = &wanted.priority_class_name;
    match view.get::<PriorityClass>("", name) {
        Ok(Some(it)) => Ok(Ok(Some(BindingPriority { priority: it.value }))),
        Ok(None) | Err(Unknown::Failed(_)) => Ok(Err(name.clone())),
        Err(Unknown::Pending) => Err(Unknown::Pending),
    }
}

#[cfg(test)]
mod tests;
