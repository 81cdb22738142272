//! Tells the defaults that the hub filled into a custom resource from what its author wrote.
//!
//! A member may have another release of the CRD, with other defaults or without the field.

use flotilla_api::{HubDefaults, keys};
use flotilla_runtime::FIELD_MANAGER;
use serde_json::{Map, Value};

/// They go into an annotation, and a Work's annotations may have 256 KiB in all.
const MOST_BYTES: usize = 64 << 10;
const KUBECTL_APPLY: &str = "kubectl-client-side-apply";

/// `is_set` says whether Flotilla itself may have set the field at a pointer.
pub(super) fn find(
    manifest: &Value,
    template: &Value,
    schema: &Value,
    is_set: &dyn Fn(&str) -> bool,
) -> HubDefaults {
    if schema.is_null() {
        return HubDefaults::default();
    }
    let metadata = &template["metadata"];
    let applied = metadata["annotations"][keys::LAST_APPLIED].as_str();
    let applied: Option<Value> = applied.and_then(|json| serde_json::from_str(json).ok());
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    // What kubectl applied says more than its managed fields, which include the defaults.
    let claims = managers
        .filter(|it| it["manager"] != FIELD_MANAGER)
        .filter(|it| it["manager"] != KUBECTL_APPLY || applied.is_none())
        .map(|it| (it["operation"] == "Apply", &it["fieldsV1"]));
    let claims: Vec<_> = claims.collect();
    let evidence = Evidence {
        template,
        applied: applied.as_ref(),
        is_blind: applied.is_none() && claims.iter().all(|(_, set)| set.is_null()),
        claims,
    };
    let mut search = Search {
        found: HubDefaults::default(),
        bytes: 0,
        is_set,
    };
    search.below(manifest, schema, &evidence, "");
    search.found
}

/// What is known of who wrote one field of the template.
struct Evidence<'a> {
    template: &'a Value,
    /// The field in what `kubectl apply` was last given.
    applied: Option<&'a Value>,
    /// Each manager's set at the field, and whether it is one of a server-side apply. The set of
    /// any other write includes the defaults.
    claims: Vec<(bool, &'a Value)>,
    /// The field is part of a value that is owned as a whole, or nothing is on record.
    is_blind: bool,
}

impl<'a> Evidence<'a> {
    fn of_field(&self, name: &str) -> Self {
        let entry = format!("f:{name}");
        let applied = self.applied.and_then(|it| it.get(name));
        self.narrowed(&self.template[name], applied, |set| set.get(&entry))
    }

    fn of_item(&self, index: usize, item: &Value) -> Self {
        let is_its_key = |entry: &str| {
            let key = entry.strip_prefix("k:");
            let key = key.and_then(|it| serde_json::from_str::<Map<String, Value>>(it).ok());
            key.is_some_and(|key| key.iter().all(|(name, value)| item[name] == *value))
        };
        let applied = self.applied.and_then(|it| it.get(index));
        let mut evidence = self.narrowed(&self.template[index], applied, |set| {
            let mut entries = set.as_object()?.iter();
            entries.find(|(entry, _)| is_its_key(entry)).map(|it| it.1)
        });
        // An override may have moved the items.
        evidence.is_blind |= evidence.template["name"] != item["name"];
        evidence
    }

    fn narrowed(
        &self,
        template: &'a Value,
        applied: Option<&'a Value>,
        below: impl Fn(&'a Value) -> Option<&'a Value>,
    ) -> Self {
        let is_whole = |(_, set): &(bool, &Value)| set.as_object().is_some_and(Map::is_empty);
        let claims = self.claims.iter();
        Self {
            template,
            applied,
            claims: claims
                .filter_map(|(by_apply, set)| Some((*by_apply, below(set)?)))
                .collect(),
            is_blind: self.is_blind || self.claims.iter().any(is_whole),
        }
    }

    fn shows_an_author(&self) -> bool {
        self.applied.is_some_and(|it| !it.is_null()) || self.claims.iter().any(|it| it.0)
    }
}

struct Search<'a> {
    found: HubDefaults,
    bytes: usize,
    is_set: &'a dyn Fn(&str) -> bool,
}

