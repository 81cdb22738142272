//! What a server would store, as far as that can be told without one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flotilla_api::conditions::whole_seconds;
use flotilla_api::drop_nulls;
use flotilla_runtime::Action;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::KUBECTL;
use crate::schema::Schema;

pub(super) fn store(
    live: Option<&Value>,
    action: &Action,
    schema: Option<&Schema>,
    now: Timestamp,
) -> Value {
    let mut object = live.cloned().unwrap_or_default();
    if let Action::Create(body) | Action::Patch(body) | Action::Apply(body) = action {
        json_patch::merge(&mut object, body);
    }
    drop_nulls(&mut object);
    let fields = json!({"f:spec": written_fields(&object["spec"])});
    schema.inspect(|schema| schema.complete(&mut object));
    let is_core = object["apiVersion"] == "v1";
    if is_core && object["kind"] == "Secret" {
        encode_string_data(&mut object);
    }
    if is_core && object["kind"] == "Namespace" {
        let label = json!({"kubernetes.io/metadata.name": object["metadata"]["name"]});
        json_patch::merge(&mut object, &json!({"metadata": {"labels": label}}));
    }

    let is_new_spec = live.is_none_or(|live| live["spec"] != object["spec"]);
    let (meta, now) = (&mut object["metadata"], json!(whole_seconds(now)));
    if is_new_spec && !is_core {
        meta["generation"] = (meta["generation"].as_i64().unwrap_or_default() + 1).into();
    }
    meta["managedFields"] =
        json!([{"manager": KUBECTL, "operation": "Update", "time": now, "fieldsV1": fields}]);
    if live.is_none() {
        meta["creationTimestamp"] = now;
    }
    object
}

/// As much of `fieldsV1` as tells a node port or a storage class that a person chose.
fn written_fields(spec: &Value) -> Value {
    let names = |object: &Value| -> Map<String, Value> {
        let fields = object.as_object().into_iter().flatten();
        fields
            .map(|(name, _)| (format!("f:{name}"), json!({})))
            .collect()
    };
    let mut fields = names(spec);
    if let Some(ports) = spec["ports"].as_array() {
        let entry = |port: &Value| {
            let key = json!({"port": port["port"], "protocol": port["protocol"]});
            (format!("k:{key}"), Value::from(names(port)))
        };
        fields.insert("f:ports".into(), ports.iter().map(entry).collect());
    }
    fields.into()
}

fn encode_string_data(secret: &mut Value) {
    let plain = secret
        .as_object_mut()
        .and_then(|it| it.remove("stringData"));
    for (key, text) in plain.iter().filter_map(Value::as_object).flatten() {
        let encoded = BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
        json_patch::merge(secret, &json!({"data": {key: encoded}}));
    }
}
