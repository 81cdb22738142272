//! Everything that a Work is rendered from, and the digest that names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{Dependency, ObjectId, OverridePolicy, digest, group_of, keys};
use flotilla_interpreter::{Interpreter, holds_data, prune};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Failure, Feed, Object, Unknown, View};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Subject;
use super::circumstances::Circumstances;

/// Hex digits in a revision. It is only ever compared with others of the same template.
const REVISION_LENGTH: usize = 10;
const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
const LONGEST_CHANGE: usize = 256;

/// One revision of a template, or of one of its dependencies.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Inputs {
    /// A digest of the rest, in which `content` stands for the manifest.
    pub(super) revision: String,
    /// A digest of the manifest without its replica count and Flotilla's markers.
    pub(super) content: String,
    #[serde(with = "flotilla_api::packing")]
    pub(crate) manifest: Value,
    pub(crate) overrides: Vec<Arc<OverridePolicy>>,
    pub(crate) needs: Vec<Dependency>,
    pub(super) pins: Vec<Pin>,
    /// Set if the manifest was taken from a Work, whose true inputs were never kept.
    pub(super) captured: Option<Captured>,
    /// What is no longer as the rollout first saw it.
    #[serde(skip_serializing_if = "Circumstances::is_empty")]
    pub(super) changed: Circumstances,
}

/// The revision of one dependency, which is in its workload's namespace.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Pin {
    group: String,
    kind: String,
    name: String,
    pub(super) revision: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Captured {
    /// Nothing in it is particular to the cluster that it was taken from.
    pub(super) is_portable: bool,
    /// Its counts are not simply its share, so no share is written into it.
    pub(super) keeps_counts: bool,
}

impl Pin {
    pub(super) fn new(id: &ObjectId, inputs: &Inputs) -> Self {
        Self {
            group: id.group.clone(),
            kind: id.kind.clone(),
            name: id.name.clone(),
            revision: inputs.revision.clone(),
        }
    }

    pub(super) fn id(&self, namespace: &str) -> ObjectId {
        ObjectId::new(&self.group, &self.kind, namespace, &self.name)
    }
}

impl Inputs {
    /// Of an object that follows a workload. Its replicas, if it has any, are part of its content.
    pub(super) fn of_dependency(object: &Object, view: View<'_>) -> Result<Self, Unknown> {
        let mut manifest = object.value()?;
        prune(&mut manifest);
        let mut policies = view.spec().list::<OverridePolicy>("")?;
        policies.extend(view.spec().list::<OverridePolicy>(object.namespace())?);
        Self::with_overrides(manifest, &policies).sealed(None)
    }

    fn with_overrides(manifest: Value, policies: &[Arc<OverridePolicy>]) -> Self {
        let selecting = flotilla_overrides::selecting(&manifest, policies);
        Self {
            overrides: selecting.into_iter().map(essence).collect(),
            manifest,
            ..Self::default()
        }
    }

    /// Fills in the digests. `counter` takes the replica count out of them.
    pub(super) fn sealed(mut self, counter: Option<&Interpreter>) -> Result<Self, Unknown> {
        let mut content = unmarked(&self.manifest);
        if let Some(interpreter) = counter {
            (interpreter.revise_replicas(&mut content, 0))
                .map_err(|error| Failure::new(Cause::Other, error.to_string()))?;
        }
        self.content = digest(&content);
        let rest = (&self.overrides, &self.needs, &self.pins, &self.captured);
        self.revision = digest(&(&self.content, rest));
        if !self.changed.is_empty() {
            self.revision = digest(&(&self.revision, &self.changed));
        }
        self.revision.truncate(REVISION_LENGTH);
        Ok(self)
    }

    pub(super) fn pin(&self, id: &ObjectId) -> Option<&str> {
        let mut pins = self.pins.iter();
        let pin = pins.find(|pin| id.is(&pin.group, &pin.kind) && id.name == pin.name)?;
        Some(&pin.revision)
    }

    pub(super) fn is_secret(&self) -> bool {
        self.manifest["apiVersion"] == "v1" && self.manifest["kind"] == "Secret"
    }

    pub(crate) fn keeps_counts(&self) -> bool {
        self.captured.is_some_and(|captured| captured.keeps_counts)
    }

    /// Whether this still has what was new in a revision that failed. A change to the template is
    /// mended only in the template, since a certificate that is renewed must not send it out again.
    pub(super) fn repeats(&self, failed: &Self, good: Option<&Self>) -> bool {
        if !self.has_the_template_of(failed) {
            return false;
        }
        let Some(good) = good.filter(|good| good.has_the_template_of(failed)) else {
            return true;
        };
        let [now, failed, good] = [self, failed, good].map(Self::parts);
        let mut differing = failed.symmetric_difference(&good);
        differing.all(|part| now.contains(part) == failed.contains(part))
    }

    /// A script that takes the count out may change `content` of the very same template.
    fn has_the_template_of(&self, other: &Self) -> bool {
        self.content == other.content || unmarked(&self.manifest) == unmarked(&other.manifest)
    }

    /// A digest of each input beside the template.
    fn parts(&self) -> BTreeSet<String> {
        let (overrides, pins) = (self.overrides.iter(), self.pins.iter());
        let all = overrides.map(digest).chain(pins.map(digest));
        all.chain(self.changed.parts()).collect()
    }

