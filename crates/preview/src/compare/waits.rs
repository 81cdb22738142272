//! What would be left waiting or held, in the controllers' own words where they have any.

use std::collections::BTreeSet;

use flotilla_api::{
    Condition, KindRules, ORDERED, ObjectId, OverridePolicy, PropagationPolicy, Reason,
    ResourceBinding, ResourceInterpreterCustomization, Work, conditions, names, unorder_command,
};
use flotilla_interpreter::Interpreter;
use flotilla_model::Event;
use flotilla_runtime::{Kind, Site, Typed};
use serde::Deserialize;
use serde_json::Value;

use crate::Wait;
use crate::copies::{Place, places_of, works};
use crate::edits::Edits;
use crate::run::Outcome;

/// The conditions that tell of a wait, each with the status at which it does.
const ON_BINDINGS: [(&str, &str); 5] = [
    (conditions::WAITING, "True"),
    (conditions::SCHEDULED, "False"),
    (conditions::RENDERED, "False"),
    (conditions::MOVING, "True"),
    (conditions::ROLLED_OUT, "False"),
];
const ON_POLICIES: [(&str, &str); 2] = [(conditions::READY, "False"), ("FieldsIgnored", "True")];

/// The waits that are new, and those of the edited objects themselves.
pub(super) fn caused_by(edits: &Edits, without: &Outcome, with: &Outcome) -> Vec<Wait> {
    let edited: BTreeSet<ObjectId> = edits.all.iter().map(|it| it.target.id()).collect();
    let (anyway, mut waits) = (all(without), all(with));
    waits.retain(|wait| edited.contains(&wait.object) || !anyway.contains(wait));

    let bound: BTreeSet<ObjectId> = bindings(with).map(|(id, _)| id).collect();
    let is_template = |id: &ObjectId| {
        !id.group.ends_with("karmada.io")
            && !id.is_namespace()
            && !names::is_reserved_namespace(&id.namespace)
    };
    let applied = edits.all.iter().filter(|edit| edit.after.is_some());
    for id in applied.map(|edit| edit.target.id()) {
        if is_template(&id) && !bound.contains(&id) {
            let message = "no policy claims it, so it reaches no cluster";
            waits.insert(Wait::of(id, Reason::NoPolicy, message));
        }
    }
    waits.into_iter().collect()
}

fn all(outcome: &Outcome) -> BTreeSet<Wait> {
    let mut waits = BTreeSet::new();
    // A binding's `Moving` only repeats what is said of its copies.
    let mut explained = BTreeSet::new();
    for (place, blocked) in &outcome.journal.blocked {
        let (reason, message) = blocked.cause();
        waits.insert(Wait::at(place, reason, message));
    }
    for (_, stored) in outcome.hub.list(&Site::Hub, works()) {
        let Ok(work) = Work::deserialize(&stored.value) else {
            continue;
        };
        waits.extend(for_refused_dependencies(&work, outcome));
        if let Some(message) = held(&work) {
            explained.extend(work.origin().map(|origin| origin.template.id()));
            for place in places_of(&work) {
                waits.insert(Wait::at(&place, Reason::RemovalHeld, &message));
            }
        }
    }
    for (template, binding) in bindings(outcome) {
        for found in conditions_among(binding, &ON_BINDINGS) {
            if found.type_ != conditions::MOVING || !explained.contains(&template) {
                waits.insert(Wait::told_by(&found, template.clone()));
            }
        }
    }
    waits.extend(for_successors(outcome));
    let policies = (PropagationPolicy::kinds().iter())
        .chain(OverridePolicy::kinds())
        .chain(ResourceInterpreterCustomization::kinds());
    for (at, policy) in policies.flat_map(|kind| outcome.hub.list(&Site::Hub, kind)) {
        for found in conditions_among(&policy.value, &ON_POLICIES) {
            waits.insert(Wait::told_by(&found, at.id()));
        }
    }
    waits
}

/// Members are taken to accept everything, but what one refuses now holds back what needs it.
fn for_refused_dependencies(work: &Work, outcome: &Outcome) -> Option<Wait> {
    let (place, origin) = (places_of(work).next()?, work.origin()?);
    let manifest = work.manifest()?;
    let is_unordered = manifest["metadata"]["annotations"][ORDERED] == "false";
    if is_unordered || !outcome.journal.changed_at.contains_key(&place) {
        return None;
    }
    let interpreter = Interpreter::new(KindRules {
        api_version: origin.template.api_version.clone(),
        kind: origin.template.kind.clone(),
        ..KindRules::default()
    });
    let optional = interpreter
        .optional_dependencies(manifest)
        .unwrap_or_default();
    let (needed, refusal) = outcome.journal.refusals.iter().find(|(at, _)| {
        let mut required = origin.references().filter(|it| !optional.contains(it));
        at.cluster == place.cluster
            && required.any(|it| it.selects(&at.object, &Default::default()))
            && !outcome.journal.occupied.contains(at)
    })?;
    let message = format!(
        "a new revision waits for {}, which is refused ({refusal}). To send it all the same, run `{}`",
        needed.object,
        unorder_command(&origin.template.id())
    );
    Some(Wait::at(&place, Reason::DependencyRefused, &message))
}

fn held(work: &Work) -> Option<String> {
    let mark = work.mark()?;
    Some(format!("{}, but {}", mark.reason, mark.why_held(work)?))
}

/// The templates that waited for a deleted policy's successor. The wait is over when the run ends,
/// but it is told, since a person can still use it to undo the deletion.
fn for_successors(outcome: &Outcome) -> impl Iterator<Item = Wait> {
    outcome.hub.events().iter().filter_map(|event| {
        let binding = match event {
            Event::Changed(change) if change.target.kind.is::<ResourceBinding>() => {
                &change.after.value
            }
            _ => return None,
        };
        let found = conditions_among(binding, &[(conditions::WAITING, "True")]).pop();
        let found = found.filter(|it| it.reason == Reason::PolicyDeleted)?;
        Some(Wait::told_by(&found, template_of(binding)?))
    })
}

/// Each with its template.
pub(super) fn bindings(outcome: &Outcome) -> impl Iterator<Item = (ObjectId, &Value)> {
    let list = move |kind: &'static Kind| outcome.hub.list(&Site::Hub, kind);
    let all = ResourceBinding::kinds().iter().flat_map(list);
    all.filter_map(|(_, stored)| Some((template_of(&stored.value)?, &stored.value)))
}

fn template_of(binding: &Value) -> Option<ObjectId> {
    let resource = flotilla_api::ResourceRef::deserialize(&binding["spec"]["resource"]);
    Some(resource.ok()?.id())
}

fn conditions_among(object: &Value, wanted: &[(&str, &str)]) -> Vec<Condition> {
    let listed = Vec::<Condition>::deserialize(&object["status"]["conditions"]);
    let mut found = listed.unwrap_or_default();
    found.retain(|it| wanted.contains(&(it.type_.as_str(), it.status.as_str())));
    found
}

impl Wait {
    fn of(object: ObjectId, reason: Reason, message: &str) -> Self {
        Self {
            cluster: None,
            reason: reason.to_string(),
            message: message.to_owned(),
            object,
        }
    }

    fn at(place: &Place, reason: Reason, message: &str) -> Self {
        Self {
            cluster: Some(place.cluster.clone()),
            ..Self::of(place.object.clone(), reason, message)
        }
    }

    fn told_by(condition: &Condition, object: ObjectId) -> Self {
        Self::of(object, Reason::of(condition), &condition.message)
    }
}
