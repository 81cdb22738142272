//! Where a deleted template's copies left their data, so that its successor starts there.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{ObjectId, Uid, digest, json_annotation};

const ANNOTATION: &str = "flotilla.dev/left-data";

/// Stored on a ControllerRevision in the template's namespace. So it lasts as long as the claims
/// would in one cluster, and no policy is likely to select it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeftData {
    pub template_uid: Uid,
    /// By cluster, the share that last ran there.
    pub shares: BTreeMap<String, i32>,
}

impl LeftData {
    /// The name of the ControllerRevision.
    pub fn name(template: &ObjectId) -> String {
        let key = digest(&[&template.group, &template.kind, &template.name]);
        format!("flotilla-left-data-{key}")
    }

    pub fn read(stored: &ControllerRevision) -> Self {
        json_annotation::read(&stored.metadata, ANNOTATION).unwrap_or_default()
    }

    /// The object that holds it: `stored` if there is one, and else a new one.
    pub fn written(
        &self,
        template: &ObjectId,
        stored: Option<&ControllerRevision>,
    ) -> ControllerRevision {
        let mut object = stored.cloned().unwrap_or_default();
        object.metadata.namespace = Some(template.namespace.clone());
        object.metadata.name = Some(Self::name(template));
        // This part can never be changed.
        let subject = || RawExtension(json!({"leftBy": template.to_string()}));
        object.data.get_or_insert_with(subject);
        json_annotation::write(&mut object.metadata, ANNOTATION, Some(self));
        object
    }
}
