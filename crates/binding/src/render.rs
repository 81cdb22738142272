//! Builds one cluster's Work from a template.

mod defaults;
mod tenancy;
mod versions;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    Claim, ConflictResolution, CopyScripts, HubDefaults, KindRules, Origin, OverridePolicy,
    Placement, PolicyRef, ResourceBinding, Role, Share, Strategy, TemplateRef, Uid, Work,
    apportion, conditions, digest, drop_nulls, keys, remove_field,
};
use flotilla_interpreter::{Interpreter, completions, prune, set_completions};
use flotilla_lookup as lookup;
use flotilla_overrides::{Overrides, PolicyName};
use flotilla_runtime::Unknown;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

use self::tenancy::Tenancy;
use self::versions::Versions;
use crate::notes::Notes;
use crate::rollout::Source;
use crate::scene::{Copy, Scene};
use crate::wanted::{Target, Wanted};

pub(crate) struct Renderer<'a> {
    wanted: &'a Wanted<'a>,
    scene: &'a Scene<'a>,
    pub(crate) pruned: Value,
    pub(crate) interpreter: Interpreter,
    rules: KindRules,
    pub(crate) overrides: Vec<Arc<OverridePolicy>>,
    overrider: Overrides,
    /// One of the policy's dependentOverrides that does not exist.
    missing_override: Option<PolicyName>,
    tenancy: Tenancy,
    scripts: Vec<Option<String>>,
    definition: Option<Uid>,
    /// See [`flotilla_runtime::View::schema_defaults`].
    schema_defaults: Value,
    versions: Versions,
    /// What ties a Work and its copy to their binding.
    ties: ObjectMeta,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(wanted: &'a Wanted<'a>, scene: &'a Scene<'a>) -> Result<Self, Unknown> {
        let (view, kind) = (scene.view.spec(), wanted.template.kind());
        let mut overrides = view.list::<OverridePolicy>("")?;
        if !scene.id.namespace.is_empty() {
            overrides.extend(view.list::<OverridePolicy>(&scene.id.namespace)?);
        }
        let rules = lookup::rules(view, kind.api_version(), kind.name())?;
        let scripts = rules
            .scripts
            .iter()
            .map(|script| script.metadata.name.clone())
            .collect();
        let definition = rules
            .definition
            .as_ref()
            .map(|definition| definition.uid.clone());
        let mut pruned = wanted.content.clone();
        prune(&mut pruned);
        let needed = wanted.binding.map(ResourceBinding::dependent_overrides);
        let missing_override = (needed.into_iter().flatten())
            .map(|PolicyRef { namespace, name }| PolicyName { namespace, name })
            .find(|name| !overrides.iter().any(|it| PolicyName::of(it) == *name));
        let tenancy = Tenancy::of(scene, wanted.binding, &pruned, &mut overrides)?;
        let ties = wanted
            .binding
            .map(|binding| ties(binding, wanted.template.uid()))
            .unwrap_or_default();
        Ok(Self {
            wanted,
            scene,
            pruned,
            interpreter: Interpreter::new(rules.clone()),
            rules,
            overrides,
            overrider: Overrides::new(tenancy.bounds, wanted.revision.content.clone()),
            missing_override,
            tenancy,
            scripts,
            schema_defaults: match definition {
                Some(_) => lookup::schema_defaults(view, kind)?,
                None => Value::Null,
            },
            definition,
            versions: Versions::of(wanted, view)?,
            ties,
        })
    }

    /// With the scripts of a revision in place of the present ones.
    fn interpreter_with(&self, scripts: Option<CopyScripts>) -> Cow<'_, Interpreter> {
        match scripts {
            None => Cow::Borrowed(&self.interpreter),
            scripts => Cow::Owned(Interpreter::new(self.rules.clone().pinned(scripts))),
        }
    }

    /// Fills in `work`, new or old. After an error, which is noted, it is left as it was.
    pub(crate) fn render(
        &self,
        work: &mut Work,
        target: &Target,
        share: Option<Share>,
        source: &Source,
        notes: &mut Notes,
    ) -> bool {
        let cluster = target.cluster.name();
        if let Some(name) = &self.missing_override {
            let why = format!(
                "{name} does not exist, and no copy is made or changed without it: create it, or take it out of the policy's dependentOverrides"
            );
            notes.failed(cluster, conditions::DEPENDENT_OVERRIDE_MISSING, why);
            return false;
        }
        let earlier = source.earlier.as_deref();
        let version = (self.versions).for_cluster(self.wanted.template.kind(), &target.cluster);
        let converted = version.map(|kind| self.versions.converted(kind, earlier.is_none()));
        let converted = match converted.transpose() {
            Ok(converted) => converted.flatten(),
            Err(why) => {
                notes.failed(cluster, "VersionNotServed", why);
                return false;
            }
        };
        let latest = converted.map_or(&self.pruned, |it| &it.pruned);
        let (mut manifest, overrides) = match earlier {
            Some(inputs) => (inputs.manifest.clone(), &inputs.overrides),
            None => (latest.clone(), &self.overrides),
        };
        let (overrides, facts) = match &source.as_read {
            Some(read) => (&read.policies, &read.cluster),
            None => (overrides, &*target.cluster),
        };
        let interpreter = match converted {
            Some(converted) => Cow::Borrowed(&converted.interpreter),
            None => self.interpreter_with(source.scripts.clone()),
        };
        let written = share.filter(|_| !earlier.is_some_and(|inputs| inputs.keeps_counts()));
        let applied = self
            .divide(&interpreter, &mut manifest, cluster, written, work)
            .map_err(|error| ("ReviseReplicaFailed", error))
            .and_then(|()| {
                let applied = self.overrider.apply(&mut manifest, overrides, facts);
                applied.map_err(|error| ("ApplyOverridePolicyFailed", error.to_string()))
            });
        let applied = match applied {
            Ok(applied) => applied,
            Err((reason, error)) => {
                notes.failed(cluster, reason, error);
                return false;
            }
        };
        if let Some(share) = share.filter(|_| self.is_divided() && !applied.policies().is_empty())
            && let Ok(Some(overridden)) = interpreter.read_replicas(&manifest)
            && overridden != share.replicas
        {
            notes.overridden(
                cluster,
                format!(
                    "an override sets {overridden} replicas in place of the share of {}",
                    share.replicas
                ),
            );
        }

        let Wanted {
            template,
            revision,
            binding,
            ..
        } = self.wanted;
        let origin = work.spec.flotilla.get_or_insert_default();
        origin.template = TemplateRef {
            api_version: template.kind().api_version().to_owned(),
            kind: self.scene.id.kind.clone(),
            namespace: self.scene.id.namespace.clone(),
            name: self.scene.id.name.clone(),
            uid: template.uid().clone(),
            revision: source.template_revision(&origin.template.revision, revision),
            definition_uid: self.definition.clone(),
        };
        origin.api_server_uid = self.scene.hub.api_server_uid.clone();
        (origin.role, origin.share) = (target.role, share);
        origin.policy = binding
            .and_then(ResourceBinding::claim)
            .map(|claim| claim.policy);
        origin.needs = binding
            .map(ResourceBinding::dependencies)
            .unwrap_or_default();
        for need in earlier.iter().flat_map(|inputs| &inputs.needs) {
            if !origin.needs.contains(need) {
                origin.needs.push(need.clone());
            }
        }
        if let Ok(mut references) = self.interpreter.dependencies(&manifest) {
            references.retain(|it| !origin.needs.contains(it));
            origin.refers_to = references;
        }
        origin.staged.clone_from(&source.staged);
        let shaped_by: Vec<String> = applied.policies().iter().map(ToString::to_string).collect();
        let is_plain = shaped_by.is_empty() && self.scripts.is_empty();
        origin.rules = if is_plain {
            String::new()
        } else {
            digest(&(shaped_by, &self.scripts))
        };
        if work.metadata.uid.is_none() && target.role == Role::Placed {
            origin.preserved_labels = self.preserved_labels(cluster);
        }
        self.mark(&mut manifest, origin);
        self.tenancy.enforce(&mut manifest, notes);
        work.set_hub_defaults(&self.hub_defaults(&manifest, &interpreter, &applied.annotations()));
        if let Some(kind) = version {
            manifest["apiVersion"] = kind.api_version().into();
        }
        work.spec.workload.manifests = vec![manifest];
        work.set_pinned_scripts(source.scripts.as_ref());
        self.label(&mut work.metadata, cluster, applied.annotations());
        self.settle(work, cluster);
        true
    }

    fn hub_defaults(
        &self,
        manifest: &Value,
        interpreter: &Interpreter,
        overrides: &[(&str, String)],
    ) -> HubDefaults {
        let count = |manifest: &Value| interpreter.read_replicas(manifest).ok().flatten();
        let is_set = |pointer: &str| {
            let name = pointer.rsplit('/').next().unwrap_or_default();
            let is_the_count = || {
                let mut without = manifest.clone();
                remove_field(&mut without, pointer);
                count(&without) != count(manifest)
            };
            overrides.iter().any(|(_, rules)| rules.contains(name))
                || (self.wanted.has_replicas()
                    && manifest.pointer(pointer).is_some_and(|it| !it.is_string())
                    && is_the_count())
        };
        defaults::find(
            manifest,
            &self.wanted.content,
            &self.schema_defaults,
            &is_set,
        )
    }

    /// Copies the settings that do not depend on the manifest.
    pub(crate) fn settle(&self, work: &mut Work, cluster: &str) {
        let spec = self.wanted.binding.map(|binding| &binding.spec);
        work.spec.suspend_dispatching = spec
            .and_then(|spec| spec.suspension.as_ref())
            .is_some_and(|it| it.covers(cluster));
        work.spec.preserve_resources_on_deletion =
            spec.is_some_and(|spec| spec.preserve_resources_on_deletion);
        let settings = spec.map_or(flotilla_api::Extensions::DEFAULT, |spec| spec.extensions());
        let origin = work.spec.flotilla.get_or_insert_default();
        (origin.on_recreate, origin.drift) = (settings.on_recreate, settings.drift);
        origin.ignore_fields.clone_from(&settings.ignore_fields);
    }

    /// A leaving copy's Work with a smaller share and an otherwise frozen manifest.
    pub(crate) fn rescale(&self, copy: &Copy, share: Option<Share>) -> Option<Work> {
        let share =
            share.filter(|share| Some(*share) != copy.origin.share && !copy.is_approved())?;
        let mut work = (*copy.work).clone();
        let manifest = work.spec.workload.manifests.first_mut()?;
        self.interpreter_with(copy.work.pinned_scripts())
            .revise_replicas(manifest, share.replicas)
            .ok()?;
        work.spec.flotilla.as_mut()?.share = Some(share);
        Some(work)
    }

    /// A Work whose revision is in doubt: it scales, unless an override has set its count.
    pub(crate) fn hold(&self, copy: &Copy, target: &Target, share: Option<Share>) -> Work {
        let manifest = copy.work.spec.workload.manifests.first();
        let interpreter = self.interpreter_with(copy.work.pinned_scripts());
        let count = manifest.and_then(|it| interpreter.read_replicas(it).ok().flatten());
        let scaled = self.rescale(copy, share.filter(|_| count == Some(copy.replicas())));
        let mut work = scaled.unwrap_or_else(|| (*copy.work).clone());
        work.spec.flotilla.get_or_insert_default().role = target.role;
        self.settle(&mut work, target.cluster.name());
        work
    }

    /// By the placement that the shares answer, which for a Job that has begun is its first.
    fn is_divided(&self) -> bool {
        let Some(binding) = self.wanted.binding else {
            return false;
        };
        let applied = binding
            .metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(keys::APPLIED_PLACEMENT));
        let applied: Option<Placement> = applied.and_then(|json| serde_json::from_str(json).ok());
        let placement = applied.as_ref().or(binding.spec.placement.as_ref());
        placement.is_some_and(|placement| placement.strategy() != Strategy::Duplicated)
    }

    fn divide(
        &self,
        interpreter: &Interpreter,
        manifest: &mut Value,
        cluster: &str,
        share: Option<Share>,
        work: &Work,
    ) -> Result<(), String> {
        let Some(share) = share else { return Ok(()) };
        if !interpreter.can_revise_replicas() && share.replicas != self.wanted.total() {
            return Err("its kind has a replicaResource script and no replicaRevision script, so its replicas cannot be divided".to_owned());
        }
        interpreter
            .revise_replicas(manifest, share.replicas)
            .map_err(|error| error.to_string())?;
        let Some(total) = completions(manifest).filter(|_| self.is_divided()) else {
            return Ok(());
        };
        let sharing = self
            .wanted
            .targets
            .values()
            .filter(|target| target.replicas > Some(0))
            .count();
        if sharing > 1 && manifest["spec"]["completionMode"] == "Indexed" {
            return Err("an Indexed Job cannot be divided, as every cluster would count from index 0: place it in one cluster".to_owned());
        }
        // A Job that is paused at a parallelism of 0 keeps its division, which is immutable.
        let is_paused = self.wanted.total() == 0;
        let kept = work
            .spec
            .workload
            .manifests
            .first()
            .and_then(completions)
            .filter(|_| is_paused);
        let targets = &self.wanted.targets;
        let weight = |target: &Target| {
            if is_paused {
                1
            } else {
                target.replicas.unwrap_or_default().into()
            }
        };
        let weights: Vec<i64> = targets.values().map(weight).collect();
        let mut parts = targets
            .keys()
            .zip(apportion(total, &weights, self.wanted.template.uid()));
        let part = parts
            .find(|(name, _)| *name == cluster)
            .map_or(0, |(_, part)| part);
        set_completions(manifest, kept.unwrap_or(part));
        Ok(())
    }

    /// The state of the latest eviction, for a cluster that the workload was not in before.
    fn preserved_labels(&self, cluster: &str) -> BTreeMap<String, String> {
        let tasks = self
            .wanted
            .binding
            .map_or(&[][..], |binding| &binding.spec.graceful_eviction_tasks);
        let latest = tasks.last().filter(|task| {
            !task
                .clusters_before_failover
                .iter()
                .any(|name| name == cluster)
        });
        latest
            .map(|task| task.preserved_label_state.clone())
            .unwrap_or_default()
    }

    /// Markers that came in with an exported template, or through an override, are replaced.
    fn mark(&self, manifest: &mut Value, origin: &Origin) {
        // To a built-in kind a null is no value. In a custom one, or a CRD's default, it is one.
        let is_custom =
            self.definition.is_some() || self.scene.id.kind == "CustomResourceDefinition";
        match manifest.get_mut("metadata") {
            Some(metadata) if is_custom => drop_nulls(metadata),
            _ => drop_nulls(manifest),
        }
        let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) else {
            return;
        };
        let mut take = |field| {
            metadata
                .remove(field)
                .and_then(|map| serde_json::from_value(map).ok())
                .unwrap_or_default()
        };
        let (mut labels, mut annotations): (Map<String, Value>, Map<String, Value>) =
            (take("labels"), take("annotations"));
        labels.retain(|key, _| {
            !keys::COPY_LABELS
                .iter()
                .chain(&keys::CLAIM_LABELS)
                .any(|marker| marker == key)
        });
        annotations.retain(|key, _| {
            !keys::COPY_ANNOTATIONS
                .iter()
                .chain(&keys::CLAIM_ANNOTATIONS)
                .any(|marker| marker == key)
        });

        let mut ties = self.ties.clone();
        self.wanted
            .binding
            .and_then(ResourceBinding::claim)
            .inspect(|claim: &Claim| claim.write(&mut ties));
        let own = ties.annotations.get_or_insert_default();
        own.insert(
            keys::TEMPLATE_UID.to_owned(),
            self.wanted.template.uid().to_string(),
        );
        let generation = origin.template.revision.generation;
        own.extend(
            (generation > 0)
                .then(|| (keys::TEMPLATE_GENERATION.to_owned(), generation.to_string())),
        );
        if matches!(
            annotations
                .get(keys::CONFLICT_RESOLUTION)
                .and_then(Value::as_str),
            Some("overwrite" | "abort")
        ) {
            own.remove(keys::CONFLICT_RESOLUTION);
        }
        let text = |(key, value): (String, String)| (key, Value::String(value));
        labels.extend(
            ties.labels
                .into_iter()
                .flatten()
                .chain(origin.preserved_labels.clone())
                .map(text),
        );
        annotations.extend(ties.annotations.into_iter().flatten().map(text));

        let list = |map: &Map<String, Value>| {
            map.keys()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(",")
                .into()
        };
        annotations.insert(keys::MANAGED_LABELS.to_owned(), list(&labels));
        annotations.insert(keys::MANAGED_ANNOTATIONS.to_owned(), Value::Null);
        annotations.insert(keys::MANAGED_ANNOTATIONS.to_owned(), list(&annotations));
        metadata.insert("labels".to_owned(), labels.into());
        metadata.insert("annotations".to_owned(), annotations.into());
    }

    fn label(&self, meta: &mut ObjectMeta, cluster: &str, applied: Vec<(&'static str, String)>) {
        let labels = meta.labels.get_or_insert_default();
        labels.extend(self.ties.labels.clone().into_iter().flatten());
        let id = self.scene.id;
        labels.insert(
            keys::WORK_ID.to_owned(),
            digest(&(&id.group, &id.kind, &id.namespace, &id.name, cluster)),
        );
        let annotations = meta.annotations.get_or_insert_default();
        annotations.retain(|key, _| {
            key != keys::APPLIED_OVERRIDES && key != keys::APPLIED_CLUSTER_OVERRIDES
        });
        annotations.extend(self.ties.annotations.clone().into_iter().flatten());
        annotations.extend(
            applied
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value)),
        );
        meta.annotations
            .take_if(|annotations| annotations.is_empty());
        if meta.uid.is_none() {
            meta.finalizers = Some(vec![keys::WORK_FINALIZER.to_owned()]);
        }
    }
}

