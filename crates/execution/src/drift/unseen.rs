//! The changes to a copy that take no field from its owner: a null that is filled with a map or a
//! list, and a new order of list items.

use flotilla_runtime::Object;
use serde_json::Value;

/// What a copy has in such places, where that is not what its manifest has.
pub(crate) fn unseen_changes(manifest: &Value, copy: &Object) -> Vec<Value> {
    let mut found = Vec::new();
    if can_hide_a_change(manifest)
        && let Ok(live) = copy.value()
    {
        collect(manifest, &live, &mut found);
    }
    found
}

fn can_hide_a_change(wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.values().any(can_hide_a_change),
        Value::Array(items) => {
            (items.len() > 1 && are_named(items)) || items.iter().any(can_hide_a_change)
        }
        _ => false,
    }
}

fn are_named(items: &[Value]) -> bool {
    items.iter().all(|item| item["name"].is_string())
}

fn collect(wanted: &Value, live: &Value, found: &mut Vec<Value>) {
    match (wanted, live) {
        (Value::Null, Value::Object(_) | Value::Array(_)) => found.push(live.clone()),
        (Value::Object(fields), Value::Object(_)) => {
            (fields.iter()).for_each(|(name, value)| collect(value, &live[name], found));
        }
        (Value::Array(items), Value::Array(theirs)) => {
            let is_named = are_named(items);
            let find = |(index, item): (usize, &Value)| match is_named {
                true => theirs.iter().position(|it| it["name"] == item["name"]),
                false => Some(index),
            };
            let positions: Vec<Option<usize>> = items.iter().enumerate().map(find).collect();
            if !positions.iter().flatten().is_sorted() {
                found.push(theirs.iter().map(|it| it["name"].clone()).collect());
            }
            for (item, position) in items.iter().zip(positions) {
                (position.into_iter()).for_each(|at| collect(item, &live[at], found));
            }
        }
        _ => {}
    }
}
