//! Takes an object's JSON apart, and puts it together without what no planner reads.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use flotilla_api::{digest_of_json, keys};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Result, Value, json};

use super::{defaults, fingerprint};
use crate::{FIELD_MANAGER, Kind};

/// How much of `managedFields`, which is half of most objects, is kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Managers {
    Whole,
    /// Who wrote, and when.
    Names,
    Dropped,
}

#[derive(Serialize, Deserialize)]
struct Manager<'a> {
    #[serde(borrow, default)]
    manager: Cow<'a, str>,
    #[serde(borrow, default)]
    operation: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subresource: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time: Option<Cow<'a, str>>,
    #[serde(borrow, default, rename = "fieldsV1", skip_serializing)]
    fields: Option<&'a RawValue>,
}

/// One object, two levels deep.
pub(super) struct Parts<'a> {
    pub(super) metadata: Fields<'a>,
    /// All but `apiVersion`, `kind` and `metadata`.
    rest: Fields<'a>,
    managers: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub(super) fn of(json: &'a str) -> Result<Self> {
        let mut rest: Fields = serde_json::from_str(json)?;
        let mut metadata: Fields = rest.get("metadata")?;
        for name in ["apiVersion", "kind", "metadata"] {
            rest.take(name);
        }
        Ok(Self {
            managers: metadata.take("managedFields"),
            metadata,
            rest,
        })
    }

    /// A digest of the set of fields that Flotilla owns in what it has applied, or in a copy.
    pub(super) fn owned_fields(&self) -> Result<Option<String>> {
        let may_be_ours =
            |all: &&str| all.contains("\"Apply\"") || all.contains(keys::MANIFEST_HASH);
        let managers: Vec<Manager> = decode(self.managers.filter(may_be_ours))?;
        let set_of = |operation: &str| {
            let ours = managers.iter().find(|it| {
                it.manager == FIELD_MANAGER && it.operation == operation && it.subresource.is_none()
            });
            let fields = ours.and_then(|ours| ours.fields);
            (fields.map(|fields| serde_json::from_str::<Value>(fields.get()))).transpose()
        };
        Ok(match (set_of("Apply")?, set_of("Update")?) {
            (applied, None) => applied.as_ref().map(digest_of_json),
            both => Some(digest_of_json(&both)),
        })
    }

    /// Changes with everything but the status and the record of the last write.
    pub(super) fn spec_print(&self) -> u64 {
        fingerprint((
            self.metadata.except("resourceVersion"),
            self.rest.except("status"),
        ))
    }

    /// The JSON, and where its metadata is. It names its kind, which the items of a list may not.
    pub(super) fn join(&self, kind: &Kind, keep: Managers) -> Result<(String, Range<usize>)> {
        let managers = match self.managers.filter(|_| keep != Managers::Dropped) {
            Some(all) if keep == Managers::Names => {
                let managers: Vec<Manager> = decode(Some(all))?;
                Some(Cow::Owned(serde_json::to_string(&managers)?))
            }
            kept => kept.map(Cow::Borrowed),
        };
        let managers = managers.as_deref().map(|it| ("managedFields", it));
        let metadata = || self.metadata.0.iter().copied().chain(managers);
        let all = metadata().chain(self.rest.0.iter().copied());
        let length: usize = all.map(|(name, value)| name.len() + value.len() + 4).sum();

        let mut json = String::with_capacity(length + 128);
        let [api_version, name] = [kind.api_version(), kind.name()].map(serde_json::to_string);
        json.push('{');
        push_fields(
            &mut json,
            [("apiVersion", &*api_version?), ("kind", &*name?)],
        );
        json.push_str(",\"metadata\":{");
        let start = json.len() - 1;
        push_fields(&mut json, metadata());
        json.push('}');
        let end = json.len();
        push_fields(&mut json, self.rest.0.iter().copied());
        json.push('}');
        Ok((json, start..end))
    }
}

