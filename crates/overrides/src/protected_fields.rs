//! The fields that a policy may not change.
//!
//! They are compared before and after each overrider, so no way of reaching a field gets around it.

use flotilla_api::ObjectId;
use serde_json::Value;

use crate::error::Problem;
use crate::{PolicyName, patch};

const TYPE: [&str; 2] = ["/apiVersion", "/kind"];
const NAME: &str = "/metadata/name";
const NAMESPACE: &str = "/metadata/namespace";
/// The hub checked these against the rights of the template's author; members trust the hub.
const GRANTS: [&str; 3] = ["/rules", "/roleRef", "/subjects"];
const STRINGS: &str = "a map of strings; quote numbers and booleans";

/// Whether this path is protected, or is read by selectors. Either way it must be up to date after
/// every overrider.
pub(crate) fn is_read_between_overriders(path: &str) -> bool {
    let mut fields = (TYPE.iter().chain(&GRANTS)).chain(&[NAME, NAMESPACE, "/metadata/labels"]);
    fields.any(|field| patch::is_within(path, field))
}

/// Each protected field, and its value before the policy ran.
pub(crate) struct ProtectedFields(Vec<(&'static str, Option<Value>)>);

impl ProtectedFields {
    pub(crate) fn new(manifest: &Value, id: &ObjectId, policy: &PolicyName) -> Self {
        let mut fields = TYPE.to_vec();
        if !policy.is_cluster_scoped() {
            fields.extend([NAME, NAMESPACE]);
            if id.group == "rbac.authorization.k8s.io" {
                fields.extend(GRANTS);
            }
        }
        let with_value = |field| (field, manifest.pointer(field).cloned());
        Self(fields.into_iter().map(with_value).collect())
    }

    pub(crate) fn check(&self, manifest: &Value) -> Result<(), Problem> {
        let mut fields = self.0.iter();
        match fields.find(|(field, before)| manifest.pointer(field) != before.as_ref()) {
            Some((field, _)) if TYPE.contains(field) => Err(Problem::Fixed(field)),
            Some((field, _)) => Err(Problem::Reserved(field)),
            None => check_metadata(manifest),
        }
    }
}

/// Rendering goes on to add markers to the metadata, and execution finds the copy by its name.
fn check_metadata(manifest: &Value) -> Result<(), Problem> {
    let name = manifest["metadata"]["name"].as_str();
    if name.is_none_or(str::is_empty) {
        return Err(Problem::expected("a name", NAME));
    }
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for field in ["/metadata/labels", "/metadata/annotations"] {
        match manifest.pointer(field) {
            None | Some(Value::Null) => {}
            Some(Value::Object(entries)) if entries.values().all(is_text) => {}
            Some(_) => return Err(Problem::expected(STRINGS, field)),
        }
    }
    Ok(())
}
