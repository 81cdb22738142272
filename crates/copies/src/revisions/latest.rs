//! Gathers the inputs of a template as they are now: its latest revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{Dependency, ObjectId, group_of};
use flotilla_interpreter::{Error, holds_data};
use flotilla_lookup as lookup;
use flotilla_overrides::FactsUsed;
use flotilla_runtime::{Cause, Failure, Feed, Live, Object, Site, Target, Unknown, View};

use super::environment::{Environment, kind_of};
use super::inputs::{Inputs, Pin};
use crate::desired::Desired;
use crate::manifest::Manifests;

/// Returns the template's inputs, and those of its dependencies. `recorded` is the revision that the
/// rollout last took up. Whatever the inputs read for the first time is added to `first_seen`.
pub(super) fn gather(
    manifests: &Manifests<'_>,
    first_seen: &mut Environment,
    recorded: Option<&Inputs>,
    view: View<'_>,
) -> Result<(Inputs, Vec<Inputs>), Unknown> {
    let (desired, seen) = (manifests.desired, manifests.desired.seen);
    let failure = |error: Error| Failure::new(Cause::Other, error.to_string());
    let mut own = Inputs::new(manifests.pruned.clone(), &manifests.overrides);
    // The binding's list of dependencies will not do, as it also has those of earlier revisions.
    if desired.binding.is_some_and(|it| it.spec.propagate_deps) {
        own.needs = (manifests.interpreter.dependencies(&desired.content)).map_err(failure)?;
    }
    let mut objects = BTreeMap::new();
    // All are asked for before any answer is awaited.
    let read = |needed| staged_with(&seen.id, needed, recorded.is_none(), view);
    for found in Vec::from_iter(own.needs.iter().map(read)) {
        objects.extend(found?.into_iter().map(|object| (object.id(), object)));
    }
    let mut dependencies = Vec::new();
    for (id, object) in objects {
        let inputs = Inputs::of_dependency(&object, view)?;
        own.pins.push(Pin::new(&id, &inputs));
        dependencies.push(inputs);
    }

    // A cluster that has left keeps what the last revision had for it, so leaving changes nothing.
    let targets = &desired.targets;
    let mut changed = Environment::default();
    changed.clusters = (recorded.map(|it| it.changed.clusters.clone())).unwrap_or_default();
    (changed.clusters).retain(|name, _| !targets.contains_key(name));
    first_seen.clusters.retain(|name, _| {
        targets.contains_key(name)
            || changed.clusters.contains_key(name)
            || seen.copy_in(name).is_some()
    });
    let all: Vec<&Inputs> = dependencies.iter().chain([&own]).collect();
    compare(&all, desired, first_seen, &mut changed, view)?;
    own.changed = changed;

    let counter = desired.has_replicas().then_some(&manifests.interpreter);
    let own = own.with_uncounted_digests(counter).map_err(failure)?;
    Ok((own, dependencies))
}

/// Adds each fact and script that `inputs` read to `first_seen` or, if it differs there, to `changed`.
fn compare(
    inputs: &[&Inputs],
    desired: &Desired<'_>,
    first_seen: &mut Environment,
    changed: &mut Environment,
    view: View<'_>,
) -> Result<(), Unknown> {
    let used = FactsUsed::of(inputs.iter().flat_map(|it| &it.overrides));
    for (name, target) in &desired.targets {
        for (key, value) in used.read(&target.cluster) {
            let lacking = match first_seen.clusters.get(name).and_then(|it| it.get(&key)) {
                Some(first) if *first == value => continue,
                Some(_) => &mut *changed,
                // Nothing is rendered while a variable is missing, so its arrival harms nothing.
                None if value.is_none() => continue,
                None => &mut *first_seen,
            };
            let readings = lacking.clusters.entry(name.clone()).or_default();
            readings.insert(key, value);
        }
    }
    for kind in BTreeSet::from_iter(inputs.iter().map(|it| kind_of(&it.manifest))) {
        let scripts = lookup::rules(view.spec(), kind[0], kind[1])?.copy_scripts();
        let first = first_seen.scripts.entry(kind.join(" "));
        if *first.or_insert_with(|| scripts.clone()) != scripts {
            changed.scripts.insert(kind.join(" "), scripts);
        }
    }
    Ok(())
}

/// The objects that one dependency of a workload names. A claim is left out, since it cannot be
/// rolled back.
fn staged_with(
    workload: &ObjectId,
    needed: &Dependency,
    is_first: bool,
    view: View<'_>,
) -> Result<Vec<Arc<Object>>, Unknown> {
    let namespace = &workload.namespace;
    if namespace.is_empty() || needed.namespace != *namespace {
        return Ok(Vec::new());
    }
    let kind = lookup::hub_kind(view, group_of(&needed.api_version), &needed.kind)?;
    let Some(kind) = kind.filter(|kind| kind.is_namespaced()) else {
        return Ok(Vec::new());
    };
    let (view, feed) = (view.spec(), Feed::hub(&kind));
    let found = match needed.name.as_str() {
        "" => view.objects_in(&feed, namespace),
        name => view.object(&feed, namespace, name).map(Vec::from_iter),
    };
    let mut found = match found {
        // The detector cannot send it either, and says so.
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => return Ok(Vec::new()),
        found => found?,
    };
    // A first revision that lacked what only the cache lacks would be followed by a second, which
    // waits for its stages.
    if is_first && found.is_empty() && !needed.name.is_empty() {
        let live = view.live(&Target::new(Site::Hub, &kind, namespace, &needed.name));
        if matches!(live, Ok(Live::Found(_)) | Err(Unknown::Pending)) {
            return Err(Unknown::Pending);
        }
    }
    found.retain(|object| {
        let id = object.id();
        needed.selects(&id, &object.labels())
            && !(object.is_terminating() || holds_data(&id) || id == *workload)
    });
    Ok(found)
}
