//! Finds the revision of copies that a rollout has no record of: those from before the policy had
//! a `rollout`, and those whose record someone has deleted.

use flotilla_api::{ClusterRollout, NO_REVISION, RolloutStatus, Work, keys};
use flotilla_copies::revisions::{Captured, Inputs, Pin, Revisions, Source, unmark};
use flotilla_copies::{Copy, Manifests, Target};
use flotilla_interpreter::{Error, Interpreter, completions};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

/// Adds each target that has a copy and no entry to `status`, at the revision that it runs. Returns
/// the revisions that had to be captured from Works for that, or the error of a script that fails
/// on one of those.
pub(crate) fn enrol(
    targets: &[(&Target, Option<&Copy>)],
    manifests: &Manifests<'_>,
    revisions: &Revisions<'_>,
    status: &mut RolloutStatus,
    view: View<'_>,
) -> Result<Result<Vec<Inputs>, Error>, Unknown> {
    let (store, latest) = (&revisions.store, &*revisions.latest);
    let (mut captured, mut entries, mut without_a_copy) = (Vec::new(), Vec::new(), Vec::new());
    for (target, copy) in targets {
        let name = target.cluster.name();
        let copy = match copy {
            _ if status.cluster(name).is_some() => continue,
            Some(copy) => copy,
            None => {
                without_a_copy.push(name);
                continue;
            }
        };
        let named = copy.own_revision().map(|it| store.get(it)).transpose()?;
        entries.push(match named.flatten() {
            Some(inputs) => entry(name, &inputs.revision, inputs.captured.is_some()),
            None if runs_the_latest(target, copy, manifests) => {
                entry(name, &latest.revision, false)
            }
            None => {
                let own = match capture(copy, latest, &manifests.interpreter, &mut captured, view)?
                {
                    Ok(own) => own,
                    Err(error) => return Ok(Err(error)),
                };
                let entry = entry(name, &own.revision, true);
                captured.push(own);
                entry
            }
        });
    }
    // What went out first is the likeliest to have gone everywhere, and so to be good.
    let running = entries.iter().map(|it| &it.revision);
    let earlier = running.filter(|it| **it != latest.revision);
    let oldest = earlier.min_by_key(|it| (store.kept_at(it), *it));
    if let Some(oldest) = oldest.filter(|_| status.revision.is_empty()) {
        status.stable_revision.clone_from(oldest);
    }

    // A manifest with one cluster's overrides is no good to another, which waits for its stage.
    let stored = store.get(&status.stable_revision)?;
    let mut known = captured.iter().chain(stored.as_deref());
    let stable = known.find(|inputs| inputs.revision == status.stable_revision);
    if (stable.and_then(|it| it.captured)).is_some_and(|it| !it.is_portable) {
        entries.extend(without_a_copy.iter().map(|it| entry(it, NO_REVISION, true)));
    }
    status.clusters.extend(entries);
    status.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Ok(captured))
}

/// A baseline is what a rollback returns this cluster to, in place of the last good revision.
fn entry(cluster: &str, revision: &str, is_baseline: bool) -> ClusterRollout {
    ClusterRollout {
        name: cluster.to_owned(),
        revision: revision.to_owned(),
        baseline: if is_baseline { revision } else { "" }.to_owned(),
        ..ClusterRollout::default()
    }
}

fn runs_the_latest(target: &Target, copy: &Copy, manifests: &Manifests<'_>) -> bool {
    // The `binding` controller adds these to a manifest, whatever its revision.
    let content = |mut manifest: Value| {
        let labels = copy
            .origin
            .preserved_labels
            .keys()
            .map(|it| ("labels", it.as_str()));
        for (field, key) in labels.chain([("annotations", keys::CONFLICT_RESOLUTION)]) {
            let entries = manifest.pointer_mut(&format!("/metadata/{field}"));
            (entries.and_then(Value::as_object_mut)).and_then(|all| all.remove(key));
        }
        unmark(&mut manifest);
        manifest
    };
    let running = copy.work.manifest();
    let latest = manifests.build(target, copy.origin.share, &Source::default(), running);
    latest.is_ok_and(|it| Some(content(it.value)) == running.cloned().map(content))
}

/// Makes a revision of a copy's manifest as it stands. It pins those of its dependencies in that
/// cluster, which are added to `dependencies`.
fn capture(
    copy: &Copy,
    latest: &Inputs,
    interpreter: &Interpreter,
    dependencies: &mut Vec<Inputs>,
    view: View<'_>,
) -> Result<Result<Inputs, Error>, Unknown> {
    let mut own = from_work(&copy.work, Some(interpreter));
    own.needs.clone_from(&copy.origin.needs);
    for pin in &latest.pins {
        let id = pin.id(&copy.origin.template.namespace);
        let works = lookup::works(view.spec(), &id)?;
        let Some(work) = works.iter().find(|it| it.cluster() == copy.work.cluster()) else {
            continue;
        };
        let inputs = from_work(work, None).with_digests();
        if let Some((own, theirs)) = own.captured.as_mut().zip(inputs.captured) {
            own.is_portable &= theirs.is_portable;
        }
        own.pins.push(Pin::new(&id, &inputs));
        dependencies.push(inputs);
    }
    let counter = (copy.origin.share.is_some() && !own.keeps_counts()).then_some(interpreter);
    Ok(own.with_uncounted_digests(counter))
}

fn from_work(work: &Work, interpreter: Option<&Interpreter>) -> Inputs {
    let manifest = work.manifest().cloned().unwrap_or_default();
    let origin = work.origin().cloned().unwrap_or_default();
    let is_overridden = (origin.share.zip(interpreter)).is_some_and(|(share, interpreter)| {
        interpreter.read_replicas(&manifest).ok().flatten() != Some(share.replicas)
    });
    let keeps_counts = is_overridden || completions(&manifest).is_some();
    let is_plain = origin.rules.is_empty() && origin.preserved_labels.is_empty();
    Inputs {
        manifest,
        captured: Some(Captured {
            is_portable: is_plain && !keeps_counts,
            keeps_counts,
        }),
        ..Inputs::default()
    }
}
