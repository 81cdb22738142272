//! Cuts a CustomResourceDefinition down to what planners read. Its schemas can take megabytes.

use serde_json::{Map, Result, Value, json};

use super::fields::{Fields, decode};

/// Each version's schema is replaced by its [`status_rules`], and gains a field for its
/// [`defaults`]. The annotations go too, since kubectl repeats the whole object in one.
pub(super) fn outline(json: &str) -> Result<String> {
    let top: Fields = serde_json::from_str(json)?;
    let (mut metadata, spec): (Fields, Fields) = (top.get("metadata")?, top.get("spec")?);
    let versions = spec.get::<Vec<Fields>>("versions")?.into_iter();
    let versions = versions.map(|mut version| {
        let schema = version.take("schema");
        let defaults = defaults(schema.unwrap_or_default()).to_string();
        let schema: Fields = decode(schema)?;
        let schema = status_rules(&schema.get("openAPIV3Schema")?)?.to_string();
        Ok(version.with(&[("schema", &schema), ("defaults", &defaults)]))
    });
    let versions = format!("[{}]", versions.collect::<Result<Vec<_>>>()?.join(","));
    metadata.take("annotations");
    let (metadata, spec) = (metadata.with(&[]), spec.with(&[("versions", &versions)]));
    Ok(top.with(&[("metadata", &metadata), ("spec", &spec)]))
}

/// A schema that says only which fields a status must have, and lists `conditions` if a status may
/// have them of any type.
fn status_rules<'a>(root: &Fields<'a>) -> Result<Value> {
    let property =
        |schema: &Fields<'a>, name| schema.get::<Fields>("properties")?.get::<Fields>(name);
    let is_open = |schema: &Fields| schema.get::<bool>("x-kubernetes-preserve-unknown-fields");
    let status = property(root, "status")?;
    let conditions = property(&status, "conditions")?;
    let takes_conditions = if status.0.is_empty() {
        is_open(root)?
    } else if conditions.0.is_empty() {
        is_open(&status)?
    } else {
        let kind = property(&conditions.get("items")?, "type")?;
        conditions.get::<String>("type")? == "array" && kind.get::<Vec<Value>>("enum")?.is_empty()
    };
    let mut rules = json!({"required": status.get::<Vec<String>>("required")?});
    if takes_conditions {
        rules["properties"] = json!({"conditions": {}});
    }
    Ok(json!({"openAPIV3Schema": {"properties": {"status": rules}}}))
}

/// The parts of a version's `schema` that lead to a default outside the status. Null if none do.
fn defaults(schema: &str) -> Value {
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
                let leading =
                    |(name, it): (&String, _)| Some((name.clone(), leading_to_defaults(it)?));
                let some: Map<_, _> = all.filter_map(leading).collect();
                (!some.is_empty()).then(|| some.into())
            }
            _ => None,
        };
        kept.extend(part.map(|part| (keyword.clone(), part)));
    }
    (!kept.is_empty()).then(|| kept.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_keeps_what_a_status_must_and_may_have() {
        let listing = |kind: Value| {
            let list = json!({"type": "array", "items": {"properties": {"type": kind}}});
            json!({"properties": {"status": {"required": ["url"], "properties": {"conditions": list}}}})
        };
        for (schema, expected) in [
            (json!({"type": "object"}), json!({"required": []})),
            (
                json!({"x-kubernetes-preserve-unknown-fields": true}),
                json!({"required": [], "properties": {"conditions": {}}}),
            ),
            (
                listing(json!({"type": "string"})),
                json!({"required": ["url"], "properties": {"conditions": {}}}),
            ),
            (
                listing(json!({"enum": ["Ready"]})),
                json!({"required": ["url"]}),
            ),
        ] {
            let crd = json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
            let kept: Value = serde_json::from_str(&outline(&crd.to_string()).unwrap()).unwrap();
            assert_eq!(
                kept["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
                json!({"properties": {"status": expected}})
            );
        }
    }
}
