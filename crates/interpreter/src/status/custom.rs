//! The status of custom resources, by the conventions that most operators follow.

use flotilla_api::Definition;
use serde_json::{Map, Value};

use super::conditions::{self, reports_failure};
use super::fleet::{Fleet, Member, Stages, rescale};
use crate::health::as_generation;
use crate::json::{Json, follow, is_empty, keys_of};
use crate::reflect::{BEHIND, WANTED};

const MARKS: [&str; 2] = [BEHIND, WANTED];

/// Where in a status the scale subresource has its count.
pub(super) fn scale_keys(definition: &Definition) -> Option<Vec<&str>> {
    match keys_of(&definition.scale.as_ref()?.status_replicas).as_slice() {
        ["status", keys @ ..] => Some(keys.to_vec()),
        _ => None,
    }
}

/// Only what the CRD's schema is known to admit is written: above all, what a member reports.
pub(crate) fn aggregate(template: &Value, definition: &Definition, fleet: &Fleet) -> Option<Value> {
    let old = &template["status"];
    let has_status = |member: &&Member| member.status().is_object();
    let reporting: Vec<_> = fleet.present().filter(has_status).collect();
    let worst = (reporting.iter()).min_by_key(|it| (!reports_failure(it), !it.target));
    let mut status = Value::Object(match worst {
        Some(worst) => fields(definition, fleet, worst),
        None => old.as_object().cloned().unwrap_or_default(),
    });
    status.drop_keys("", &MARKS);
    let samples = || (reporting.iter().map(|member| member.status())).chain([old]);
    counts(&mut status, definition, fleet, &Vec::from_iter(samples()));

    let mut merged = conditions::merged(old, fleet);
    let has_answered = |member: &Member| {
        member.current && member.ready && (reporting.is_empty() || member.is_up_to_date())
    };
    let is_worth_saying =
        !reporting.is_empty() || fleet.obstacle.is_some() || fleet.stages != Stages::Done;
    if definition.takes_conditions
        && is_worth_saying
        && !fleet.all_targets(has_answered)
        && (definition.required_status.iter()).all(|it| it == "conditions" || !status[it].is_null())
    {
        conditions::hold(&mut merged, &fleet.waiting_for(has_answered), old, fleet);
    }
    if !merged.is_empty() || (status["conditions"].is_array() && !reporting.is_empty()) {
        status.put(&["conditions"], merged.into());
    } else if status["conditions"].is_array() {
        status.drop_keys("", &["conditions"]);
    }

    let mut generations = samples().map(|status| &status["observedGeneration"]);
    if let Some(sample) = generations.find(|it| as_generation(it).is_some()) {
        status.put(&["observedGeneration"], sample.clone());
    }
    let is_observed = fleet.all_targets(Member::is_up_to_date);
    let observed = (template.count("/metadata/generation") - i64::from(!is_observed)).max(0);
    set_generation(&mut status, observed);
    for condition in status.items_mut("/conditions") {
        set_generation(condition, observed);
    }
    (old.is_object() || !is_empty(&status)).then_some(status)
}

/// The fields to take from the member that is worst off. If it is failing, that is all of them.
/// Otherwise nothing tells which of two values is the worse, so only those are taken that every
/// target agrees on, or that the schema requires.
fn fields(definition: &Definition, fleet: &Fleet, source: &Member) -> Map<String, Value> {
    let mut fields = source.status().as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| {
        reports_failure(source)
            || definition.required_status.contains(key)
            || fleet.targets().all(|member| member.status()[key] == *value)
    });
    fields
}

fn counts(status: &mut Value, definition: &Definition, fleet: &Fleet, samples: &[&Value]) {
    let scale = scale_keys(definition);
    let scaled = |member: &Member, keys: &[&str]| {
        let count = follow(member.status(), keys).count("");
        match (member.status()[WANTED].as_i64(), member.share) {
            (Some(wanted), Some(share)) => rescale(count, wanted, share),
            _ => count,
        }
    };
    let counted = fleet.counted(|member| {
        let all = scale.as_deref().unwrap_or(&["replicas"]);
        let counts = [&["readyReplicas"], &["updatedReplicas"], all];
        (
            member.ready && member.is_up_to_date() && !reports_failure(member),
            counts.map(|keys| scaled(member, keys)),
        )
    });
    let mut sum = |keys: &[&str], counts: fn(&Member) -> bool| {
        let mut values = samples.iter().map(|status| follow(status, keys));
        if values.find(|it| !it.is_null()).is_some_and(Value::is_i64) {
            let share = |member: &Member| i64::from(counts(member)) * scaled(member, keys);
            status.put(keys, counted.total(share).into());
        }
    };
    sum(&["replicas"], |member| member.is_present());
    if let Some(keys) = &scale {
        sum(keys, |member| member.is_present());
    }
    sum(&["updatedReplicas"], |member| member.is_up_to_date());
    for field in ["readyReplicas", "availableReplicas"] {
        sum(&[field], |member| member.ready);
    }
}

/// Replaces a member's generation, which means nothing on the hub, and keeps its type.
fn set_generation(place: &mut Value, generation: i64) {
    let observed = place.get_mut("observedGeneration");
    match observed.filter(|it| as_generation(it).is_some()) {
        Some(Value::String(text)) => *text = generation.to_string(),
        Some(number) => *number = generation.into(),
        None => {}
    }
}

/// What an `AggregateStatus` script is given. A lost cluster's item has no status, so that its
/// last counts are not summed.
pub(crate) fn script_items(fleet: &Fleet) -> Value {
    let item = |member: &Member| {
        let mut item = serde_json::to_value(member.item).unwrap_or_default();
        item.drop_keys("/status", &MARKS);
        if !member.ready {
            item.drop_keys("", &["status"]);
            item.put(&["health"], "Unknown".into());
        }
        item
    };
    match fleet.members {
        [] => Value::Null,
        members => members.iter().map(item).collect(),
    }
}

/// A script cannot tell which revision a report describes, so its `observedGeneration` counts
/// only while every target reports on the present one, and never runs ahead of the template.
pub(crate) fn guard_generation(status: &mut Value, template: &Value, fleet: &Fleet) {
    let Some(claimed) = as_generation(&status["observedGeneration"]) else {
        return;
    };
    let generation = template.count("/metadata/generation");
    let observed = if fleet.all_targets(|member| member.current && !member.status().is_null()) {
        claimed.min(generation)
    } else {
        let before = as_generation(template.at("/status/observedGeneration"));
        before.unwrap_or(0).min(generation - 1).max(0)
    };
    set_generation(status, observed);
}
