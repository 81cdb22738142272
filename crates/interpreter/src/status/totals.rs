//! What really runs in the whole fleet, whatever the template's status makes of it.

use std::collections::BTreeMap;

use flotilla_api::Definition;

use super::custom::scale_keys;
use super::fleet::{Fleet, Member};
use crate::json::{Json, follow};

const PRESENT: [&str; 8] = [
    "replicas",
    "desiredReplicas",
    "currentReplicas",
    "desiredNumberScheduled",
    "succeeded",
    "failed",
    "desiredHealthy",
    "expectedPods",
];
const UPDATED: [&str; 2] = ["updatedReplicas", "updatedNumberScheduled"];
const SERVING: [&str; 7] = [
    "readyReplicas",
    "availableReplicas",
    "numberReady",
    "numberAvailable",
    "active",
    "currentHealthy",
    "disruptionsAllowed",
];

pub(crate) fn totals(definition: Option<&Definition>, fleet: &Fleet) -> BTreeMap<String, i64> {
    let mut totals = BTreeMap::new();
    let mut add = |name: &str, keys: &[&str], counts: fn(&Member) -> bool| {
        let is_reported = |member: &Member| follow(member.status(), keys).is_i64();
        let count = |it: &Member| i64::from(counts(it)) * follow(it.status(), keys).count("");
        if fleet.members.iter().any(is_reported) {
            totals.insert(name.to_owned(), fleet.total(count));
        }
    };
    if let Some(keys) = definition.and_then(scale_keys) {
        add("replicas", &keys, |member| member.is_present());
    }
    for field in PRESENT {
        add(field, &[field], |member| member.is_present());
    }
    for field in UPDATED {
        add(field, &[field], |member| member.is_up_to_date());
    }
    for field in SERVING {
        add(field, &[field], |member| member.ready);
    }
    totals
}
