//! Looks up what a workload needs. That starts the watches which give each dependency a key.

use flotilla_api::{Dependency, ObjectId, ResourceBinding, group_of};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Object, Unknown, View};

use super::waiting::Wait;
use crate::{Settings, watches};

enum Found {
    Yes,
    No(ObjectId),
    Never(String),
}

/// What will not follow the binding's template as things stand.
pub(super) fn unmet(
    settings: &Settings,
    view: View<'_>,
    binding: &ResourceBinding,
    template: &Object,
) -> Result<Vec<Wait>, Unknown> {
    let needs = if binding.spec.propagate_deps {
        binding.dependencies()
    } else {
        Vec::new()
    };
    // All are read before any is waited for, so that their kinds load side by side.
    let lookups: Vec<_> = needs
        .iter()
        .map(|needed| look_up(settings, view, &binding.spec.resource.namespace, needed))
        .collect();
    let (mut waits, mut missing) = (Vec::new(), Vec::new());
    for (needed, lookup) in needs.iter().zip(lookups) {
        let unpropagated = |because| Wait::Unpropagated {
            kind: needed.kind.clone(),
            because,
        };
        match lookup {
            Ok(Found::Yes) => {}
            Ok(Found::No(id)) => missing.push(id),
            Ok(Found::Never(because)) => waits.push(unpropagated(because)),
            Err(Unknown::Failed(failure)) => waits.push(unpropagated(failure.message)),
            Err(Unknown::Pending) => return Err(Unknown::Pending),
        }
    }
    waits.dedup();
    if !missing.is_empty() {
        let optional = optional(view, template)?;
        waits.push(match missing.iter().all(|it| optional.contains(it)) {
            true => Wait::OptionalDependencies(missing),
            false => Wait::Dependencies(missing),
        });
    }
    Ok(waits)
}

/// What the template's pods start without.
fn optional(view: View<'_>, template: &Object) -> Result<Vec<ObjectId>, Unknown> {
    let kind = template.kind();
    let interpreter = Interpreter::new(lookup::rules(view, kind.api_version(), kind.name())?);
    let optional = interpreter.optional_dependencies(&template.value()?);
    Ok(optional.iter().flatten().map(Dependency::id).collect())
}

fn look_up(
    settings: &Settings,
    view: View<'_>,
    namespace: &str,
    needed: &Dependency,
) -> Result<Found, Unknown> {
    let id = ObjectId::new(
        group_of(&needed.api_version),
        &needed.kind,
        &needed.namespace,
        &needed.name,
    );
    let never = |because: &str| Ok(Found::Never(because.to_owned()));
    match lookup::hub_kind(view, &id.group, &id.kind)? {
        None => never("the hub does not serve it"),
        Some(kind)
            if !kind.is_namespaced() || namespace.is_empty() || id.namespace != namespace =>
        {
            never(
                "only objects in the template's own namespace do; give them a policy of their own",
            )
        }
        Some(kind) if settings.skips(&kind, &id) => never("it is on a skip list"),
        Some(kind) if id.name.is_empty() => watches::watch(view, &kind).map(|()| Found::Yes),
        Some(kind) => Ok(
            match view.object(&Feed::hub(&kind), &id.namespace, &id.name)? {
                Some(_) => Found::Yes,
                None => Found::No(id),
            },
        ),
    }
}
