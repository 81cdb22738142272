//! ResourceInterpreterCustomization, and everything else that says what a kind means.

mod pinned;

use std::sync::Arc;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::pinned::CopyScripts;
use crate::{ReadyStatus, Uid};

/// A kind and its scripts.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.karmada.io",
    version = "v1alpha1",
    kind = "ResourceInterpreterCustomization",
    shortname = "ric",
    category = "karmada-io",
    status = "ReadyStatus",
    doc = "Lua scripts that say how to handle one kind.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationSpec {
    /// The kind.
    pub target: CustomizationTarget,
    /// The scripts, which take the place of built-in rules.
    pub customizations: Customizations,
}

/// Names a kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationTarget {
    pub api_version: String,
    pub kind: String,
}

/// One script for each operation.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Customizations {
    /// Defines Retain: the fields that the member's copy keeps.
    pub retention: Option<Script>,
    /// Defines GetReplicas: the replicas and what each needs.
    pub replica_resource: Option<Script>,
    /// Defines GetComponents: the parts of a workload with several pod templates.
    pub component_resource: Option<Script>,
    /// Defines ReviseReplica: writes a cluster's share into the manifest.
    pub replica_revision: Option<Script>,
    /// Defines ReflectStatus: the status to report from a copy.
    pub status_reflection: Option<Script>,
    /// Defines AggregateStatus: the template's status from those of its copies.
    pub status_aggregation: Option<Script>,
    /// Defines InterpretHealth: whether a copy is healthy.
    pub health_interpretation: Option<Script>,
    /// Defines GetDependencies: the objects that must follow a template.
    pub dependency_interpretation: Option<Script>,
}

/// A Lua script.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    /// Its source.
    pub lua_script: String,
}

/// What the interpreter of one kind is built from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindRules {
    pub api_version: String,
    pub kind: String,
    /// The customizations that target the kind.
    pub scripts: Vec<Arc<ResourceInterpreterCustomization>>,
    /// Absent for a built-in kind.
    pub definition: Option<Definition>,
}

/// What a CustomResourceDefinition says about its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    pub uid: Uid,
    pub scale: Option<ScalePaths>,
    /// Whether it has a status subresource.
    pub has_status: bool,
    /// The fields that a status must have.
    pub required_status: Vec<String>,
    /// Whether a status may have conditions of any type.
    pub takes_conditions: bool,
}

/// The paths of a scale subresource, such as `.spec.replicas`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScalePaths {
    pub spec_replicas: String,
    pub status_replicas: String,
}
