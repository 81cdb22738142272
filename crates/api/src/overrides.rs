//! OverridePolicy and ClusterOverridePolicy: how copies differ from cluster to cluster.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ClusterAffinity, ReadyStatus, ResourceSelector};

/// The templates to change, and how.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "policy.karmada.io",
    version = "v1alpha1",
    kind = "OverridePolicy",
    plural = "overridepolicies",
    namespaced,
    shortname = "op",
    category = "karmada-io",
    status = "ReadyStatus",
    doc = "Changes the copies of templates for some clusters.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// The templates to change. Empty selects all in scope.
    pub resource_selectors: Vec<ResourceSelector>,
    /// The changes, applied in order.
    pub override_rules: Vec<OverrideRule>,
    /// Deprecated: use overrideRules.
    pub target_cluster: Option<ClusterAffinity>,
    /// Deprecated: use overrideRules.
    pub overriders: Overriders,
}

impl OverrideSpec {
    /// Whether the deprecated `overriders` has changes that `overrideRules` puts out of use.
    /// Admission lets that through for `fieldOverrider` alone, as Karmada does.
    pub fn has_unused_overriders(&self) -> bool {
        !self.override_rules.is_empty() && !self.overriders.is_empty()
    }

    /// The rules in order, the one that the deprecated fields imply included.
    pub fn rules(&self) -> impl Iterator<Item = (Option<&ClusterAffinity>, &Overriders)> {
        let implied = self.override_rules.is_empty() && !self.overriders.is_empty();
        let implied = implied.then_some((self.target_cluster.as_ref(), &self.overriders));
        let listed = self.override_rules.iter();
        listed
            .map(|rule| (rule.target_cluster.as_ref(), &rule.overriders))
            .chain(implied)
    }
}

/// Changes for some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// The clusters whose copies change; all if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_cluster: Option<ClusterAffinity>,
    /// The changes.
    pub overriders: Overriders,
}

/// Changes to a manifest.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    /// JSON Patch operations.
    pub plaintext: Vec<PlaintextOverrider>,
    /// Changes to a part of container images.
    pub image_overrider: Vec<ImageOverrider>,
    /// Changes to a container's command.
    pub command_overrider: Vec<CommandArgsOverrider>,
    /// Changes to a container's arguments.
    pub args_overrider: Vec<CommandArgsOverrider>,
    /// Changes to labels.
    pub labels_overrider: Vec<LabelAnnotationOverrider>,
    /// Changes to annotations.
    pub annotations_overrider: Vec<LabelAnnotationOverrider>,
    /// Changes inside a string that holds JSON or YAML.
    pub field_overrider: Vec<FieldOverrider>,
}

impl Overriders {
    pub fn is_empty(&self) -> bool {
        crate::is_default(self)
    }
}

/// What an overrider does at its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OverrideOperator {
    #[default]
    Add,
    Remove,
    Replace,
}

/// One JSON Patch operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlaintextOverrider {
    /// A JSON pointer into the manifest.
    pub path: String,
    pub operator: OverrideOperator,
    /// The value to add or replace with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

/// Changes one part of an image reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverrider {
    /// The image to change; every container's if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicate: Option<ImagePredicate>,
    pub component: ImageComponent,
    pub operator: OverrideOperator,
    /// The text to add or replace with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
}

/// Finds one image in a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePredicate {
    /// A JSON pointer to the image.
    pub path: String,
}

/// A part of an image reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    Registry,
    Repository,
    Tag,
}

/// Changes a container's command or arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandArgsOverrider {
    /// The name of the container.
    pub container_name: String,
    pub operator: CommandArgsOperator,
    /// The items to append or remove.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value: Vec<String>,
}

/// Whether items are appended or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CommandArgsOperator {
    #[default]
    Add,
    Remove,
}

/// Changes labels or annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelAnnotationOverrider {
    pub operator: OverrideOperator,
    /// The keys and their values.
    pub value: BTreeMap<String, String>,
}

/// Changes a document that is held in a string field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    /// A JSON pointer to the string.
    pub field_path: String,
    /// Operations on it, read as JSON.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub json: Vec<FieldPatch>,
    /// Operations on it, read as YAML.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yaml: Vec<FieldPatch>,
}

/// One operation inside an embedded document.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldPatch {
    /// A JSON pointer into the document.
    pub sub_path: String,
    pub operator: OverrideOperator,
    /// The value to add or replace with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}
