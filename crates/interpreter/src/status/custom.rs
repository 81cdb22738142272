//! The status of custom resources, by the conventions that most operators follow.

use flotilla_api::{Definition, Health};
use serde_json::Value;

use super::draft::{Draft, Verdict};
use super::fleet::{Fleet, Member, names};
use super::reflect::BEHIND;
use crate::health::is_behind;
use crate::json::{Json, follow, keys_of};

/// Counts that mean the same in every workload operator, and which only a Ready cluster adds to.
const SERVING: [&str; 2] = ["readyReplicas", "availableReplicas"];

/// Notes on a reflected status that the operator has not yet seen the copy's generation.
pub(crate) fn mark_if_behind(reflected: &mut Value, copy: &Value) {
    if is_behind(copy) {
        reflected.put(&[BEHIND], true.into());
    }
}

/// Only fields that a member reports are written, since the CRD's schema admits no others.
pub(crate) fn aggregate(template: &Value, definition: &Definition, fleet: &Fleet) -> Option<Value> {
    let reporting: Vec<_> = fleet
        .present()
        .filter(|member| member.status().is_object())
        .collect();
    let mut status = match reporting.as_slice() {
        [] if template["status"].is_object() => template["status"].clone(),
        [] => return None,
        [only] => only.status().clone(),
        [first, rest @ ..] => agreed(first, rest),
    };
    status.drop_keys("", &[BEHIND]);

    let is_reported = |keys: &[&str]| {
        let mut statuses = reporting
            .iter()
            .map(|member| member.status())
            .chain([&template["status"]]);
        statuses.any(|status| follow(status, keys).is_i64())
    };
    let mut sum = |keys: &[&str], counts: &dyn Fn(&Member) -> bool| {
        if is_reported(keys) {
            let share = |member: &Member| {
                follow(member.status(), keys)
                    .as_i64()
                    .filter(|_| counts(member))
                    .unwrap_or(0)
                    .max(0)
            };
            status.put(keys, fleet.total(share).into());
        }
    };
    sum(&["replicas"], &|member| member.is_present());
    if let Some(scale) = &definition.scale
        && let ["status", keys @ ..] = keys_of(&scale.status_replicas).as_slice()
    {
        sum(keys, &|member| member.is_present());
    }
    sum(&["updatedReplicas"], &|member| member.is_up_to_date());
    for field in SERVING {
        sum(&[field], &|member| member.ready);
    }

    if let Some(ready) = ready_condition(template, fleet, &reporting) {
        let mut conditions = status.list("/conditions").to_vec();
        match conditions
            .iter_mut()
            .find(|condition| condition["type"] == "Ready")
        {
            Some(condition) => *condition = ready,
            None => conditions.push(ready),
        }
        status.put(&["conditions"], conditions.into());
    }
    if is_reported(&["observedGeneration"]) {
        status.put(&["observedGeneration"], 0.into());
    }
    map_generations(&mut status, template, fleet);
    Some(status)
}

/// The fields on which every member agrees.
fn agreed(first: &Member, rest: &[&Member]) -> Value {
    let fields = first.status().as_object().into_iter().flatten();
    fields
        .filter(|(key, value)| {
            *key != "conditions" && rest.iter().all(|member| member.status()[*key] == **value)
        })
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn ready_condition(template: &Value, fleet: &Fleet, reporting: &[&Member]) -> Option<Value> {
    let mut statuses = reporting
        .iter()
        .map(|member| member.status())
        .chain([&template["status"]]);
    let sample = statuses.find_map(|status| status.condition("Ready"))?;
    let speaks_for_all = |only: &Member| {
        fleet.all_targets(|member| {
            member.name() == only.name() && member.ready && member.is_up_to_date()
        })
    };
    if let [only] = reporting
        && speaks_for_all(only)
        && only.status().condition("Ready").is_some()
    {
        return Some(sample.clone());
    }

    let is_ready = |member: &Member| {
        member.ready
            && member.is_up_to_date()
            && member.status().holds("Ready")
            && member.item.health != Health::Unhealthy
    };
    let verdict = if fleet.all_targets(is_ready) {
        Verdict::yes("Ready", "Ready in every cluster.")
    } else {
        match names(fleet.targets().filter(|member| !is_ready(member))).as_str() {
            "" => Verdict::no(
                "NotPlaced",
                "Waiting to be placed; the ResourceBinding says why.",
            ),
            clusters => Verdict::no("NotReady", format!("Not ready in {clusters}.")),
        }
    };
    let mut condition = Draft::new(template, fleet)
        .set_condition("Ready", verdict)?
        .take();
    // Follow the shape of the operator's own condition, which is what its schema accepts.
    condition
        .as_object_mut()?
        .retain(|key, _| sample.get(key).is_some());
    let old = template["status"].condition("Ready").unwrap_or(sample);
    for (key, value) in sample.as_object()? {
        if condition.get(key).is_none() {
            condition.put(&[key], old.get(key).unwrap_or(value).clone());
        }
    }
    Some(condition)
}

/// Replaces the members' generations, which mean nothing on the hub, with the template's.
fn map_generations(status: &mut Value, template: &Value, fleet: &Fleet) {
    let old = &template["status"];
    let generation = template.count("/metadata/generation");
    let is_observed = fleet.all_targets(Member::is_up_to_date);
    let map = |place: &mut Value, old: &Value| {
        if let Some(observed) = place.get_mut("observedGeneration") {
            *observed = if is_observed {
                generation
            } else {
                old.count("/observedGeneration")
            }
            .into();
        }
    };
    map(status, old);
    for condition in status.items_mut("/conditions") {
        let old = old
            .condition(condition.text("/type"))
            .unwrap_or(&Value::Null);
        map(condition, old);
    }
}

/// What an `AggregateStatus` script is given. A lost cluster's item has no status, so that its
/// last counts are not summed.
pub(crate) fn script_items(fleet: &Fleet) -> Value {
    let item = |member: &Member| {
        let mut item = serde_json::to_value(member.item).unwrap_or_default();
        item.drop_keys("/status", &[BEHIND]);
        if !member.ready {
            item.drop_keys("", &["status"]);
            item.put(&["health"], "Unknown".into());
        }
        item
    };
    if fleet.members.is_empty() {
        Value::Null
    } else {
        fleet.members.iter().map(item).collect()
    }
}

/// A script cannot tell which revision a report describes, so its `observedGeneration` counts
/// only once every target reports on the present one, and never runs ahead of the template.
pub(crate) fn guard_generation(status: &mut Value, template: &Value, fleet: &Fleet) {
    let Some(claimed) = status["observedGeneration"].as_i64() else {
        return;
    };
    let observed = if fleet.all_targets(|member| member.current && !member.status().is_null()) {
        claimed.min(template.count("/metadata/generation"))
    } else {
        template.count("/status/observedGeneration")
    };
    status.put(&["observedGeneration"], observed.into());
}
