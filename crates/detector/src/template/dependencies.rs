//! Looks up what a workload needs. That starts the watches which give each dependency a key.

use flotilla_api::{Dependency, ObjectId, ResourceBinding};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Unknown};

use super::observed::Observed;
use super::waiting::Wait;
use crate::watches;

enum Found {
    Yes,
    NotYet,
    /// It cannot follow the template, for this reason.
    Never(&'static str),
}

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
        let mut never = |because| waits.push(Wait::Unpropagated(needed.kind.clone(), because));
        match lookup {
            Ok(Found::Yes) => {}
            Ok(Found::NotYet) => missing.push(needed.id()),
            Ok(Found::Never(because)) => never(because.to_owned()),
            Err(Unknown::Failed(failure)) => never(failure.message),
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
    let kind = seen.template.kind();
    let interpreter = Interpreter::new(lookup::rules(seen.view, kind.api_version(), kind.name())?);
    let optional = interpreter.optional_dependencies(&seen.template.value()?);
    Ok(optional.iter().flatten().map(Dependency::id).collect())
}

/// An `id` with no name stands for those that a label selects.
fn look_up(seen: &Observed<'_>, id: &ObjectId) -> Result<Found, Unknown> {
    let (view, namespace) = (seen.view, &seen.id.namespace);
    let Some(kind) = lookup::hub_kind(view, &id.group, &id.kind)? else {
        return Ok(Found::Never("the hub does not serve it"));
    };
    Ok(
        if !kind.is_namespaced() || namespace.is_empty() || id.namespace != *namespace {
            Found::Never(
                "only objects in the template's own namespace do; give them a policy of their own",
            )
        } else if seen.settings.skips(&kind, id) {
            Found::Never(
                "it belongs to the control plane, or is in the controller's --skipped-propagating-apis",
            )
        } else if id.name.is_empty() {
            watches::watch(view, &kind).map(|()| Found::Yes)?
        } else {
            let found = view.object(&Feed::hub(&kind), &id.namespace, &id.name)?;
            found.map_or(Found::NotYet, |_| Found::Yes)
        },
    )
}
