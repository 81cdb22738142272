//! The three-way merge of `kubectl apply`, as a JSON merge patch.

use flotilla_api::{drop_nulls, keys};
use flotilla_model::Position;
use flotilla_runtime::Kind;
use serde_json::{Map, Value, json};

use crate::input::unexport;

/// Sets what is `written`, and drops what was last applied and no longer is.
pub(super) fn patch(kind: &Kind, live: &Value, written: &Value) -> Value {
    let record = live["metadata"]["annotations"][keys::LAST_APPLIED].as_str();
    let mut last = record.and_then(|json| serde_json::from_str(json).ok());
    last.iter_mut().for_each(unexport);
    let mut written = written.clone();
    // kubectl always writes its record there, so the map itself is never dropped.
    if record.is_some() && written["metadata"]["annotations"].is_null() {
        written["metadata"]["annotations"] = json!({});
    }
    let last = last.unwrap_or_default();
    value(Position::root(kind), live, &last, &written)
}

fn value(at: Position<'_>, live: &Value, last: &Value, written: &Value) -> Value {
    match (live, written, at.item_key()) {
        (Value::Object(_), Value::Object(fields), _) => map(at, live, last, fields),
        (Value::Array(live), Value::Array(written), Some([key, ..])) => {
            let last = last.as_array().map_or(&[][..], Vec::as_slice);
            list(at, key, live, last, written)
        }
        _ => written.clone(),
    }
}

fn map(at: Position<'_>, live: &Value, last: &Value, written: &Map<String, Value>) -> Value {
    let dropped = |from: &Value| -> Map<String, Value> {
        let fields = from.as_object().into_iter().flatten();
        let gone = fields.filter(|(name, _)| !written.contains_key(*name));
        gone.map(|(name, _)| (name.clone(), Value::Null)).collect()
    };
    let mut patch = dropped(last);
    for (name, field) in written {
        let merged = value(at.field(name), &live[name], &last[name], field);
        patch.insert(name.clone(), merged);
    }
    // Of a strategy or a volume, only the fields that are written may stay.
    let is_one_of_many = at.is_built_in && matches!(at.names, ["spec", "strategy" | "volumes"]);
    if is_one_of_many && patched(live, &patch.clone().into()) != *live {
        patch.extend(dropped(live));
    }
    patch.into()
}

/// A merge patch replaces a list, so this is all of it. Items that others added stay.
fn list(at: Position<'_>, key: &str, live: &[Value], last: &[Value], written: &[Value]) -> Value {
    let find = |list: &[Value], item: &Value| {
        let protocol = |it: &Value| it["protocol"].as_str().unwrap_or("TCP").to_owned();
        let is_it = |it: &&Value| it[key] == item[key] && protocol(it) == protocol(item);
        list.iter().find(is_it).cloned()
    };
    let merged = |item: &Value| match find(live, item) {
        Some(live) => {
            let last = find(last, item).unwrap_or_default();
            patched(&live, &value(at, &live, &last, item))
        }
        None => item.clone(),
    };
    let mut items: Vec<Value> = written.iter().map(merged).collect();
    for (index, item) in live.iter().enumerate() {
        if find(written, item).is_none() && find(last, item).is_none() {
            items.insert(index.min(items.len()), item.clone());
        }
    }
    let mut items = Value::from(items);
    drop_nulls(&mut items);
    items
}

fn patched(live: &Value, patch: &Value) -> Value {
    let mut object = live.clone();
    json_patch::merge(&mut object, patch);
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(kind: &Kind, live: Value, last: Value, written: Value) -> Value {
        let record = json!({keys::LAST_APPLIED: json!({"spec": last}).to_string()});
        let live = json!({"metadata": {"annotations": record}, "spec": live});
        let written = json!({"metadata": {}, "spec": written});
        patched(&live, &patch(kind, &live, &written))["spec"].take()
    }

    #[test]
    fn what_was_last_applied_goes_and_what_others_added_stays() {
        let env = |names: &[&str]| {
            let env: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
            json!([{"name": "app", "env": env}])
        };
        let check = |kind: Kind, expected: &[&str]| {
            let after = applied(
                &kind,
                json!({"paused": true, "replicas": 7, "containers": env(&["A", "B", "THEIRS"])}),
                json!({"paused": true, "containers": env(&["A", "B"])}),
                json!({"containers": env(&["A", "C"])}),
            );
            assert_eq!(after, json!({"replicas": 7, "containers": env(expected)}));
        };
        check(Kind::new("v1", "Pod", "pods", true), &["A", "C", "THEIRS"]);
        check(
            Kind::new("example.com/v1", "Pool", "pools", true),
            &["A", "C"],
        );
    }

    #[test]
    fn a_new_strategy_drops_the_defaults_of_the_old_one() {
        let after = applied(
            &Kind::new("apps/v1", "Deployment", "deployments", true),
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}}),
            json!({}),
            json!({"strategy": {"type": "Recreate"}}),
        );
        assert_eq!(after, json!({"strategy": {"type": "Recreate"}}));
    }
}