/// The members of a JSON object, in order of name. Names and values are as they were written.
#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    /// The default for one that is absent or null.
    pub(super) fn get<T: Default + Deserialize<'a>>(&self, name: &str) -> Result<T> {
        let found = self.0.iter().find(|(found, _)| *found == name);
        decode(found.map(|(_, value)| *value))
    }

    fn take(&mut self, name: &str) -> Option<&'a str> {
        let taken = self.0.extract_if(.., |(found, _)| *found == name);
        taken.last().map(|(_, value)| value)
    }

    fn except(&self, name: &str) -> Vec<&(&'a str, &'a str)> {
        self.0.iter().filter(|(found, _)| *found != name).collect()
    }

    /// As JSON, with `replaced` in place of the members of their names.
    fn with(mut self, replaced: &[(&'a str, &'a str)]) -> String {
        for (name, value) in replaced {
            self.take(name);
            self.0.push((name, value));
        }
        let mut json = String::from("{");
        push_fields(&mut json, self.0);
        json + "}"
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A>(self, mut map: A) -> std::result::Result<Self::Value, A::Error>
            where
                A: MapAccess<'de>,
            {
                let mut fields = Vec::with_capacity(12);
                while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    let quoted = name.get().strip_prefix('"');
                    let name = quoted.and_then(|name| name.strip_suffix('"'));
                    fields.push((name.unwrap_or_default(), value.get()));
                }
                fields.sort_unstable();
                Ok(Fields(fields))
            }
        }

        from.deserialize_map(Members)
    }
}

fn decode<'a, T: Default + Deserialize<'a>>(json: Option<&'a str>) -> Result<T> {
    let value: Option<Option<T>> = json.map(serde_json::from_str).transpose()?;
    Ok(value.flatten().unwrap_or_default())
}

fn push_fields<'a>(json: &mut String, fields: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (name, value) in fields {
        let separator = if json.ends_with('{') { "" } else { "," };
        json.extend([separator, "\"", name, "\":", value]);
    }
}

/// A CustomResourceDefinition without its schemas, but for [`status_rules`] and their
/// defaults, and without the
/// annotations that repeat them.
pub(super) fn outline(json: &str) -> Result<String> {
    let top: Fields = serde_json::from_str(json)?;
    let (mut metadata, spec): (Fields, Fields) = (top.get("metadata")?, top.get("spec")?);
    let versions = spec.get::<Vec<Fields>>("versions")?.into_iter();
    let versions = versions.map(|mut version| {
        let schema = version.take("schema");
        let defaults = defaults::of(schema.unwrap_or_default()).to_string();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rejoined(json: &str, keep: Managers) -> (Value, Value) {
        let kind = Kind::new("v1", "Thing", "things", true);
        let (json, metadata) = Parts::of(json).unwrap().join(&kind, keep).unwrap();
        let read = |json| serde_json::from_str(json).unwrap();
        (read(&json), read(&json[metadata]))
    }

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

    #[test]
    fn an_object_comes_back_whole_whatever_its_names_hold() {
        let metadata = json!({"name": "a", "managedFields": [{"manager": "m", "fieldsV1": {}}]});
        let mut object = json!({"metadata": metadata, "": {}, "\"{": "{", "é\n": [null]});
        let written = serde_json::to_string_pretty(&object).unwrap();
        (object["apiVersion"], object["kind"]) = ("v1".into(), "Thing".into());
        assert_eq!(rejoined(&written, Managers::Whole), (object, metadata));

        let names = json!({"name": "a", "managedFields": [{"manager": "m", "operation": ""}]});
        assert_eq!(rejoined(&written, Managers::Names).1, names);
        assert_eq!(
            rejoined(&written, Managers::Dropped).1,
            json!({"name": "a"})
        );
        assert_eq!(rejoined("{}", Managers::Names).1, json!({}));
    }
}
