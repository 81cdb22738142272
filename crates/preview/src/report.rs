//! What a plan says.

mod text;

use flotilla_api::ObjectId;
use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

/// It prints as text for people, and serializes as the output of `-o json`.
#[derive(Debug, Default, Serialize)]
pub struct Preview {
    pub hub: Vec<HubChange>,
    /// By cluster, and in each the removals first.
    pub changes: Vec<Change>,
    pub waiting: Vec<Wait>,
    /// What had to be assumed.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Remove,
    /// Flotilla lets go of the copy, which keeps running.
    Release,
    Create,
    Change,
    Rescale,
    /// A change or removal that is under way is called off.
    Keep,
}

#[derive(Debug, Serialize)]
pub struct HubChange {
    pub action: Action,
    #[serde(flatten)]
    pub object: ObjectId,
}

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub cluster: String,
    pub action: Action,
    #[serde(flatten)]
    pub object: ObjectId,
    pub replicas: Option<Replicas>,
    pub message: Option<String>,
    /// The stage of a rollout in which it goes out.
    pub stage: Option<Stage>,
    /// How long timers, such as a toleration or a soak, put it off.
    pub after_seconds: Option<i64>,
    /// From the copy as it is or, for a new copy that overrides change, from its template.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// The copy afterwards, without Flotilla's markers.
    pub manifest: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    pub needs_approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Replicas {
    pub before: i64,
    pub after: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Wait {
    pub cluster: Option<String>,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub object: ObjectId,
}

impl Preview {
    /// Every change in a member follows from one on the hub.
    pub fn has_differences(&self) -> bool {
        !self.hub.is_empty()
    }
}
