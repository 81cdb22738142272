//! Takes an object's JSON apart, and puts it together without what no planner reads.

use std::borrow::Cow;
use std::ops::Range;

use flotilla_api::{digest_of_json, keys};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Result, Value};

use super::fields::{Fields, decode, push_fields};
use crate::{FIELD_MANAGER, Kind, fingerprint};

/// How much of `managedFields`, which is half of most objects, is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Managers {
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
    pub(super) fn spec_fingerprint(&self) -> u64 {
        let metadata = self.metadata.except("resourceVersion");
        fingerprint((metadata, self.rest.except("status")))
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