    /// What a person would call the step from `before` to this.
    pub(super) fn change_from(&self, before: &Self) -> String {
        let mut parts = Vec::new();
        if !self.has_the_template_of(before) {
            parts.push(
                match self.manifest["metadata"]["annotations"][CHANGE_CAUSE].as_str() {
                    Some(cause) => format!("template ({cause})"),
                    None => "template".to_owned(),
                },
            );
        }
        if self.overrides != before.overrides {
            parts.push("overrides".to_owned());
        }
        parts.extend(self.changed.differences(&before.changed));
        for pin in self.pins.iter().chain(&before.pins) {
            let name = format!("{} {}", pin.kind, pin.name);
            if self.pins.contains(pin) != before.pins.contains(pin) && !parts.contains(&name) {
                parts.push(name);
            }
        }
        parts.join(", ").chars().take(LONGEST_CHANGE).collect()
    }
}

/// The inputs of a workload and of its dependencies.
pub(super) struct Bundle {
    pub(super) own: Inputs,
    pub(super) dependencies: Vec<Inputs>,
}

impl Bundle {
    /// As they are now. `recorded` is the revision that the rollout last took up.
    pub(super) fn latest(
        subject: Subject<'_>,
        first_seen: &mut Circumstances,
        recorded: Option<&Inputs>,
    ) -> Result<Self, Unknown> {
        let Subject {
            scene,
            wanted,
            renderer,
            ..
        } = subject;
        let mut own = Inputs::with_overrides(renderer.pruned.clone(), &renderer.overrides);
        // The binding's list also has what the revisions before this one need.
        if wanted.binding.is_some_and(|it| it.spec.propagate_deps) {
            own.needs = (renderer.interpreter.dependencies(&wanted.content))
                .map_err(|error| Failure::new(Cause::Other, error.to_string()))?;
        }
        let mut objects = BTreeMap::new();
        for needed in &own.needs {
            let found = selected(needed, scene.id, scene.view)?;
            objects.extend(found.into_iter().map(|object| (object.id(), object)));
        }
        let mut dependencies = Vec::new();
        for (id, object) in objects {
            let inputs = Inputs::of_dependency(&object, scene.view)?;
            own.pins.push(Pin::new(&id, &inputs));
            dependencies.push(inputs);
        }
        let all: Vec<&Inputs> = dependencies.iter().chain([&own]).collect();
        own.changed = first_seen.compare(subject, &all, recorded.map(|it| &it.changed))?;
        let counter = wanted.has_replicas().then_some(&renderer.interpreter);
        Ok(Self {
            own: own.sealed(counter)?,
            dependencies,
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Inputs> {
        self.dependencies.iter().chain([&self.own])
    }
}

/// The objects that follow a workload's stages. A claim does not: it cannot be rolled back.
fn selected(
    needed: &Dependency,
    workload: &ObjectId,
    view: View<'_>,
) -> Result<Vec<Arc<Object>>, Unknown> {
    let namespace = &workload.namespace;
    if namespace.is_empty() || needed.namespace != *namespace {
        return Ok(Vec::new());
    }
    let kind = lookup::hub_kind(view, group_of(&needed.api_version), &needed.kind)?;
    let Some(kind) = kind.filter(|kind| kind.is_namespaced()) else {
        return Ok(Vec::new());
    };
    let (view, feed) = (view.spec(), Feed::hub(&kind));
    let found = match needed.name.as_str() {
        "" => view.objects_in(&feed, namespace),
        name => view.object(&feed, namespace, name).map(Vec::from_iter),
    };
    let mut found = match found {
        // The detector cannot send it either, and says so.
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => Vec::new(),
        found => found?,
    };
    found.retain(|object| {
        let id = object.id();
        needed.selects(&id, &object.labels())
            && !(object.is_terminating() || holds_data(&id) || id == *workload)
    });
    Ok(found)
}

/// A policy without the metadata that has no effect on what it does.
fn essence(policy: &OverridePolicy) -> Arc<OverridePolicy> {
    let mut annotations = policy.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("flotilla.dev/"));
    Arc::new(OverridePolicy {
        metadata: ObjectMeta {
            namespace: policy.metadata.namespace.clone(),
            name: policy.metadata.name.clone(),
            annotations: Some(annotations).filter(|kept| !kept.is_empty()),
            ..ObjectMeta::default()
        },
        spec: policy.spec.clone(),
        status: None,
    })
}

/// A manifest without what Flotilla writes on templates and copies.
pub(super) fn unmarked(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    let markers: [(&str, &[&str], &[&str]); 2] = [
        ("labels", &keys::COPY_LABELS, &keys::CLAIM_LABELS),
        (
            "annotations",
            &keys::COPY_ANNOTATIONS,
            &keys::CLAIM_ANNOTATIONS,
        ),
    ];
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        for (field, of_copy, of_claim) in markers {
            let Some(Value::Object(entries)) = metadata.get_mut(field) else {
                continue;
            };
            entries.retain(|key, _| !of_copy.iter().chain(of_claim).any(|marker| marker == key));
            if entries.is_empty() {
                metadata.remove(field);
            }
        }
    }
    manifest
}
