//! A write as a value, with its preconditions and its reason.

use std::fmt;

use flotilla_api::Uid;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Event, Object, Site, Target, Typed};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub target: Target,
    pub action: Action,
    /// What changed and why, for the log. Empty for bookkeeping.
    pub why: String,
    /// Recorded once the write has succeeded.
    pub event: Option<Event>,
    /// Events about routine steps. They follow delivery, and a burst has none.
    pub notices: Vec<Event>,
    /// Being forbidden to make it is no failure.
    pub is_optional: bool,
    pub attempt: Attempt,
}

/// How a write stands to the others of its round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    First,
    /// Another way to make a write that was refused. Its outcome counts in place of that one's.
    Fallback,
    /// A dry run that only informs the plan, so its refusal is no failure.
    Probe,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Action {
    Create(Value),
    /// An update of the whole object, at the resource version that it names.
    Replace(Value),
    /// A JSON merge patch.
    Patch(Value),
    /// A JSON merge patch of the status subresource.
    PatchStatus(Value),
    /// A forced server-side apply.
    Apply(Value),
    /// An apply that the server checks and does not store.
    DryRun(Value),
    /// A create that the server checks and does not store. It succeeds, with no object, if nothing
    /// but an object of the same name stands in its way.
    DryRunCreate(Value),
    Delete {
        uid: Uid,
        resource_version: Option<String>,
        propagation: Propagation,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Propagation {
    Background,
    Foreground,
}

impl Action {
    /// Deletes this incarnation, in the background and, if one is given, only at that version.
    pub fn delete(uid: Uid, resource_version: Option<String>) -> Self {
        Self::Delete {
            uid,
            resource_version,
            propagation: Propagation::Background,
        }
    }

    /// Whether its body is the object as it is to be.
    pub(crate) fn is_whole(&self) -> bool {
        matches!(
            self,
            Self::Create(_) | Self::Replace(_) | Self::DryRunCreate(_)
        )
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create(_) => "create",
            Self::Replace(_) => "update",
            Self::Patch(_) => "patch",
            Self::PatchStatus(_) => "patch-status",
            Self::Apply(_) => "apply",
            Self::DryRun(_) | Self::DryRunCreate(_) => "dry-run",
            Self::Delete { .. } => "delete",
        }
    }
}

/// Leaves out the body, which may be a Secret's.
impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb())
    }
}

impl Write {
    pub fn new(target: Target, action: Action) -> Self {
        Self {
            target,
            action,
            why: String::new(),
            event: None,
            notices: Vec::new(),
            is_optional: false,
            attempt: Attempt::First,
        }
    }

    pub fn create<T: Typed>(object: &T) -> Self {
        let target = Target::of(object);
        let mut body = to_json(object);
        body["kind"] = target.kind.name().into();
        Self::new(target, Action::Create(body))
    }

    /// Turns `before` into `after`, the status aside, unless someone else has written since.
    /// `None` when they are the same.
    pub fn update<T: Typed>(before: &T, after: &T) -> Option<Self> {
        if before == after {
            return None;
        }
        let [old, new] = [before, after].map(|object| {
            let mut json = to_json(object);
            json["status"] = Value::Null;
            json
        });
        let version = before.meta().resource_version.as_deref();
        let patch = at_version(difference(&old, &new)?, version);
        let action = match would_lose_a_null(&patch, false) {
            true => Action::Replace(to_json(after)),
            false => Action::Patch(patch),
        };
        Some(Self::new(Target::of(before), action))
    }

    /// Like [`Write::update`], for the status alone.
    pub fn status<T: Typed>(before: &T, after: &T) -> Option<Self> {
        if before == after {
            return None;
        }
        let [old, new] = [before, after].map(|object| to_json(object)["status"].take());
        Self::new_status(before, &old, &new)
    }

