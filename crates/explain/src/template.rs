//! Follows a template from its policy to its copies, and notes where the way ends.

mod claim;
mod copies;
mod dependencies;
mod inputs;
mod member;
mod placement;
mod ties;

use flotilla_api::conditions::{self, FULLY_APPLIED, WAITING};
use flotilla_api::{Reason, ResourceBinding, Revision, state};
use flotilla_runtime::Target;
use flotilla_status::{Survey, survey};

use crate::binding;
use crate::builder::Builder;
use crate::error::Error;
use crate::observed::Reader;
use inputs::Inputs;

pub(crate) fn explain(subject: &Target, reader: &Reader<'_>) -> Result<Builder, Error> {
    let inputs = &Inputs::read(subject, reader)?;
    let mut builder = Builder::new(subject, reader.now());
    inputs.record_times(&mut builder);
    if inputs.is_paused {
        builder.note("Writes to all members are paused until `flotilla resume`.");
    }
    if let Some(template) = inputs.template.as_deref() {
        if let Some(deletion) = state::deletion(&template.meta(), reader.now()) {
            builder.add(deletion);
        }
        claim::explain(inputs, template, &mut builder);
    }
    match inputs.own_binding() {
        Some(own) => bound(inputs, own, &mut builder),
        None => unbound(inputs, &mut builder),
    }
    reader.wait()?;
    Ok(builder)
}

fn unbound(inputs: &Inputs<'_>, builder: &mut Builder) {
    if let Some(wait) = inputs.binding.as_deref().and_then(state::waiting) {
        builder.add(wait);
    }
    copies::without_a_binding(inputs, builder);
    if inputs.binding.is_some() && !builder.has_problems() {
        builder.queued("the binding of a deleted template has yet to go");
    }
    if inputs.is_deleted {
        builder.note("The template itself has been deleted.");
        if !builder.has_problems() {
            builder.queued("its copies have yet to be removed");
        }
    }
}

/// Whoever may read the Works and Clusters gets the binding's status made afresh from them, and
/// each copy's problems one by one. A tenant gets the status as it is stored.
fn bound(inputs: &Inputs<'_>, stored: &ResourceBinding, builder: &mut Builder) {
    let sees_copies = inputs.works.is_some() && inputs.clusters.is_some();
    let survey = sees_copies.then(|| inputs.hub.look(|view| survey(view, stored)).ok());
    let survey: Option<Survey> = survey.flatten();
    let binding = survey.as_ref().map_or(stored, |it| &it.binding);
    let state = inputs.state_of(binding);

    if is_behind(inputs, stored) {
        builder.queued("its latest edit has yet to reach its binding");
    }
    let mut of_copies = survey.iter().flat_map(|it| &it.problems);
    let has_held_copies = of_copies.any(|it| it.reason == Reason::DeletionsHeld);
    let is_stored = binding.conditions() == stored.conditions();
    for problem in state.problems {
        match problem.reason {
            // The claim has been explained, with its near misses.
            Reason::NoPolicy if builder.is_stalled() => {
                builder.note("What already runs is kept as it is.");
            }
            Reason::DeletionsHeld if has_held_copies => {}
            Reason::Queued if !is_stored => builder.add_since_the_change(problem),
            _ => builder.add(problem),
        }
    }
    binding::describe(binding, builder);
    placement::explain(inputs, binding, builder);
    dependencies::explain(inputs, binding, builder);
    match survey {
        Some(survey) => copies::of_survey(inputs, survey, is_stored, builder),
        None if is_status_behind(stored) && !builder.is_stalled() => {
            copies::of_binding(stored, Vec::new(), builder);
            builder.queued("its binding's status has yet to be written");
        }
        None => copies::of_binding(stored, state.of_copies, builder),
    }
}

/// Whether the detector has yet to bring the template's latest edit to the binding, for no known cause.
fn is_behind(inputs: &Inputs<'_>, binding: &ResourceBinding) -> bool {
    let wait = conditions::find(binding.conditions(), WAITING);
    if wait.is_some_and(|it| !dependencies::is_the_cause_of(it)) {
        return false;
    }
    // Another version of the kind has another digest, and tells nothing.
    let template = (inputs.template.as_ref())
        .filter(|it| it.kind().api_version() == binding.spec.resource.api_version);
    let present = template.and_then(|it| Some(Revision::of(&it.value().ok()?)));
    (present.zip(binding.revision())).is_some_and(|(present, bound)| present != bound)
}

fn is_status_behind(binding: &ResourceBinding) -> bool {
    let applied = conditions::find(binding.conditions(), FULLY_APPLIED);
    applied.is_some_and(|it| it.observed_generation != binding.metadata.generation)
}
