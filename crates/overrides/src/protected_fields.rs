//! The fields that a policy may not change.
//!
//! The guard compares results and never reads paths, so it holds for every overrider and every
//! way of reaching a field.

use flotilla_api::ObjectId;
use serde_json::Value;

use crate::error::Problem;
use crate::{PolicyName, patch};

const TYPE: [&str; 2] = ["/apiVersion", "/kind"];
const NAME: &str = "/metadata/name";
const NAMESPACE: &str = "/metadata/namespace";
/// The hub checked these against the rights of the template's author; members trust the hub.
const GRANTS: [&str; 3] = ["/rules", "/roleRef", "/subjects"];

/// Whether the guard, or a selector, reads what lies at this path.
pub(crate) fn watches(path: &str) -> bool {
    let mut fields = (TYPE.iter().chain(&GRANTS)).chain(&[NAME, NAMESPACE, "/metadata/labels"]);
    fields.any(|field| patch::is_within(path, field))
}

pub(crate) struct Guard(Vec<(&'static str, Option<Value>)>);

impl Guard {
    pub(crate) fn new(manifest: &Value, id: &ObjectId, policy: &PolicyName) -> Self {
        let mut fields = TYPE.to_vec();
        if !policy.is_cluster_scoped() {
            fields.extend([NAME, NAMESPACE]);
            if id.group == "rbac.authorization.k8s.io" {
                fields.extend(GRANTS);
            }
        }
        Self(
            fields
                .into_iter()
                .map(|field| (field, manifest.pointer(field).cloned()))
                .collect(),
        )
    }

    pub(crate) fn check(&self, manifest: &Value) -> Result<(), Problem> {
        match self
            .0
            .iter()
            .find(|(field, before)| manifest.pointer(field) != before.as_ref())
        {
            Some((field, _)) if TYPE.contains(field) => Err(Problem::Fixed(field)),
            Some((field, _)) => Err(Problem::Reserved(field)),
            None => check_metadata(manifest),
        }
    }
}

/// What follows the overrides adds markers to the metadata, and finds the copy by its name.
fn check_metadata(manifest: &Value) -> Result<(), Problem> {
    if manifest
        .pointer(NAME)
        .and_then(Value::as_str)
        .is_none_or(str::is_empty)
    {
        return Err(Problem::expected("a name", NAME));
    }
    for field in ["/metadata/labels", "/metadata/annotations"] {
        match manifest.pointer(field) {
            None | Some(Value::Null) => {}
            Some(Value::Object(entries))
                if entries
                    .values()
                    .all(|value| value.is_string() || value.is_null()) => {}
            Some(_) => {
                return Err(Problem::expected(
                    "a map of strings; quote numbers and booleans",
                    field,
                ));
            }
        }
    }
    Ok(())
}
