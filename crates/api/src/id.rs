//! The identity of an object, apart from its API version and its incarnation.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names one object on an API server. Two objects created in turn under one name share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    /// `TYPE/NAME -n NAMESPACE`, ready to paste into a shell.
    pub fn as_arguments(&self) -> String {
        let mut type_ = self.kind.to_lowercase();
        if !self.group.is_empty() {
            type_ = format!("{type_}.{}", self.group);
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
        let object = match self.name.chars().all(is_plain) {
            true => format!("{type_}/{}", self.name),
            false => format!("{type_}/'{}'", self.name.replace('\'', r"'\''")),
        };
        match self.namespace.as_str() {
            "" => object,
            namespace => format!("{object} -n {namespace}"),
        }
    }

    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn versioned(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self::new(group_of(api_version), kind, namespace, name)
    }

    /// A field that the manifest lacks is empty.
    pub fn of_manifest(manifest: &Value) -> Self {
        let [api_version, kind, namespace, name] = [
            "/apiVersion",
            "/kind",
            "/metadata/namespace",
            "/metadata/name",
        ]
        .map(|field| {
            manifest
                .pointer(field)
                .and_then(Value::as_str)
                .unwrap_or_default()
        });
        Self::versioned(api_version, kind, namespace, name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether deleting it deletes other objects: a Namespace's contents, or those of a CRD's kind.
    pub fn is_container(&self) -> bool {
        self.is_namespace() || self.is_definition()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// The group of an `apiVersion`: `apps` for `apps/v1`, and nothing for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The UID of an object, which tells one incarnation of a name from the next.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Uid(pub String);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<&str> for Uid {
    fn from(uid: &str) -> Self {
        Self(uid.to_owned())
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
