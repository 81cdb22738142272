//! The fields of a manifest that the hub may have filled in, and not its author.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Work, json_annotation, keys};

/// JSON pointers to fields that have the default value of the hub's CustomResourceDefinition.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HubDefaults {
    /// No one wrote these, so the member applies its own defaults.
    pub unwritten: Vec<String>,
    /// Nothing shows whether anyone wrote these. They are sent unless the member refuses them.
    pub unsure: Vec<String>,
}

impl Work {
    pub fn hub_defaults(&self) -> HubDefaults {
        json_annotation::read(&self.metadata, keys::DEFAULTS).unwrap_or_default()
    }

    pub fn set_hub_defaults(&mut self, defaults: &HubDefaults) {
        let defaults = Some(defaults).filter(|it| !crate::is_default(*it));
        json_annotation::write(&mut self.metadata, keys::DEFAULTS, defaults);
    }
}

/// Removes the field of an object that a JSON pointer names.
pub fn remove_field(object: &mut Value, pointer: &str) {
    if let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = object.pointer_mut(parent)
    {
        fields.remove(&name.replace("~1", "/").replace("~0", "~"));
    }
}