impl Search<'_> {
    fn below(&mut self, value: &Value, schema: &Value, evidence: &Evidence<'_>, pointer: &str) {
        match value {
            _ if schema.is_null() => {}
            Value::Object(fields) => {
                for (name, value) in fields {
                    let (schema, is_declared) = schema_of(name, schema);
                    if schema.is_null() {
                        continue;
                    }
                    let token = name.replace('~', "~0").replace('/', "~1");
                    let (evidence, pointer) =
                        (evidence.of_field(name), format!("{pointer}/{token}"));
                    let is_default = is_declared
                        && (schema.get("default")).is_some_and(|it| filled(it, schema) == *value);
                    match is_default && !evidence.shows_an_author() {
                        true => self.note(pointer, value, &evidence),
                        false => self.below(value, schema, &evidence, &pointer),
                    }
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let (evidence, pointer) =
                        (evidence.of_item(index, item), format!("{pointer}/{index}"));
                    self.below(item, &schema["items"], &evidence, &pointer);
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, pointer: String, value: &Value, evidence: &Evidence<'_>) {
        let is_unwritten = evidence.claims.is_empty()
            && !evidence.is_blind
            && evidence.template == value
            && !(self.is_set)(&pointer);
        self.bytes += pointer.len();
        match is_unwritten {
            _ if self.bytes > MOST_BYTES => {}
            true => self.found.unwritten.push(pointer),
            false => self.found.unsure.push(pointer),
        }
    }
}

/// The schema of a field, and whether the object's own schema names it.
fn schema_of<'a>(name: &str, object: &'a Value) -> (&'a Value, bool) {
    match object["properties"].get(name) {
        Some(schema) => (schema, true),
        None => (&object["additionalProperties"], false),
    }
}

/// A value with the defaults within it, as a server fills them in.
fn filled(value: &Value, schema: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let declared = schema["properties"].as_object().into_iter().flatten();
            let defaults = declared.filter_map(|(name, it)| Some((name, it.get("default")?)));
            let fill = |(name, value): (&String, &Value)| {
                (name.clone(), filled(value, schema_of(name, schema).0))
            };
            Value::Object(defaults.chain(fields).map(fill).collect())
        }
        Value::Array(items) => items
            .iter()
            .map(|it| filled(it, &schema["items"]))
            .collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_left_to_the_member_only_where_it_shows_that_no_one_wrote_it() {
        let retry = json!({"default": {}, "properties": {"times": {"default": 3}}});
        let taps = json!({"items": {"properties": {"bore": {"default": 1}}}});
        let spec =
            json!({"properties": {"wood": {"default": "oak"}, "retry": retry, "taps": taps}});
        let schema = json!({"properties": {"spec": spec}});
        let check = |metadata: Value, is_set: &dyn Fn(&str) -> bool| {
            let spec =
                json!({"wood": "oak", "retry": {"times": 3}, "taps": [{"bore": 1}, {"bore": 2}]});
            let template = json!({"metadata": metadata, "spec": spec});
            let found = find(&template, &template, &schema, is_set);
            [found.unwritten.join(" "), found.unsure.join(" ")]
        };
        let managed = |manager: &str, operation: &str, spec: Value| json!({"managedFields": [{"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}}]});
        let all = || json!({"f:wood": {}, "f:retry": {"f:times": {}}, "f:taps": {}});
        let each = "/spec/retry /spec/taps/0/bore /spec/wood";

        assert_eq!(check(json!({}), &|_| false), ["", each]);
        assert_eq!(
            check(managed("helm", "Update", all()), &|_| false),
            ["", each]
        );
        let applied = managed("flux", "Apply", json!({"f:wood": {}, "f:taps": {}}));
        assert_eq!(
            check(applied, &|_| false),
            ["/spec/retry", "/spec/taps/0/bore"]
        );

        let mut kubectl = managed(KUBECTL_APPLY, "Update", all());
        let written = json!({"spec": {"retry": {}, "taps": [{}, {"bore": 2}]}});
        kubectl["annotations"] = json!({keys::LAST_APPLIED: written.to_string()});
        assert_eq!(
            check(kubectl, &|pointer| pointer == "/spec/wood"),
            ["/spec/retry/times /spec/taps/0/bore", "/spec/wood"]
        );
    }
}