    /// Like [`Write::status`], given only the statuses. It spares the encoding of a large spec.
    pub fn new_status<T: Typed, S: Serialize + PartialEq>(
        object: &T,
        before: &S,
        after: &S,
    ) -> Option<Self> {
        if before == after {
            return None;
        }
        let mut patch = json!({});
        patch["status"] = difference(&to_json(before), &to_json(after))?;
        let patch = at_version(patch, object.meta().resource_version.as_deref());
        Some(Self::new(Target::of(object), Action::PatchStatus(patch)))
    }

    /// Replaces the status `before` of a user's object on the hub.
    pub fn template_status(template: &Object, before: &Value, after: &Value) -> Option<Self> {
        let patch = json!({"status": difference(before, after)?});
        let patch = at_version(patch, Some(template.resource_version()));
        let target = template.target(&Site::Hub);
        Some(Self::new(target, Action::PatchStatus(patch)))
    }

    /// Changes the metadata of this incarnation of an object, and never creates one. `None` when
    /// `before` and `after`, both metadata, are the same.
    pub fn metadata<M: Serialize>(
        site: &Site,
        object: &Object,
        before: &M,
        after: &M,
    ) -> Option<Self> {
        let mut patch = json!({"metadata": difference(&to_json(before), &to_json(after))?});
        patch["metadata"]["uid"] = object.uid().as_str().into();
        let patch = at_version(patch, Some(object.resource_version()));
        Some(Self::new(object.target(site), Action::Patch(patch)))
    }

    /// Deletes a hub object if it is still exactly as it was read.
    pub fn delete<T: Typed>(object: &T) -> Self {
        let uid = Uid(object.meta().uid.clone().unwrap_or_default());
        let action = Action::delete(uid, object.meta().resource_version.clone());
        Self::new(Target::of(object), action)
    }

    /// `None` when the object does not have the finalizer.
    pub fn remove_finalizer<T: Typed>(object: &T, finalizer: &str) -> Option<Self> {
        let mut after = object.clone();
        let finalizers = after.meta_mut().finalizers.as_mut()?;
        finalizers.retain(|held| held != finalizer);
        Self::update(object, &after)
    }

    pub fn because(mut self, why: impl Into<String>) -> Self {
        self.why = why.into();
        self
    }

    pub fn attempt(self, attempt: Attempt) -> Self {
        Self { attempt, ..self }
    }

    pub fn if_permitted(mut self) -> Self {
        self.is_optional = true;
        self
    }

    pub fn with_notices(mut self, notices: impl IntoIterator<Item = Event>) -> Self {
        self.notices.extend(notices);
        self
    }

    pub fn with_event(mut self, event: Event) -> Self {
        self.event = Some(event);
        self
    }
}

fn to_json(object: &impl Serialize) -> Value {
    serde_json::to_value(object).expect("API types have only string keys")
}

/// A server drops the null fields of a merge patch even inside a list, where they are values.
fn would_lose_a_null(patch: &Value, is_in_a_list: bool) -> bool {
    match patch {
        Value::Array(items) => items.iter().any(|item| would_lose_a_null(item, true)),
        Value::Object(fields) => (fields.values()).any(|it| would_lose_a_null(it, is_in_a_list)),
        other => is_in_a_list && other.is_null(),
    }
}

fn at_version(mut patch: Value, version: Option<&str>) -> Value {
    patch["metadata"]["resourceVersion"] = version.into();
    patch
}

/// The merge patch from `before` to `after`. It leaves alone the fields that neither has, such as
/// those of a later version of the type.
fn difference(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let mut patch = Map::new();
    for (key, value) in before {
        if !value.is_null() && !after.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, value) in after {
        let change = difference(before.get(key).unwrap_or(&Value::Null), value);
        patch.extend(change.map(|change| (key.clone(), change)));
    }
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let before = json!({"same": 1, "gone": 2, "null": null, "map": {"a": 1, "b": [1]}});
        let after = json!({"same": 1, "new": {"x": 1}, "map": {"a": 1, "b": [1, 2]}});
        let expected = json!({"gone": null, "new": {"x": 1}, "map": {"b": [1, 2]}});
        assert_eq!(difference(&before, &after), Some(expected));
        assert_eq!(difference(&after, &after), None);
    }
}
