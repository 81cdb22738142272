//! The objects that a workload refers to, and that must follow it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LabelSelector, ObjectId, ResourceBinding, group_of, json_annotation, keys, selector};

/// An annotation on a template: `false` has it sent without waiting for what it needs.
pub const ORDERED: &str = "flotilla.dev/ordered";

/// The command that sets [`ORDERED`], ready to paste into a shell.
pub fn unorder_command(template: &ObjectId) -> String {
    format!(
        "kubectl annotate {} {ORDERED}=false",
        template.as_arguments()
    )
}

/// Objects that a workload needs beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Names one object; labelSelector is then disregarded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Selects the objects by label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

impl Dependency {
    /// Its name is empty if it selects by label.
    pub fn id(&self) -> ObjectId {
        ObjectId::versioned(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    /// With neither a name nor a well-formed selector, it selects nothing.
    pub fn selects(&self, object: &ObjectId, labels: &BTreeMap<String, String>) -> bool {
        object.is(group_of(&self.api_version), &self.kind)
            && object.namespace == self.namespace
            && match (self.name.as_str(), &self.label_selector) {
                ("", Some(selector)) => selector::selects(selector, labels),
                ("", None) => false,
                (name, _) => name == object.name,
            }
    }
}

impl ResourceBinding {
    pub fn dependencies(&self) -> Vec<Dependency> {
        json_annotation::read(&self.metadata, keys::DEPENDENCIES).unwrap_or_default()
    }

    /// An empty list removes the annotation.
    pub fn set_dependencies(&mut self, dependencies: &[Dependency]) {
        let listed = (!dependencies.is_empty()).then_some(&dependencies);
        json_annotation::write(&mut self.metadata, keys::DEPENDENCIES, listed);
    }
}
