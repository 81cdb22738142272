//! A model of the API servers: resource versions, UIDs, generations, finalizers and watches.
//!
//! The simulation runs on it too.

use std::collections::BTreeMap;
use std::rc::Rc;

use flotilla_api::conditions::whole_seconds;
use flotilla_runtime::{Action, Cause, FIELD_MANAGER, Failure, Kind, Propagation, Site, Target};
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

pub struct Stored {
    pub value: Value,
    pub json: String,
}

impl Stored {
    pub fn new(value: Value) -> Rc<Self> {
        let json = value.to_string();
        Rc::new(Self { value, json })
    }
}

pub struct WatchEvent {
    pub before: Option<Rc<Stored>>,
    /// For a deletion, the last state at the version of the deletion.
    pub after: Rc<Stored>,
    pub is_deletion: bool,
}

/// The hub and the members together. They share one counter, which no client can tell.
pub struct Servers {
    pub now: Timestamp,
    pub version: u64,
    objects: BTreeMap<Target, Rc<Stored>>,
    logs: BTreeMap<(Site, Kind), Vec<WatchEvent>>,
}

type Response = Result<Option<Rc<Stored>>, Failure>;

impl Servers {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            version: 0,
            objects: BTreeMap::new(),
            logs: BTreeMap::new(),
        }
    }

    pub fn get(&self, target: &Target) -> Option<&Value> {
        self.objects.get(target).map(|stored| &stored.value)
    }

    pub fn stored(&self, target: &Target) -> Result<&Rc<Stored>, Failure> {
        self.objects
            .get(target)
            .ok_or_else(|| Failure::new(Cause::NotFound, "not found"))
    }

    pub fn list<'a>(
        &'a self,
        site: &'a Site,
        kind: &'a Kind,
    ) -> impl Iterator<Item = (&'a Target, &'a Rc<Stored>)> {
        let first = Target::new(site.clone(), kind, "", "");
        self.objects
            .range(first..)
            .take_while(move |(target, _)| target.site == *site && target.kind == *kind)
    }

    /// Every object of every server.
    pub fn all(&self) -> impl Iterator<Item = (&Target, &Rc<Stored>)> {
        self.objects.iter()
    }

    /// Takes in an object that existed all along, at its own version and with no watch event.
    pub fn restore(&mut self, target: Target, stored: Rc<Stored>) {
        let version = stored.value["metadata"]["resourceVersion"].as_str();
        let version = version.and_then(|text| text.parse().ok());
        self.version = self.version.max(version.unwrap_or_default());
        self.objects.insert(target, stored);
    }

    /// Stores an object as it is, with its own UID and generation.
    pub fn put(&mut self, target: &Target, object: Value) {
        self.store(target, object, false);
    }

    pub fn log(&self, site: &Site, kind: &Kind) -> &[WatchEvent] {
        self.logs
            .get(&(site.clone(), kind.clone()))
            .map_or(&[], Vec::as_slice)
    }

    pub fn perform(&mut self, target: &Target, action: &Action) -> Response {
        match action {
            Action::Create(body) => self.create(target, body.clone()),
            Action::Patch(patch) | Action::PatchStatus(patch) => {
                let mut object = self.checked(target, &patch["metadata"])?.clone();
                let mut patch = patch.clone();
                if let Some(fields) = patch.as_object_mut() {
                    fields.retain(|field, _| {
                        (field == "status") == matches!(action, Action::PatchStatus(_))
                    });
                }
                json_patch::merge(&mut object, &patch);
                Ok(self.replace(target, object))
            }
            Action::Replace(body) => {
                let (live, mut body) = (self.checked(target, &body["metadata"])?, body.clone());
                if let Some(status) = live.get("status") {
                    body["status"] = status.clone();
                }
                Ok(self.replace(target, body))
            }
            Action::Apply(body) => self.apply(target, body.clone()),
            Action::DryRun(_) | Action::DryRunCreate(_) => Ok(None),
            Action::Delete {
                uid,
                resource_version,
                propagation,
            } => {
                self.checked(
                    target,
                    &json!({"uid": uid, "resourceVersion": resource_version}),
                )?;
                let foreground = *propagation == Propagation::Foreground;
                Ok(self.delete(
                    target,
                    if foreground {
                        Cascade::Foreground
                    } else {
                        Cascade::Background
                    },
                ))
            }
        }
    }

    fn checked(&self, target: &Target, preconditions: &Value) -> Result<&Value, Failure> {
        let object = &self.stored(target)?.value;
        let holds = |field| {
            preconditions[field].is_null() || preconditions[field] == object["metadata"][field]
        };
        if holds("uid") && holds("resourceVersion") {
            Ok(object)
        } else {
            Err(Failure::new(Cause::Conflict, "conflict"))
        }
    }

    pub fn create(&mut self, target: &Target, mut object: Value) -> Response {
        if self.objects.contains_key(target) || !object["metadata"]["uid"].is_null() {
            return Err(Failure::new(Cause::Conflict, "it exists, or once did"));
        }
        (object["apiVersion"], object["kind"]) =
            (target.kind.api_version().into(), target.kind.name().into());
        let meta = &mut object["metadata"];
        meta["name"] = target.name.as_str().into();
        if target.kind.is_namespaced() {
            meta["namespace"] = target.namespace.as_str().into();
        }
        meta["uid"] = format!("u{}", self.version + 1).into();
        meta["creationTimestamp"] = json!(whole_seconds(self.now));
        if target.kind.api_version() != "v1" {
            meta["generation"] = 1.into();
        }
        Ok(Some(self.store(target, object, false)))
    }

    /// The applier owns all but the status and the server's metadata, which is all that is needed
    /// of server-side apply here.
    fn apply(&mut self, target: &Target, mut body: Value) -> Response {
        body["metadata"]["managedFields"] =
            json!([{"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": {}}}]);
        if !self.objects.contains_key(target) {
            return self.create(target, body);
        }
        let live = self.checked(target, &body["metadata"])?;
        for field in [
            "uid",
            "creationTimestamp",
            "generation",
            "resourceVersion",
            "finalizers",
            "deletionTimestamp",
        ] {
            if let Some(value) = live["metadata"].get(field) {
                body["metadata"][field] = value.clone();
            }
        }
        if let Some(status) = live.get("status") {
            body["status"] = status.clone();
        }
        Ok(self.replace(target, body))
    }

    /// Changes an object, if it exists, as a client with no precondition would.
    pub fn edit(&mut self, target: &Target, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.get(target).cloned() {
            change(&mut object);
            self.replace(target, object);
        }
    }

    fn replace(&mut self, target: &Target, mut object: Value) -> Option<Rc<Stored>> {
        let before = self.objects.get(target)?.clone();
        if object == before.value {
            return Some(before);
        }
        let differs = |pointer| object.pointer(pointer) != before.value.pointer(pointer);
        let begins_to_terminate = differs("/metadata/deletionTimestamp");
        let is_new_generation = differs("/spec")
            || begins_to_terminate
            || (target.kind.name() == "Deployment" && differs("/metadata/annotations"));
        if let Some(generation) = object["metadata"]["generation"]
            .as_i64()
            .filter(|_| is_new_generation)
        {
            object["metadata"]["generation"] = (generation + 1).into();
        }
        if !is_terminating(&object) || !finalizers(&object).is_empty() {
            return Some(self.store(target, object, false));
        }
        self.store(target, before.value.clone(), true);
        // As a real server does, this answers with the object at the version that it started from.
        (!begins_to_terminate).then(|| Stored::new(object))
    }

    pub fn delete(&mut self, target: &Target, cascade: Cascade) -> Option<Rc<Stored>> {
        let mut object = self.get(target)?.clone();
        if !is_terminating(&object) {
            object["metadata"]["deletionTimestamp"] = json!(whole_seconds(self.now));
            match cascade {
                Cascade::Background => {}
                Cascade::Foreground => add_finalizer(&mut object, FOREGROUND),
                Cascade::Orphan => add_finalizer(&mut object, ORPHAN),
            }
        }
        self.replace(target, object)
    }

    fn store(&mut self, target: &Target, mut value: Value, is_deletion: bool) -> Rc<Stored> {
        self.version += 1;
        value["metadata"]["resourceVersion"] = self.version.to_string().into();
        let after = Stored::new(value);
        let before = if is_deletion {
            self.objects.remove(target)
        } else {
            self.objects.insert(target.clone(), after.clone())
        };
        let log = self
            .logs
            .entry((target.site.clone(), target.kind.clone()))
            .or_default();
        log.push(WatchEvent {
            before,
            after: after.clone(),
            is_deletion,
        });
        after
    }
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    object["metadata"]["finalizers"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

pub fn add_finalizer(object: &mut Value, name: &str) {
    object["metadata"]["finalizers"] = json!([finalizers(object), vec![name]].concat());
}

pub fn remove_finalizer(object: &mut Value, name: &str) {
    let kept: Vec<_> = finalizers(object)
        .into_iter()
        .filter(|held| *held != name)
        .collect();
    object["metadata"]["finalizers"] = json!(kept);
}
