//! Looks up what a workload needs. That starts the watches which give each dependency a key.

use flotilla_api::{Dependency, ObjectId, ResourceBinding, group_of};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Unknown, View};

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
    waits.extend((!missing.is_empty()).then_some(Wait::Dependencies(missing)));
    Ok(waits)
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
