//! The part of a CustomResourceDefinition's schema that is kept for its defaults.

use serde_json::{Map, Value};

/// From the JSON of a version's `schema`. Null if it has no default outside the status.
pub(super) fn of(schema: &str) -> Value {
    let has_any = schema.contains("\"default\"");
    let parsed = has_any.then(|| serde_json::from_str::<Value>(schema).ok());
    let mut schema = parsed.flatten().unwrap_or_default();
    flotilla_api::remove_field(&mut schema, "/openAPIV3Schema/properties/status");
    leading_to_defaults(&schema["openAPIV3Schema"]).unwrap_or_default()
}

fn leading_to_defaults(schema: &Value) -> Option<Value> {
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object()? {
        let part = match keyword.as_str() {
            "default" => Some(value.clone()),
            "items" | "additionalProperties" => leading_to_defaults(value),
            "properties" => {
                let all = value.as_object().into_iter().flatten();
                let some =
                    all.filter_map(|(name, it)| Some((name.clone(), leading_to_defaults(it)?)));
                Some(some.collect::<Map<_, _>>())
                    .filter(|it| !it.is_empty())
                    .map(Value::from)
            }
            _ => None,
        };
        kept.extend(part.map(|part| (keyword.clone(), part)));
    }
    (!kept.is_empty()).then(|| kept.into())
}
