//! Looks up what a workload needs. That starts the watches which give each dependency a key.

use flotilla_api::{Dependency, ObjectId, ResourceBinding};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Failure, Feed, Unknown};

use super::observed::Observed;
use super::waiting::Wait;
use crate::watches;

/// What will not follow the binding's template as things stand.
pub(super) fn unmet(seen: &Observed<'_>, binding: &ResourceBinding) -> Result<Vec<Wait>, Unknown> {
    if !binding.spec.propagate_deps {
        return Ok(Vec::new());
    }
    // All are read before any is waited for, so that their kinds load side by side.
    let needs = binding.dependencies();
    let lookups: Vec<_> = needs.iter().map(|it| look_up(seen, &it.id())).collect();
    let (mut waits, mut missing) = (Vec::new(), Vec::new());
    for (needed, lookup) in needs.iter().zip(lookups) {
        match lookup {
            Ok(exists) => missing.extend((!exists).then(|| needed.id())),
            Err(Unknown::Failed(failure)) => {
                waits.push(Wait::Unpropagated(needed.kind.clone(), failure.message));
            }
            Err(Unknown::Pending) => return Err(Unknown::Pending),
        }
    }
    waits.dedup();
    if !missing.is_empty() {
        let optional = optional(seen)?;
        waits.push(match missing.iter().all(|it| optional.contains(it)) {
            true => Wait::OptionalDependencies(missing),
            false => Wait::Dependencies(missing),
        });
    }
    Ok(waits)
}

/// What the template's pods start without.
fn optional(seen: &Observed<'_>) -> Result<Vec<ObjectId>, Unknown> {
    let interpreter = lookup::interpreter(seen.view, seen.template.kind())?;
    let optional = interpreter.optional_dependencies(&seen.template.value()?);
    Ok(optional.iter().flatten().map(Dependency::id).collect())
}

/// Whether the hub has it. It fails for one that cannot follow the template. An `id` with no name
/// stands for those that a label selects.
fn look_up(seen: &Observed<'_>, id: &ObjectId) -> Result<bool, Unknown> {
    let (view, namespace) = (seen.view, &seen.id.namespace);
    let never = match lookup::hub_kind(view, &id.group, &id.kind)? {
        None => "the hub does not serve it",
        Some(kind)
            if !kind.is_namespaced() || namespace.is_empty() || id.namespace != *namespace =>
        {
            "only objects in the template's own namespace do; give them a policy of their own"
        }
        Some(kind) if seen.settings.skips(&kind, id) => {
            "it belongs to the control plane, or is in the controller's --skipped-propagating-apis"
        }
        Some(kind) if id.name.is_empty() => return watches::watch(view, &kind).map(|()| true),
        Some(kind) => {
            return Ok(view
                .object(&Feed::hub(&kind), namespace, &id.name)?
                .is_some());
        }
    };
    Err(Failure::new(Cause::Other, never).into())
}
