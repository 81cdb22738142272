//! The status of ResourceInterpreterCustomizations.

use std::sync::Arc;

use flotilla_api::{
    Condition, ObjectId, Reason, ResourceBinding,
    ResourceInterpreterCustomization as Customization, Work, group_of,
};
use flotilla_interpreter::{Error, Operation, check_scripts};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Memo, PerObject, Plan, Typed, Unknown, View, Write};

use super::ready::{Finding, PACE};

pub(crate) fn customization_status() -> impl Controller {
    let mut controller = PerObject::new("customization-status", plan);
    controller.pace = PACE;
    controller
}

fn plan(scripts: &Customization, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    let name = scripts.metadata.name.as_deref().unwrap_or_default();
    let problem = match check_scripts(scripts) {
        Err(error) => Some(Finding::new(Reason::CompileFailed, error.to_string())),
        Ok(()) => wrong_target(view, scripts)?
            .or(overlap(view, name, scripts)?)
            .or(failure(view, name, scripts)?),
    };
    let valid = Finding::new(Reason::Valid, "the scripts compile, and none is failing");
    let (mut after, generation) = (scripts.clone(), scripts.metadata.generation);
    let status = after.status.get_or_insert_default();
    status.observed_generation = generation.unwrap_or_default();
    (problem.unwrap_or(valid)).write(&[], &mut status.conditions, generation, view.now());
    Ok(Plan::of(Write::status(scripts, &after)))
}

/// Templates are read in the hub's preferred version, so scripts for another are never run.
fn wrong_target(view: View<'_>, scripts: &Customization) -> Result<Option<Finding>, Unknown> {
    let (api_version, kind) = (&scripts.spec.target.api_version, &scripts.spec.target.kind);
    let Some(served) = lookup::hub_kind(view, group_of(api_version), kind)? else {
        let message = format!("the hub does not serve {kind} in {api_version}");
        return Ok(Some(Finding::new(Reason::UnknownKind, message)));
    };
    let preferred = served.api_version();
    let message = format!(
        "the hub serves {kind} as {preferred}, so scripts for {api_version} are never run: change spec.target.apiVersion"
    );
    Ok((preferred != api_version).then(|| Finding::new(Reason::VersionNotPreferred, message)))
}

/// Another customization that defines one of the same operations.
fn overlap(view: View<'_>, name: &str, own: &Customization) -> Result<Option<Finding>, Unknown> {
    let shared_with = |other: &Arc<Customization>| {
        let other_name = other.metadata.name.as_deref().filter(|it| *it != name)?;
        // The dependencies of several scripts add up.
        let operation = Operation::ALL.into_iter().find(|operation| {
            let defines = |it: &Customization| operation.source(&it.spec.customizations).is_some();
            *operation != Operation::GetDependencies && defines(own) && defines(other)
        })?;
        let message = format!(
            "{other_name} also defines {operation} for this kind, and the one in {} is used: remove one",
            name.min(other_name)
        );
        Some(Finding::new(Reason::DuplicateOperation, message))
    };
    let rules = lookup::rules(view, &own.spec.target.api_version, &own.spec.target.kind)?;
    Ok(rules.scripts.iter().find_map(shared_with))
}

/// Whoever runs a script quotes its error on the binding or the Work, even from another process.
fn failure(view: View<'_>, name: &str, own: &Customization) -> Result<Option<Finding>, Unknown> {
    let prefix = Error::script_prefix(name);
    let quote = |template: ObjectId, all: &[Condition]| {
        let (_, error) = all.iter().find_map(|it| it.message.split_once(&prefix))?;
        let message = format!("on {template}: {error}");
        Some(Finding::new(Reason::ScriptFailed, message))
    };
    let on_binding = mentioning::<ResourceBinding>(view, own, &prefix)?
        .find_map(|binding| quote(binding.spec.resource.id(), binding.conditions()));
    let on_work = mentioning::<Work>(view, own, &prefix)?
        .find_map(|work| quote(work.origin()?.template.id(), work.conditions()));
    Ok(on_binding.or(on_work))
}

/// The bindings or Works of the scripts' kind that hold this text. Only those are decoded.
fn mentioning<T: Typed>(
    view: View<'_>,
    scripts: &Customization,
    text: &str,
) -> Result<impl Iterator<Item = Arc<T>>, Unknown> {
    let (target, mut objects) = (&scripts.spec.target, Vec::new());
    let (group, kind) = (group_of(&target.api_version), &target.kind);
    for feed in Feed::of::<T>() {
        objects.extend(view.objects_by_index(&feed, lookup::OfKind { group, kind })?);
    }
    objects.retain(|object| object.json().contains(text));
    Ok(objects.into_iter().filter_map(|object| object.typed().ok()))
}
