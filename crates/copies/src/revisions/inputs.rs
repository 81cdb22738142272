//! Everything that a Work is rendered from, and the digest that names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_api::{Dependency, ObjectId, OverridePolicy, digest, keys};
use flotilla_interpreter::{Error, Interpreter, prune};
use flotilla_runtime::{Object, Unknown, View};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::environment::Environment;

/// Hex digits in a revision. It is only ever compared with others of the same template.
const REVISION_LENGTH: usize = 10;
const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// The binding has a description of the change for each of its last ten rollouts.
const LONGEST_CHANGE: usize = 256;

/// One revision of a template, or of one of its dependencies.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inputs {
    /// A digest of the rest, in which `content` stands for the manifest.
    pub revision: String,
    /// A digest of the manifest without its replica count and Flotilla's markers.
    pub content: String,
    #[serde(with = "flotilla_api::packing")]
    pub manifest: Value,
    pub overrides: Vec<Arc<OverridePolicy>>,
    pub needs: Vec<Dependency>,
    pub pins: Vec<Pin>,
    /// Set if the manifest was taken from a Work, because its inputs were never stored.
    pub captured: Option<Captured>,
    /// What is no longer as the rollout first saw it.
    #[serde(skip_serializing_if = "Environment::is_empty")]
    pub changed: Environment,
}

/// The revision of one dependency, which is in its workload's namespace.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    group: String,
    kind: String,
    name: String,
    pub revision: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Captured {
    /// Nothing in it is particular to the cluster that it was taken from.
    pub is_portable: bool,
    /// An override or a Job's division has set its counts, so no share is written into it.
    pub keeps_counts: bool,
}

impl Pin {
    pub fn new(id: &ObjectId, inputs: &Inputs) -> Self {
        Self {
            group: id.group.clone(),
            kind: id.kind.clone(),
            name: id.name.clone(),
            revision: inputs.revision.clone(),
        }
    }

    pub fn id(&self, namespace: &str) -> ObjectId {
        ObjectId::new(&self.group, &self.kind, namespace, &self.name)
    }
}

impl Inputs {
    /// Of an object that follows a workload. Its replicas, if it has any, are part of its content.
    pub fn of_dependency(object: &Object, view: View<'_>) -> Result<Self, Unknown> {
        let mut manifest = object.value()?;
        prune(&mut manifest);
        let overrides = overrides_in_reach(object.namespace(), view)?;
        Ok(Self::new(manifest, &overrides).with_digests())
    }

    /// With those of `policies` that select the manifest.
    pub(super) fn new(manifest: Value, policies: &[Arc<OverridePolicy>]) -> Self {
        let selecting = flotilla_overrides::selecting(&manifest, policies);
        Self {
            overrides: selecting.into_iter().map(without_bookkeeping).collect(),
            manifest,
            ..Self::default()
        }
    }

    pub fn with_digests(self) -> Self {
        let content = unmarked(&self.manifest);
        self.with_digests_of(&content)
    }

    /// For a workload, whose scaling is no new revision. `counter` takes the count out.
    pub fn with_uncounted_digests(self, counter: Option<&Interpreter>) -> Result<Self, Error> {
        let mut content = unmarked(&self.manifest);
        counter.map_or(Ok(()), |it| it.revise_replicas(&mut content, 0))?;
        Ok(self.with_digests_of(&content))
    }

    fn with_digests_of(mut self, content: &Value) -> Self {
        self.content = digest(content);
        let rest = (&self.overrides, &self.needs, &self.pins, &self.captured);
        self.revision = digest(&(&self.content, rest));
        if !self.changed.is_empty() {
            self.revision = digest(&(&self.revision, &self.changed));
        }
        self.revision.truncate(REVISION_LENGTH);
        self
    }

    pub fn pin(&self, id: &ObjectId) -> Option<&str> {
        let mut pins = self.pins.iter();
        let pin = pins.find(|pin| id.is(&pin.group, &pin.kind) && id.name == pin.name)?;
        Some(&pin.revision)
    }

    pub(super) fn is_secret(&self) -> bool {
        self.manifest["apiVersion"] == "v1" && self.manifest["kind"] == "Secret"
    }

    pub fn keeps_counts(&self) -> bool {
        self.captured.is_some_and(|captured| captured.keeps_counts)
    }

    /// Whether this still has what was new in a revision that failed. If that was the template,
    /// only another template will do: a renewed certificate must not send the failed one out again.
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

    /// `content` alone does not tell, as it depends on the script that takes the count out.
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
    pub fn change_from(&self, before: &Self) -> String {
        let mut parts = Vec::new();
        if !self.has_the_template_of(before) {
            let cause = self.manifest["metadata"]["annotations"][CHANGE_CAUSE].as_str();
            parts.push(cause.map_or("template".to_owned(), |it| format!("template ({it})")));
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

/// The override policies that may apply to an object in a namespace or, given none, outside any.
pub(crate) fn overrides_in_reach(
    namespace: &str,
    view: View<'_>,
) -> Result<Vec<Arc<OverridePolicy>>, Unknown> {
    let mut policies = view.spec().list("")?;
    if !namespace.is_empty() {
        policies.extend(view.spec().list(namespace)?);
    }
    Ok(policies)
}

/// A policy without the metadata that has no effect on what it does.
fn without_bookkeeping(policy: &OverridePolicy) -> Arc<OverridePolicy> {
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

/// A manifest without the markers that Flotilla writes on templates and copies.
pub fn unmarked(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    unmark(&mut manifest);
    manifest
}

pub fn unmark(manifest: &mut Value) {
    let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    let labels = [&keys::COPY_LABELS[..], &keys::CLAIM_LABELS];
    let annotations = [&keys::COPY_ANNOTATIONS[..], &keys::CLAIM_ANNOTATIONS];
    for (field, markers) in [("labels", labels), ("annotations", annotations)] {
        if let Some(Value::Object(entries)) = metadata.get_mut(field) {
            entries.retain(|key, _| !markers.iter().any(|it| it.contains(&key.as_str())));
            if entries.is_empty() {
                metadata.remove(field);
            }
        }
    }
}
