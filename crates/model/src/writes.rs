//! What a server makes of one write: the object as it is to be stored, or a refusal.

use flotilla_api::conditions::whole_seconds;
use flotilla_runtime::{Cause, Failure, Target};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fields::is_empty;
use crate::managers::{Conflicts, Manager};
use crate::metadata::{
    Cascade, FOREGROUND, ORPHAN, add_finalizer, finalizers, is_terminating, remove_finalizer,
};
use crate::schema::has_generation;

/// The metadata that no client can set.
const SERVER_FIELDS: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// One manager's access to one object.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) target: &'a Target,
    pub(crate) manager: &'a str,
    pub(crate) now: Timestamp,
    /// Whether the kind has a status subresource, the only way to write its status.
    pub(crate) status_is_apart: bool,
    /// The UID that the object gets if it is created.
    pub(crate) next_uid: u64,
}

impl<'a> Writer<'a> {
    pub(crate) fn create(self, mut object: Value) -> Result<Value, Failure> {
        require_an_object(&object)?;
        if !object["metadata"]["resourceVersion"].is_null() {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Failure::new(Cause::Other, message));
        }
        self.keep_status(&mut object, &Value::Null);
        if self.records_managers() {
            (self.as_manager()).record_update(&Value::Null, &mut object, false);
        }
        Ok(self.created(object))
    }

    pub(crate) fn replace(self, live: &Value, mut object: Value) -> Result<Value, Failure> {
        require_an_object(&object)?;
        check_preconditions(live, &object["metadata"])?;
        self.keep_status(&mut object, live);
        check_finalizers(live, &object)?;
        Ok(self.edit(live, object))
    }

    pub(crate) fn patch(self, live: &Value, patch: &Value) -> Result<Value, Failure> {
        let mut object = live.clone();
        json_patch::merge(&mut object, patch);
        self.replace(live, object)
    }

    pub(crate) fn patch_status(self, live: &Value, patch: &Value) -> Result<Value, Failure> {
        if !self.status_is_apart {
            return Err(Failure::new(
                Cause::NotFound,
                "it has no status subresource",
            ));
        }
        check_preconditions(live, &patch["metadata"])?;
        let mut object = live.clone();
        if let Some(status) = patch.get("status") {
            json_patch::merge(&mut object, &json!({"status": status}));
        }
        Ok(self.edit(live, object))
    }

    pub(crate) fn apply(
        self,
        live: Option<&Value>,
        mut applied: Value,
        conflicts: Conflicts,
    ) -> Result<Value, Failure> {
        require_an_object(&applied)?;
        self.keep_status(&mut applied, &Value::Null);
        let Some(live) = live else {
            if !applied["metadata"]["uid"].is_null() {
                return Err(Failure::new(Cause::Conflict, "no object has this UID"));
            }
            let object = self.as_manager().apply(&Value::Null, &applied, conflicts)?;
            return Ok(self.created(object));
        };
        check_preconditions(live, &applied["metadata"])?;
        let object = self.as_manager().apply(live, &applied, conflicts)?;
        check_finalizers(live, &object)?;
        Ok(self.updated(live, object))
    }

    /// Any change to an object, its status included, with nothing checked.
    pub(crate) fn edit(self, live: &Value, mut object: Value) -> Value {
        let managers = &object["metadata"]["managedFields"];
        if managers.is_null() || is_empty(managers) {
            copy_field(&mut object["metadata"], &live["metadata"], "managedFields");
        }
        // An object that has no record of its managers gets one only from an apply.
        if self.records_managers() && !object["metadata"]["managedFields"].is_null() {
            (self.as_manager()).record_update(live, &mut object, self.status_is_apart);
        }
        self.updated(live, object)
    }

    /// A later deletion overrules the cascade of an earlier one.
    pub(crate) fn delete(self, live: &Value, cascade: Cascade) -> Value {
        let mut object = live.clone();
        for (asked_by, name) in [(Cascade::Foreground, FOREGROUND), (Cascade::Orphan, ORPHAN)] {
            match cascade == asked_by {
                true => add_finalizer(&mut object, name),
                false => remove_finalizer(&mut object, name),
            }
        }
        if !is_terminating(live) {
            object["metadata"]["deletionTimestamp"] = json!(whole_seconds(self.now));
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
            next_generation(&mut object);
        }
        object
    }

    fn created(self, object: Value) -> Value {
        let mut object = self.with_server_fields(object, &Value::Null);
        let meta = &mut object["metadata"];
        meta["uid"] = format!("u{}", self.next_uid).into();
        meta["creationTimestamp"] = json!(whole_seconds(self.now));
        if has_generation(&self.target.kind) {
            meta["generation"] = 1.into();
        }
        object
    }

    fn updated(self, live: &Value, object: Value) -> Value {
        let mut object = self.with_server_fields(object, live);
        let counts = |name: &str| match name {
            "apiVersion" | "kind" | "metadata" => false,
            "status" => !self.status_is_apart,
            _ => true,
        };
        let both = [live, &object].into_iter().filter_map(Value::as_object);
        let has_new_content =
            (both.flat_map(|it| it.keys())).any(|name| counts(name) && live[name] != object[name]);
        // A Deployment's controller copies its annotations to its ReplicaSets.
        let has_new_annotations = self.target.kind.group() == "apps"
            && self.target.kind.name() == "Deployment"
            && live["metadata"]["annotations"] != object["metadata"]["annotations"];
        if has_new_content || has_new_annotations {
            next_generation(&mut object);
        }
        object
    }

    fn with_server_fields(self, mut object: Value, live: &Value) -> Value {
        let Target { kind, name, .. } = self.target;
        (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name().into());
        let meta = &mut object["metadata"];
        meta["name"] = name.as_str().into();
        if kind.is_namespaced() {
            meta["namespace"] = self.target.namespace.as_str().into();
        }
        for field in SERVER_FIELDS {
            copy_field(meta, &live["metadata"], field);
        }
        if let Some(fields) = meta.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && !is_empty(value));
        }
        object
    }

    fn keep_status(self, object: &mut Value, live: &Value) {
        if self.status_is_apart {
            copy_field(object, live, "status");
        }
    }

    /// Works and bindings take most writes, and no planner reads who owns their fields.
    fn records_managers(self) -> bool {
        self.target.kind.group() != "work.karmada.io"
    }

    fn as_manager(self) -> Manager<'a> {
        Manager {
            name: self.manager,
            kind: &self.target.kind,
            now: self.now,
        }
    }
}

