//! The `managedFields` of a copy that is written whole.
//!
//! A server gives the writer of such an object only the fields that change. So the write names the
//! others itself, and Flotilla owns all of its manifest as it would after an apply.

use flotilla_api::keys;
use flotilla_runtime::FIELD_MANAGER;
use serde_json::{Map, Value, json};

use super::owners::Owners;

pub(super) fn managers(wanted: &Value, live: &Value) -> Value {
    let mut fields = claim(wanted, live, &Owners::of(live)).unwrap_or_default();
    fields.retain(|name, _| !matches!(name.as_str(), "f:apiVersion" | "f:kind" | "f:status"));
    if let Some(Value::Object(metadata)) = fields.get_mut("f:metadata") {
        let identity = ["f:name", "f:namespace", "f:uid", "f:resourceVersion"];
        metadata.retain(|name, _| !identity.contains(&name.as_str()));
    }
    fields.retain(|name, below| name != "f:metadata" || *below != json!({}));
    let ours = json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": wanted["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    let others = entries(live).filter(|entry| entry["manager"] != FIELD_MANAGER);
    others.cloned().chain([ours]).collect()
}

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    let all = live["metadata"]["managedFields"].as_array();
    all.into_iter().flatten()
}

/// What `wanted` has of the fields of `live`. `None` for nothing.
fn claim<'a>(wanted: &Value, live: &'a Value, owners: &Owners<'a>) -> Option<Map<String, Value>> {
    let mut set = Map::new();
    match (wanted, live) {
        _ if owners.is_atomic(live) => return Some(set),
        (Value::Object(fields), Value::Object(theirs)) if !fields.is_empty() => {
            for (name, value) in fields.iter().filter(|it| theirs.contains_key(it.0)) {
                let below = claim(value, &live[name], &owners.of_field(live, name));
                set.extend(below.map(|below| (format!("f:{name}"), below.into())));
            }
        }
        (Value::Array(items), Value::Array(_)) => {
            let list = owners.of_items(live);
            for (item, position) in items.iter().zip(list.pair(items)) {
                let theirs = list.at(position);
                if theirs.is_null() {
                    continue;
                }
                // Items that share a key are owned together, as one value.
                let is_whole = list.is_repeated(theirs) || list.repeats(item, items);
                let below = claim(item, theirs, &list.owners(theirs)).filter(|_| !is_whole);
                let below = with_itself(below.unwrap_or_default());
                set.insert(list.entry(theirs), below.into());
            }
        }
        _ => return Some(set),
    }
    match set.is_empty() {
        true => None,
        false if owners.is_held_by_us() => Some(with_itself(set)),
        false => Some(set),
    }
}

fn with_itself(mut set: Map<String, Value>) -> Map<String, Value> {
    if !set.is_empty() {
        set.insert(".".to_owned(), json!({}));
    }
    set
}

/// Whether an apply would leave fields behind that the manifest drops: those that Flotilla wrote
/// in another way, or any at all of an object that has no record of its managers.
pub(crate) fn has_unapplied_fields(live: &Value) -> bool {
    fn has_any(set: &Value) -> bool {
        let mut below = set.as_object().into_iter().flatten();
        below.any(|(entry, set)| match entry.strip_prefix("f:") {
            Some("metadata" | "labels" | "annotations") => has_any(set),
            // Releasing a copy, and taking it back, writes these.
            Some(keys::HUB | keys::CREATED | keys::RELEASED) | None => false,
            Some(_) => true,
        })
    }
    let is_our_update =
        |entry: &&Value| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update";
    let mut updates = entries(live).filter(is_our_update);
    entries(live).next().is_none() || updates.any(|entry| has_any(&entry["fieldsV1"]))
}
