//! What execution has seen of a Work's copy, beyond the fields that Karmada reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DataReport, Revision, Time, Uid};

/// Says which template and revision the rest of a Work's status describes.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation of the Work that this status answers.
    #[serde_with(skip_apply)]
    pub observed_generation: i64,
    /// The copy in the member.
    pub copy_uid: Uid,
    /// The template that the copy in the member was last written from.
    pub template_uid: Uid,
    /// The revision of that template.
    pub revision: Option<Revision>,
    /// The largest share that the copy has been healthy at and still holds; 0 for a healthy
    /// object without replicas, and absent until it has been healthy.
    pub proven_replicas: Option<i32>,
    /// Per manifest, a digest of the fields that Flotilla owned after its last apply.
    pub owned_fields: Vec<String>,
    /// The stamp on a copy that is newer than this Work, until a person accepts the hub's version.
    pub ahead: Option<String>,
    /// What was changed in the member and left so, under `drift: Report`.
    pub drift: Option<DriftReport>,
    /// The data that depends on the copy, once its removal has been asked about.
    pub data: Option<DataReport>,
    /// The replicas of a copy that has more than its manifest, and may not shrink yet.
    pub surplus_replicas: Option<i32>,
    /// How the dry run of the copy's successor went.
    pub trial: Option<DryRunResult>,
    /// The copy's replica count, if that is the member's to set and is not the manifest's.
    pub autoscaled: Option<Autoscaled>,
    /// The member has an object of that name which is not this Work's, and keeps it.
    pub occupied: bool,
}

/// A replica count that was set in the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Autoscaled {
    pub replicas: i32,
    /// When its autoscaler was found to be gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandoned_at: Option<Time>,
}

/// A dry run of creating the manifest that is to replace a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DryRunResult {
    /// The digest of that manifest.
    pub manifest: String,
    /// Why the member would not take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// The fields of a manifest that have another value in the member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DriftReport {
    /// The first of them.
    pub fields: Vec<DriftedField>,
    /// How many more there are.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub omitted: i32,
}

/// One field with both of its values. A value is JSON text, cut short if long and masked for a Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DriftedField {
    /// A JSON pointer into the manifest.
    pub path: String,
    /// The value in the manifest.
    pub hub: String,
    /// The value in the copy; absent if the field was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The field manager that set it. Kubernetes records none for a removal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
}
