//! The status of ResourceInterpreterCustomizations.

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{
    Condition, ObjectId, ResourceBinding, ResourceInterpreterCustomization as Customization, Work,
    group_of,
};
use flotilla_interpreter::{Operation, check_scripts};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Typed, Unknown, View, Write};

use super::{Finding, PACE, report};
use crate::watches::own_key;

pub(crate) struct CustomizationStatus;

impl Controller for CustomizationStatus {
    fn name(&self) -> &'static str {
        "customization-status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Customization>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        own_key::<Customization>(feed, object)
    }

    fn pace(&self) -> Duration {
        PACE
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(scripts) = view.get::<Customization>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        let problem = match check_scripts(&scripts) {
            Err(error) => Some(Finding::new("CompileFailed", error.to_string())),
            Ok(()) => wrong_target(view, &scripts)?
                .or(overlap(view, &scripts)?)
                .or(failure(view, &scripts)?),
        };
        let verdict = problem.map_or_else(
            || {
                Ok(Finding::new(
                    "Valid",
                    "the scripts compile, and none is failing",
                ))
            },
            Err,
        );
        let mut after = (*scripts).clone();
        report(
            &mut after.status,
            &verdict,
            scripts.metadata.generation,
            view.now(),
        );
        Ok(Plan::of(Write::status(&*scripts, &after)))
    }
}

/// Templates are read in the hub's preferred version, so scripts for another are never run.
fn wrong_target(view: View<'_>, scripts: &Customization) -> Result<Option<Finding>, Unknown> {
    let (api_version, kind) = (&scripts.spec.target.api_version, &scripts.spec.target.kind);
    Ok(match lookup::hub_kind(view, group_of(api_version), kind)? {
        None => Some(Finding::new(
            "UnknownKind",
            format!("the hub does not serve {kind} in {api_version}"),
        )),
        Some(preferred) if preferred.api_version() != api_version => Some(Finding::new(
            "VersionNotPreferred",
            format!(
                "the hub serves {kind} as {}, so scripts for {api_version} are never run: change spec.target.apiVersion",
                preferred.api_version()
            ),
        )),
        Some(_) => None,
    })
}

fn overlap(view: View<'_>, scripts: &Customization) -> Result<Option<Finding>, Unknown> {
    let (target, name) = (
        &scripts.spec.target,
        scripts.metadata.name.as_deref().unwrap_or_default(),
    );
    let shared_with = |other: &Arc<Customization>| {
        let other_name = other
            .metadata
            .name
            .as_deref()
            .filter(|other| *other != name)?;
        let both_define = |operation: &Operation| {
            [scripts, other]
                .iter()
                .all(|it| operation.source(&it.spec.customizations).is_some())
        };
        // The dependencies of several scripts add up.
        let operation = Operation::ALL
            .into_iter()
            .filter(|it| *it != Operation::GetDependencies)
            .find(both_define)?;
        let message = format!(
            "{other_name} also defines {operation} for this kind, and the one in {} is used: remove one",
            name.min(other_name)
        );
        Some(Finding::new("DuplicateOperation", message))
    };
    Ok(lookup::rules(view, &target.api_version, &target.kind)?
        .scripts
        .iter()
        .find_map(shared_with))
}

/// Whoever runs a script quotes its error on the binding or the Work, even from another process.
fn failure(view: View<'_>, scripts: &Customization) -> Result<Option<Finding>, Unknown> {
    let (target, name) = (
        &scripts.spec.target,
        scripts.metadata.name.as_deref().unwrap_or_default(),
    );
    let of_kind = lookup::OfKind {
        group: group_of(&target.api_version),
        kind: &target.kind,
    };
    let blame = format!("ResourceInterpreterCustomization {name}: ");
    let quote = |template: ObjectId, conditions: &[Condition]| {
        let (_, error) = conditions
            .iter()
            .find_map(|condition| condition.message.split_once(&blame))?;
        Some(Finding::new(
            "ScriptFailed",
            format!("on {template}: {error}"),
        ))
    };
    let on_binding = mentioning::<ResourceBinding>(view, of_kind, &blame)?.find_map(|binding| {
        quote(
            binding.spec.resource.id(),
            &binding.status.as_ref()?.conditions,
        )
    });
    let on_work = mentioning::<Work>(view, of_kind, &blame)?.find_map(|work| {
        quote(
            work.origin()?.template.id(),
            &work.status.as_ref()?.conditions,
        )
    });
    Ok(on_binding.or(on_work))
}

/// Decodes only the objects that hold the text.
fn mentioning<T: Typed>(
    view: View<'_>,
    of_kind: lookup::OfKind<'_>,
    text: &str,
) -> Result<impl Iterator<Item = Arc<T>>, Unknown> {
    let mut objects = Vec::new();
    for feed in Feed::of::<T>() {
        objects.extend(view.objects_by_index(&feed, of_kind)?);
    }
    objects.retain(|object| object.json().contains(text));
    Ok(objects.into_iter().filter_map(|object| object.typed().ok()))
}