fn ties(binding: &ResourceBinding, template: &Uid) -> ObjectMeta {
    let meta = &binding.metadata;
    let (id_key, name_key) = match meta.namespace {
        Some(_) => (keys::BINDING_ID, keys::BINDING_NAME),
        None => (keys::CLUSTER_BINDING_ID, keys::CLUSTER_BINDING_NAME),
    };
    let on_conflict = match binding.spec.conflict_resolution {
        ConflictResolution::Abort => "abort",
        ConflictResolution::Overwrite => "overwrite",
    };
    let annotations = [
        (name_key, meta.name.clone()),
        (keys::BINDING_NAMESPACE, meta.namespace.clone()),
        (keys::CONFLICT_RESOLUTION, Some(on_conflict.to_owned())),
    ];
    let id = meta
        .labels
        .as_ref()
        .and_then(|labels| labels.get(id_key))
        .unwrap_or(&template.0);
    ObjectMeta {
        labels: Some([(id_key.to_owned(), id.clone())].into()),
        annotations: Some(
            annotations
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value?)))
                .collect(),
        ),
        ..ObjectMeta::default()
    }
}

/// The namespace and name of the object that a Work writes.
pub(crate) fn identity(work: &Work) -> Option<[&Value; 2]> {
    work.spec.workload.manifests.first().map(|manifest| {
        [
            &manifest["metadata"]["namespace"],
            &manifest["metadata"]["name"],
        ]
    })
}
