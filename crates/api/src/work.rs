//! Work: the manifests that one cluster is to run, and their status there.

mod data;
mod defaults;
mod held;
mod origin;
pub mod packing;
mod removal;
mod report;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use data::*;
pub use defaults::*;
pub use held::*;
pub use origin::*;
pub use removal::*;
pub use report::*;

use crate::{Condition, Health, ObjectId, group_of, json_annotation, keys, names};

/// What to apply, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "work.karmada.io",
    version = "v1alpha1",
    kind = "Work",
    namespaced,
    shortname = "wk",
    category = "karmada-io",
    status = "WorkStatus",
    doc = "Manifests for the cluster whose execution namespace holds this object.",
    derive = "Default",
    derive = "PartialEq"
)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    /// What to apply.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub workload: Workload,
    /// Write nothing to the member.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub suspend_dispatching: bool,
    /// Leave the objects running when this Work is deleted.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preserve_resources_on_deletion: bool,
    /// Where the manifest came from. Absent on a Work that a person wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flotilla: Option<Origin>,
}

impl Work {
    pub fn origin(&self) -> Option<&Origin> {
        self.spec.flotilla.as_ref()
    }

    pub fn report(&self) -> Option<&Report> {
        self.status.as_ref()?.flotilla.as_ref()
    }

    pub fn conditions(&self) -> &[Condition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }

    /// The report, if it answers the spec as it is now.
    pub fn current_report(&self) -> Option<&Report> {
        self.report()
            .filter(|report| Some(report.observed_generation) == self.metadata.generation)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The gate's mark, whether the copy is to go or only to shrink.
    pub fn mark(&self) -> Option<Removal> {
        json_annotation::read(&self.metadata, keys::REMOVAL)
    }

    /// The gate's mark, if the whole copy is to go.
    pub fn removal(&self) -> Option<Removal> {
        self.mark()
            .filter(|mark| mark.reason != RemovalReason::ShareLowered)
    }

    /// The member's answer to the question in a mark.
    pub fn answer_to(&self, mark: &Removal) -> Option<&DataReport> {
        let (question, answer) = (mark.question.as_ref()?, self.report()?.data.as_ref()?);
        (answer.question == question.id).then_some(answer)
    }

    /// The object that the first manifest makes in the member, which an override may have renamed.
    pub fn copy_id(&self) -> Option<ObjectId> {
        let manifest = self.spec.workload.manifests.first()?;
        Some(ObjectId::new(
            group_of(manifest["apiVersion"].as_str()?),
            manifest["kind"].as_str()?,
            manifest["metadata"]["namespace"]
                .as_str()
                .unwrap_or_default(),
            manifest["metadata"]["name"].as_str()?,
        ))
    }

    pub fn set_removal(&mut self, removal: Option<&Removal>) {
        json_annotation::write(&mut self.metadata, keys::REMOVAL, removal);
    }

    /// `None` for a Work outside any execution namespace.
    pub fn cluster(&self) -> Option<&str> {
        names::cluster_of(self.metadata.namespace.as_deref()?)
    }
}

/// The objects of a Work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// Complete Kubernetes objects.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        serialize_with = "packing::serialize_all",
        deserialize_with = "packing::deserialize_all"
    )]
    pub manifests: Vec<Value>,
}

/// How the manifests are doing in the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    /// Applied, Dispatching, and whatever it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// One report for each manifest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<ManifestStatus>,
    /// The template and revision that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flotilla: Option<Report>,
}

/// The state of one object in the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    /// The object.
    pub identifier: ManifestIdentifier,
    /// Its status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Value>,
    #[serde(default)]
    pub health: Health,
}

/// Names the object of one manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestIdentifier {
    /// Its index in spec.workload.manifests.
    pub ordinal: i64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub version: String,
    pub kind: String,
    /// The plural of its kind; may be empty.
    pub resource: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}
