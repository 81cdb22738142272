//! Finds out what copies run that a rollout has no record of: those from before the policy had
//! one, and those whose record someone has deleted.

use flotilla_api::{ClusterRollout, NO_REVISION, ObjectId, RolloutStatus, Work};
use flotilla_interpreter::{Interpreter, completions};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;

use super::inputs::{Bundle, Captured, Inputs, Pin, unmarked};
use super::store::Store;
use super::{Source, Subject};
use crate::notes::Notes;
use crate::scene::Copy;
use crate::wanted::Target;

/// Gives each target that has a copy and no entry one at the revision that it runs. Returns the
/// revisions that had to be captured from Works for that.
pub(super) fn enrol(
    subject: Subject<'_>,
    targets: &[(usize, &Target)],
    (store, latest): (&Store<'_>, &Inputs),
    status: &mut RolloutStatus,
) -> Result<Vec<Bundle>, Unknown> {
    let is_new = status.revision.is_empty();
    let mut missing = targets.to_vec();
    missing.retain(|(_, target)| status.cluster(target.cluster.name()).is_none());
    let (mut captures, mut entries, mut copyless) = (Vec::new(), Vec::new(), Vec::new());
    for (_, target) in missing {
        let name = target.cluster.name();
        let Some(copy) = subject.copy_in(name) else {
            copyless.push(name);
            continue;
        };
        let stamped = copy.own_revision().map(|it| store.get(it)).transpose()?;
        let entry = match stamped.flatten() {
            Some(inputs) => entry(name, &inputs, inputs.captured.is_some()),
            None if runs_the_latest(subject, target, copy) => entry(name, latest, false),
            None => {
                let bundle = capture(subject, copy, latest)?;
                let entry = entry(name, &bundle.own, true);
                captures.push(bundle);
                entry
            }
        };
        entries.push(entry);
    }
    // What went out first is the likeliest to have gone everywhere, and so to be good.
    let earlier = entries
        .iter()
        .map(|it| &it.revision)
        .filter(|it| **it != latest.revision);
    if let Some(oldest) = earlier
        .min_by_key(|it| (store.kept_at(it), *it))
        .filter(|_| is_new)
    {
        status.stable_revision.clone_from(oldest);
    }

    // One cluster's overrides are no good to another, which has nothing until its stage comes.
    let stable = store.get(&status.stable_revision)?;
    let mut known = captures.iter().map(|it| &it.own).chain(stable.as_deref());
    let stable = known.find(|inputs| inputs.revision == status.stable_revision);
    if stable
        .and_then(|it| it.captured)
        .is_some_and(|it| !it.is_portable)
    {
        entries.extend(copyless.into_iter().map(|name| ClusterRollout {
            name: name.to_owned(),
            revision: NO_REVISION.to_owned(),
            baseline: NO_REVISION.to_owned(),
            ..ClusterRollout::default()
        }));
    }
    status.clusters.extend(entries);
    status.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(captures)
}

fn entry(cluster: &str, inputs: &Inputs, is_baseline: bool) -> ClusterRollout {
    ClusterRollout {
        name: cluster.to_owned(),
        revision: inputs.revision.clone(),
        baseline: if is_baseline {
            inputs.revision.clone()
        } else {
            String::new()
        },
        ..ClusterRollout::default()
    }
}

fn runs_the_latest(subject: Subject<'_>, target: &Target, copy: &Copy) -> bool {
    let mut work = (*copy.work).clone();
    let (share, source) = (copy.origin.share, Source::default());
    let content = |work: &Work| work.spec.workload.manifests.first().map(unmarked);
    (subject.renderer).render(&mut work, target, share, &source, &mut Notes::default())
        && content(&work) == content(&copy.work)
}

/// A copy's manifest as it stands, with those of its dependencies in that cluster.
fn capture(subject: Subject<'_>, copy: &Copy, latest: &Inputs) -> Result<Bundle, Unknown> {
    let (scene, interpreter) = (subject.scene, &subject.renderer.interpreter);
    let mut own = from_work(&copy.work, Some(interpreter));
    own.needs.clone_from(&copy.origin.needs);
    let mut dependencies = Vec::new();
    let ids: Vec<ObjectId> = latest
        .pins
        .iter()
        .map(|it| it.id(&scene.id.namespace))
        .collect();
    for id in ids {
        let works = lookup::works(scene.view.spec(), &id)?;
        let Some(work) = works.iter().find(|it| it.cluster() == copy.work.cluster()) else {
            continue;
        };
        let inputs = from_work(work, None).sealed(None)?;
        if let Some((own, theirs)) = own.captured.as_mut().zip(inputs.captured) {
            own.is_portable &= theirs.is_portable;
        }
        own.pins.push(Pin::new(&id, &inputs));
        dependencies.push(inputs);
    }
    let counter = (copy.origin.share.is_some() && !own.keeps_counts()).then_some(interpreter);
    Ok(Bundle {
        own: own.sealed(counter)?,
        dependencies,
    })
}

fn from_work(work: &Work, interpreter: Option<&Interpreter>) -> Inputs {
    let manifest = work
        .spec
        .workload
        .manifests
        .first()
        .cloned()
        .unwrap_or_default();
    let origin = work.origin().cloned().unwrap_or_default();
    let is_overridden = origin
        .share
        .zip(interpreter)
        .is_some_and(|(share, interpreter)| {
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
