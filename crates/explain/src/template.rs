//! Follows a template from its policy to its copies, and notes where the way ends.

mod claim;
mod copies;
mod dependencies;
mod member;
mod placement;
mod scene;

use flotilla_api::conditions::WAITING;
use flotilla_api::{ResourceBinding, Revision};
use flotilla_runtime::{Object, Target};

use crate::draft::{Draft, UNDER_WAY};
use crate::observed::Reader;
use crate::remedy::{DEPENDENCY_MISSING, NOT_PROPAGATED};
use crate::{Error, binding};
use scene::Scene;

pub(crate) fn explain(subject: &Target, reader: &Reader<'_>) -> Result<Draft, Error> {
    let scene = &Scene::gather(subject, reader)?;
    let mut draft = Draft::new(subject, reader.now());
    scene.date(&mut draft);
    if scene.is_paused {
        draft.note("Writes to all members are paused until `flotilla resume`.");
    }
    let template = scene.template.as_deref();
    if let Some(template) = template {
        terminating(template, &mut draft);
        claim::explain(scene, template, &mut draft);
    }
    match (scene.own_binding(), &scene.binding) {
        (Some(own), _) => bound(scene, own, &mut draft),
        (None, Some(old)) => {
            binding::waiting(old, &mut draft);
            copies::without_a_binding(scene, &mut draft);
            if draft.told.findings.is_empty() {
                draft.owe("the binding of a deleted template has yet to go");
            }
        }
        (None, None) => copies::without_a_binding(scene, &mut draft),
    }
    if scene.is_deleted {
        draft.note("The template itself has been deleted.");
        if draft.told.findings.is_empty() {
            draft.owe("its copies have yet to be removed");
        }
    }
    reader.wait()?;
    Ok(draft)
}

fn terminating(template: &Object, draft: &mut Draft) {
    if template.is_terminating() {
        let finalizers = template.meta().finalizers.unwrap_or_default().join(", ");
        let message = format!("it is being deleted, and is held by the finalizers {finalizers}");
        draft.find(draft.after(UNDER_WAY, None), "Terminating", &message);
    }
}

fn bound(scene: &Scene<'_>, own: &ResourceBinding, draft: &mut Draft) {
    match binding::condition(own, WAITING) {
        // The claim has been explained, with its near misses.
        Some(wait) if wait.reason == claim::NO_POLICY && draft.is_stalled() => {
            draft.note("What already runs is kept as it is.");
        }
        // The dependencies are told one by one.
        Some(wait) if ![DEPENDENCY_MISSING, NOT_PROPAGATED].contains(&wait.reason.as_str()) => {
            binding::waiting(own, draft);
        }
        _ if is_behind(scene, own) => draft.owe("its latest edit has yet to reach its binding"),
        _ => {}
    }
    binding::before_the_works(own, draft);
    placement::explain(scene, own, draft);
    dependencies::explain(scene, own, draft);
    if scene.works.is_some() && scene.clusters.is_some() {
        copies::of_binding(scene, own, draft);
    } else {
        binding::summed_up(own, draft);
    }
}

/// Another version of the kind has another digest, and tells nothing.
fn is_behind(scene: &Scene<'_>, own: &ResourceBinding) -> bool {
    let template = (scene.template.as_ref())
        .filter(|it| it.kind().api_version() == own.spec.resource.api_version);
    let present = template.and_then(|it| Some(Revision::of(&it.value().ok()?)));
    present
        .zip(own.revision())
        .is_some_and(|(present, bound)| present != bound)
}
