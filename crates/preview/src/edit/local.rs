//! What a server would store, as far as that can be told without one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flotilla_api::drop_nulls;
use flotilla_model::Model;
use flotilla_runtime::{Failure, Target, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde_json::{Value, json};

use crate::schema::Schema;

/// The model's answer to a write, with the defaults that a real server would add.
pub(super) fn store(
    live: Option<&Value>,
    Write { target, action, .. }: &Write,
    manager: &str,
    schema: Option<&Schema>,
    now: Timestamp,
) -> Result<Value, Failure> {
    let mut hub = Model::empty(now);
    match live {
        Some(live) => hub.put_at(target, live.clone()),
        None => hub.put_at(&Target::hub::<Namespace>("", &target.namespace), json!({})),
    }
    let mut object = hub.rehearse(manager, target, action)?;
    drop_nulls(&mut object);
    schema.inspect(|schema| schema.complete(&mut object));
    if target.kind.is::<Secret>() {
        encode_string_data(&mut object);
    }
    if target.kind.is::<Namespace>() {
        let label = json!({"kubernetes.io/metadata.name": object["metadata"]["name"]});
        json_patch::merge(&mut object, &json!({"metadata": {"labels": label}}));
    }
    Ok(object)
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
