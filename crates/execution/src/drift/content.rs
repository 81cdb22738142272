//! Under `drift: Report`, a new revision overwrites what was changed in the member, and a new
//! replica count does not. This tells the two apart.

use displaydoc::Display;
use flotilla_api::{digest, drop_nulls, may_be_ignored};
use flotilla_interpreter::Interpreter;
use serde_json::Value;

use super::compare::{Change, compare, escape};
use super::member_fields::MemberFields;

/// Kept on the copy, so that it changes in the same write as what it describes.
#[derive(Display)]
#[displaydoc("{revision}/{replicas}")]
pub(crate) struct ContentDigest {
    /// A digest of the manifest without its replica count, its markers and its ignored fields.
    revision: String,
    /// Empty for a kind that has none.
    replicas: String,
}

impl ContentDigest {
    pub(crate) fn of(manifest: &Value, ignored: &[String], interpreter: &Interpreter) -> Self {
        let mut rest = scaled(manifest, 0, interpreter);
        for map in ["/metadata/labels", "/metadata/annotations"] {
            if let Some(Value::Object(entries)) = rest.pointer_mut(map) {
                entries.retain(|key, _| may_be_ignored(&format!("{map}/{}", escape(key))));
            }
        }
        for pointer in ignored.iter().filter(|pointer| may_be_ignored(pointer)) {
            if let Some(value) = rest.pointer_mut(pointer) {
                *value = Value::Null;
            }
        }
        drop_nulls(&mut rest);
        let replicas = interpreter.read_replicas(manifest).ok().flatten();
        Self {
            revision: digest(&rest),
            replicas: replicas.map(|it| it.to_string()).unwrap_or_default(),
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (revision, replicas) = text.split_once('/')?;
        Some(Self {
            revision: revision.to_owned(),
            replicas: replicas.to_owned(),
        })
    }

    pub(crate) fn is_revision_of(&self, other: &Self) -> bool {
        self.revision == other.revision
    }

    /// Pointers to the fields that hold the replica count, if it is not what it was `earlier`.
    pub(crate) fn rescaled_fields(
        &self,
        earlier: &Self,
        manifest: &Value,
        interpreter: &Interpreter,
    ) -> Vec<String> {
        if self.replicas == earlier.replicas {
            return Vec::new();
        }
        // Only a script knows where it writes the count.
        let [one, none] = [1, 0].map(|count| scaled(manifest, count, interpreter));
        let changes = compare(&one, &none, &MemberFields::default()).changes;
        changes.iter().map(Change::pointer).collect()
    }
}

/// Where the count cannot be changed, it is left in.
fn scaled(manifest: &Value, replicas: i32, interpreter: &Interpreter) -> Value {
    let mut scaled = manifest.clone();
    interpreter.revise_replicas(&mut scaled, replicas).ok();
    scaled
}
