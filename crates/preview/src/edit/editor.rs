//! Finds out what becomes of one manifest on the hub, by a dry run wherever one is possible.

use std::collections::BTreeMap;
use std::rc::Rc;

use flotilla_api::{Cluster, Revision, keys};
use flotilla_interpreter::Json;
use flotilla_runtime::{Action, Cause, Failure, Feed, Kind, Site, Target, Write};
use k8s_openapi::api::core::v1::Namespace as NamespaceObject;
use serde_json::Value;

use super::{cluster, installers, local, merge};
use crate::edits::{Edit, Edits};
use crate::error::Quoted;
use crate::input::Step;
use crate::schema::{Extent, Schema, check_names};
use crate::snapshot::Snapshot;
use crate::{Error, Manifest, Namespace, Request, kinds};

/// The field manager of `kubectl apply`.
const KUBECTL: &str = "kubectl-client-side-apply";
/// Stands in for a namespace that the same files create.
const STAND_IN: &str = "default";

pub(super) struct Editor<'a> {
    snapshot: &'a Snapshot<'a>,
    request: &'a Request,
    pub(super) edits: Edits,
    schemas: BTreeMap<Kind, Option<Rc<Schema>>>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(snapshot: &'a Snapshot<'a>, request: &'a Request, edits: Edits) -> Self {
        Self {
            snapshot,
            request,
            edits,
            schemas: BTreeMap::new(),
        }
    }

    /// In the version that the manifest is written in.
    pub(super) fn target(&self, manifest: &Manifest) -> Result<Target, Error> {
        let catalog = &self.edits.catalog;
        let kind = kinds::find(catalog, manifest.api_version(), manifest.kind())
            .ok_or_else(|| kinds::unknown(catalog, manifest))?;
        let written = manifest.value.text("/metadata/namespace");
        let namespace: &str = match &self.request.namespace {
            Namespace::Default(name) | Namespace::Required(name) if written.is_empty() => name,
            Namespace::Required(name) if kind.is_namespaced() && name != written => {
                let message = format!(
                    "its namespace is {}, and -n says {}: leave out one of the two",
                    Quoted(written),
                    Quoted(name)
                );
                let path = [Step::Field("metadata"), Step::Field("namespace")];
                return Err(manifest.problem(&path, message).into());
            }
            _ => written,
        };
        let name = manifest.value.text("/metadata/name");
        Ok(Target::new(Site::Hub, kind, namespace, name))
    }

    pub(super) fn delete(&mut self, target: &Target, manifest: &Manifest) -> Result<(), Error> {
        let Some(live) = self.snapshot.get(target)? else {
            let note = format!("{target} is not on the hub.");
            self.edits.notes.push(note);
            return Ok(());
        };
        let action = Action::delete(live.value.text("/metadata/uid").into(), None);
        let write = Write::new(target.clone(), action);
        let answer = self.snapshot.source.rehearse(&write, KUBECTL);
        answer.map_err(|failure| refusal(target, manifest, &failure))?;
        self.push(target, false, None);
        Ok(())
    }

    pub(super) fn apply(&mut self, target: &Target, manifest: &Manifest) -> Result<(), Error> {
        let live = self.snapshot.get(target)?;
        let live = live.as_ref().map(|stored| &stored.value);
        let mut written = manifest.value.clone();
        written.drop_keys("", &["status"]);
        written.drop_keys("/metadata", &["namespace"]);
        if target.kind.is_namespaced() {
            written["metadata"]["namespace"] = target.namespace.as_str().into();
        }
        if let Some(live) = live.filter(|live| !is_applied_by_kubectl(live)) {
            installers::add_marks(&mut written, live);
        }
        let (action, manager) = match live {
            None => (Action::Create(written), KUBECTL),
            Some(live) if let Some(manager) = applier(live) => (Action::Apply(written), manager),
            Some(live) => {
                let patch = merge::patch(&target.kind, live, &written);
                (Action::Patch(patch), KUBECTL)
            }
        };
        let mut after = match self.rehearse(target, manifest, &action, manager)? {
            Ok(Some(stored)) => stored,
            // The hub refused it, or could not be asked. The schema names the line at fault.
            answer => {
                let schema = self.schema(&target.kind)?;
                let extent = live.map_or(Extent::Whole, |_| Extent::Part);
                let mut problems = check_names(manifest);
                problems.extend(schema.iter().flat_map(|it| it.check(manifest, extent)));
                let is_about_the_body =
                    |failure: &Failure| matches!(failure.cause, Cause::Invalid | Cause::Other);
                if !problems.is_empty() && answer.as_ref().err().is_none_or(is_about_the_body) {
                    return Err(Error::Manifests(problems));
                }
                let (write, now) = (Write::new(target.clone(), action), self.request.now);
                let stored = answer
                    .and_then(|_| local::store(live, &write, manager, schema.as_deref(), now));
                stored.map_err(|failure| refusal(target, manifest, &failure))?
            }
        };
        if live.is_some_and(|live| Revision::of(live).content == Revision::of(&after).content) {
            return Ok(());
        }
        if live.is_none() && target.kind.is::<Cluster>() {
            let assumed = cluster::assume(&mut after, manifest, &self.edits.catalog, self.request)?;
            self.edits.notes.extend(assumed);
        }
        self.push(target, live.is_none(), Some(after));
        Ok(())
    }

    /// The hub's answer, or `Ok(None)` where it can give none that counts.
    fn rehearse(
        &self,
        target: &Target,
        manifest: &Manifest,
        action: &Action,
        manager: &str,
    ) -> Result<Result<Option<Value>, Failure>, Error> {
        let ask = |target: &Target, action: &Action| {
            let write = Write::new(target.clone(), action.clone());
            self.snapshot.source.rehearse(&write, manager)
        };
        let home = Target::hub::<NamespaceObject>("", &target.namespace);
        let is_homeless = target.kind.is_namespaced() && self.snapshot.get(&home)?.is_none();
        if is_homeless && self.edited(&home).is_none() {
            let message = format!(
                "the hub has no namespace {}: add a Namespace to the files",
                Quoted(&target.namespace)
            );
            let path = [Step::Field("metadata"), Step::Field("namespace")];
            return Err(manifest.problem(&path, message).into());
        }
        if self.edited(&definition_of(&target.kind)).is_some() {
            return Ok(Ok(None));
        }
        let (true, Action::Create(body)) = (is_homeless, action) else {
            return Ok(ask(target, action));
        };
        let mut body = body.clone();
        body["metadata"]["namespace"] = STAND_IN.into();
        let elsewhere = Target::new(Site::Hub, &target.kind, STAND_IN, &target.name);
        Ok(match ask(&elsewhere, &Action::Create(body)) {
            Ok(Some(mut stored)) => {
                stored["metadata"]["namespace"] = target.namespace.as_str().into();
                Ok(Some(stored))
            }
            // A quota there, or an object of the same name, says nothing about this one.
            Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::Conflict) => Ok(None),
            other => other,
        })
    }

    /// Only Namespaces and definitions are looked up, and those come first.
    fn edited(&self, target: &Target) -> Option<&Value> {
        let mut first = (self.edits.all.iter()).take_while(|it| !it.target.kind.is_namespaced());
        first.find(|edit| edit.target == *target)?.after.as_ref()
    }

    fn schema(&mut self, kind: &Kind) -> Result<Option<Rc<Schema>>, Error> {
        if let Some(known) = self.schemas.get(kind) {
            return Ok(known.clone());
        }
        let (at, version) = (definition_of(kind), kind.api_version());
        let schema = match (kinds::built_in_schema(kind), self.edited(&at)) {
            (Some(schema), _) => Some(schema),
            (_, Some(definition)) => Schema::custom(definition, version),
            _ => (self.snapshot.get(&at)?).and_then(|it| Schema::custom(&it.value, version)),
        };
        let schema = schema.map(Rc::new);
        self.schemas.insert(kind.clone(), schema.clone());
        Ok(schema)
    }

    fn push(&mut self, target: &Target, is_new: bool, after: Option<Value>) {
        let kind = &target.kind;
        let versions = self.edits.catalog.versions(kind.group(), kind.name());
        if after.is_some() && versions.first().is_some_and(|preferred| preferred != kind) {
            self.edits.notes.push(format!(
                "{target} is written as {}. Where it is sent in another version, its fields are shown unconverted.",
                kind.api_version()
            ));
        }
        let target = target.clone();
        self.edits.all.push(Edit {
            target,
            is_new,
            after,
        });
    }
}

fn definition_of(kind: &Kind) -> Target {
    let name = format!("{}.{}", kind.plural(), kind.group());
    Target::new(Site::Hub, &Feed::definitions().kind, "", &name)
}

fn is_applied_by_kubectl(live: &Value) -> bool {
    let managers = live.list("/metadata/managedFields");
    managers.iter().any(|it| it["manager"] == KUBECTL)
}

/// The one manager that applies an object on the server's side, if kubectl's own record is absent.
fn applier(live: &Value) -> Option<&str> {
    let meta = &live["metadata"];
    let managers = meta["managedFields"].as_array()?.iter();
    let mut appliers =
        managers.filter(|it| it["operation"] == "Apply" && it["subresource"].is_null());
    let only = appliers.next().filter(|_| appliers.next().is_none())?;
    let manager = only["manager"].as_str();
    manager.filter(|_| meta["annotations"][keys::LAST_APPLIED].is_null())
}

fn refusal(target: &Target, manifest: &Manifest, failure: &Failure) -> Error {
    let message = format!("the hub refuses a dry run of {target}: {failure}");
    manifest.problem(&[], message).into()
}