/// Checks the `uid` and the `resourceVersion` that a request names, if any.
pub(crate) fn check_preconditions(live: &Value, named: &Value) -> Result<(), Failure> {
    let holds = |field: &str| named[field].is_null() || named[field] == live["metadata"][field];
    match holds("uid") && holds("resourceVersion") {
        true => Ok(()),
        false => Err(Failure::new(Cause::Conflict, "it has been modified")),
    }
}

fn check_finalizers(live: &Value, object: &Value) -> Result<(), Failure> {
    let is_new = |name: &&str| !finalizers(live).contains(name);
    if is_terminating(live) && finalizers(object).iter().any(is_new) {
        let message = "no new finalizers can be added if the object is being deleted";
        return Err(Failure::new(Cause::InvalidField, message));
    }
    Ok(())
}

fn require_an_object(body: &Value) -> Result<(), Failure> {
    match body.is_object() && body.get("metadata").is_none_or(Value::is_object) {
        true => Ok(()),
        false => Err(Failure::new(Cause::Invalid, "the body is not an object")),
    }
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = generation.saturating_add(1).into();
    }
}

/// Makes a field of `to` what it is in `from`, which may be absent.
fn copy_field(to: &mut Value, from: &Value, name: &str) {
    match from.get(name) {
        Some(value) if to.get(name) == Some(value) => {}
        Some(value) => to[name] = value.clone(),
        None => drop(to.as_object_mut().and_then(|fields| fields.remove(name))),
    }
}
