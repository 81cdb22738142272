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

use crate::{Condition, Health, ObjectId, json_annotation, keys, names};

/// What to apply, and how.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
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
    pub workload: Workload,
    /// Write nothing to the member.
    pub suspend_dispatching: bool,
    /// Leave the objects running when this Work is deleted.
    pub preserve_resources_on_deletion: bool,
    /// Where the manifest came from. Absent on a Work that a person wrote.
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
        let id = ObjectId::of_manifest(self.manifest()?);
        (!id.kind.is_empty() && !id.name.is_empty()).then_some(id)
    }

    pub fn set_removal(&mut self, removal: Option<&Removal>) {
        json_annotation::write(&mut self.metadata, keys::REMOVAL, removal);
    }

    /// Makes an empty one if there is none.
    pub fn origin_mut(&mut self) -> &mut Origin {
        self.spec.flotilla.get_or_insert_default()
    }

    pub fn staged(&self) -> Option<&Staged> {
        self.origin()?.staged.as_ref()
    }

    /// The first manifest. A Work that Flotilla built has no other.
    pub fn manifest(&self) -> Option<&Value> {
        self.spec.workload.manifests.first()
    }

    /// Takes off the gate's mark, and all that goes with it.
    pub fn cancel_removal(&mut self) {
        self.set_removal(None);
        json_annotation::remove(&mut self.metadata.annotations, keys::HELD_UNTIL);
        if let Some(origin) = &mut self.spec.flotilla {
            origin.successor = None;
        }
    }

    /// `None` for a Work outside any execution namespace.
    pub fn cluster(&self) -> Option<&str> {
        names::cluster_of(self.metadata.namespace.as_deref()?)
    }
}

/// The objects of a Work.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// Complete Kubernetes objects.
    #[serde(
        serialize_with = "packing::serialize_all",
        deserialize_with = "packing::deserialize_all"
    )]
    pub manifests: Vec<Value>,
}

/// How the manifests are doing in the member.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    /// Applied, Dispatching, and whatever it waits for.
    pub conditions: Vec<Condition>,
    /// One report for each manifest.
    pub manifest_statuses: Vec<ManifestStatus>,
    /// The template and revision that this status describes.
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
