//! Builds the manifest for one cluster: the template in a version that it serves, with its share
//! of the replicas and its overrides.

mod tenancy;
mod versions;

use std::borrow::Cow;
use std::sync::Arc;

use flotilla_api::{
    CopyScripts, KindRules, OverridePolicy, PolicyRef, Reason, ResourceBinding, Share, apportion,
    drop_nulls,
};
use flotilla_interpreter::{Interpreter, completions, prune, set_completions};
use flotilla_lookup as lookup;
use flotilla_overrides::{Applied, Overrides, PolicyName};
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

pub use self::tenancy::Tenancy;
use self::versions::{VersionNotServed, Versions};
use crate::desired::{Desired, Target};

use crate::revisions::{Source, overrides_in_reach};

/// All that the manifests of one template are built from, as it is now.
pub struct Manifests<'a> {
    pub desired: &'a Desired<'a>,
    /// The template without what only the hub has a use for.
    pub pruned: Value,
    pub rules: KindRules,
    pub interpreter: Interpreter,
    pub overrides: Vec<Arc<OverridePolicy>>,
    pub tenancy: Tenancy,
    overrider: Overrides,
    /// One of the policy's dependentOverrides that does not exist.
    missing_override: Option<PolicyName>,
    versions: Versions,
}

/// One cluster's manifest, as yet without Flotilla's markers.
pub struct Manifest<'a> {
    pub value: Value,
    /// The overrides that changed it.
    pub applied: Applied,
    /// The one for its version and its revision.
    pub interpreter: Cow<'a, Interpreter>,
}

/// Why a cluster's manifest cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error(
        "{0} does not exist, and no copy is made or changed without it: create it, or take it out of the policy's dependentOverrides"
    )]
    OverrideMissing(PolicyName),
    #[error(transparent)]
    Version(#[from] VersionNotServed),
    #[error(
        "its kind has a replicaResource script and no replicaRevision script, so its replicas cannot be divided"
    )]
    NoReplicaRevision,
    #[error(
        "an Indexed Job cannot be divided, as every cluster would count from index 0: place it in one cluster"
    )]
    IndexedJob,
    #[error(transparent)]
    Replicas(#[from] flotilla_interpreter::Error),
    #[error(transparent)]
    Override(#[from] flotilla_overrides::Error),
}

impl RenderError {
    pub fn reason(&self) -> Reason {
        match self {
            Self::OverrideMissing(_) => Reason::DependentOverrideMissing,
            Self::Version(_) => Reason::VersionNotServed,
            Self::NoReplicaRevision | Self::IndexedJob | Self::Replicas(_) => {
                Reason::ReviseReplicaFailed
            }
            Self::Override(_) => Reason::ApplyOverridePolicyFailed,
        }
    }
}

impl<'a> Manifests<'a> {
    pub fn read(desired: &'a Desired<'a>, view: View<'_>) -> Result<Self, Unknown> {
        let (view, kind) = (view.spec(), desired.template.kind());
        let mut overrides = overrides_in_reach(desired.template.namespace(), view)?;
        let rules = lookup::rules(view, kind.api_version(), kind.name())?;
        let mut pruned = desired.content.clone();
        prune(&mut pruned);
        let needed = desired.binding.map(ResourceBinding::dependent_overrides);
        let missing_override = (needed.into_iter().flatten())
            .map(|PolicyRef { namespace, name }| PolicyName { namespace, name })
            .find(|name| !overrides.iter().any(|it| PolicyName::of(it) == *name));
        let tenancy = Tenancy::of(desired, &pruned, &mut overrides, view)?;
        Ok(Self {
            desired,
            pruned,
            interpreter: Interpreter::new(rules.clone()),
            rules,
            overrides,
            overrider: Overrides::new(tenancy.bounds, desired.revision.content.clone()),
            tenancy,
            missing_override,
            versions: Versions::of(desired, view)?,
        })
    }

    /// `running` is the manifest that the cluster has so far.
    pub fn build(
        &self,
        target: &Target,
        share: Option<Share>,
        source: &Source,
        running: Option<&Value>,
    ) -> Result<Manifest<'_>, RenderError> {
        if let Some(name) = &self.missing_override {
            return Err(RenderError::OverrideMissing(name.clone()));
        }
        let (template, earlier) = (self.desired.template, source.earlier.as_deref());
        let version = self.versions.for_cluster(template.kind(), &target.cluster);
        let converted = version.map(|kind| self.versions.converted(kind, earlier.is_none()));
        let converted = converted.transpose()?.flatten();
        let latest = converted.map_or(&self.pruned, |it| &it.pruned);
        let mut value = earlier.map_or(latest, |it| &it.manifest).clone();
        let interpreter = match converted {
            Some(converted) => Cow::Borrowed(&converted.interpreter),
            None => self.interpreter_with(source.scripts.clone()),
        };
        if let Some(share) = share.filter(|_| !earlier.is_some_and(|it| it.keeps_counts())) {
            if !interpreter.can_revise_replicas() && share.replicas != self.desired.total() {
                return Err(RenderError::NoReplicaRevision);
            }
            interpreter.revise_replicas(&mut value, share.replicas)?;
            self.divide_completions(&mut value, target.cluster.name(), running)?;
        }
        let (overrides, cluster) = match (&source.as_read, earlier) {
            (Some(read), _) => (&read.policies, &read.cluster),
            (None, Some(inputs)) => (&inputs.overrides, &*target.cluster),
            (None, None) => (&self.overrides, &*target.cluster),
        };
        let applied = self.overrider.apply(&mut value, overrides, cluster)?;
        // To a built-in kind a null is no value. In a custom one, or a CRD's default, it is one.
        let keeps_nulls = self.rules.definition.is_some() || template.id().is_definition();
        match value.get_mut("metadata") {
            Some(metadata) if keeps_nulls => drop_nulls(metadata),
            _ => drop_nulls(&mut value),
        }
        if let Some(kind) = version {
            value["apiVersion"] = kind.api_version().into();
        }
        Ok(Manifest {
            value,
            applied,
            interpreter,
        })
    }

    /// The interpreter with the scripts of a revision in place of the present ones.
    pub fn interpreter_with(&self, scripts: Option<CopyScripts>) -> Cow<'_, Interpreter> {
        match scripts {
            None => Cow::Borrowed(&self.interpreter),
            scripts => Cow::Owned(Interpreter::new(self.rules.clone().pinned(scripts))),
        }
    }

    /// Divides a Job's `completions` as its `parallelism` is divided.
    fn divide_completions(
        &self,
        manifest: &mut Value,
        cluster: &str,
        running: Option<&Value>,
    ) -> Result<(), RenderError> {
        let Some(total) = completions(manifest).filter(|_| self.desired.is_divided()) else {
            return Ok(());
        };
        let targets = &self.desired.targets;
        let shares = targets.values().map(|it| it.replicas.unwrap_or_default());
        let is_shared = shares.clone().filter(|share| *share > 0).count() > 1;
        if is_shared && manifest["spec"]["completionMode"] == "Indexed" {
            return Err(RenderError::IndexedJob);
        }
        // A Job that is paused at a parallelism of 0 keeps its division, which is immutable.
        let is_paused = self.desired.total() == 0;
        let kept = running.and_then(completions).filter(|_| is_paused);
        let weights = shares.map(|share| if is_paused { 1 } else { i64::from(share) });
        let parts = apportion(total, &Vec::from_iter(weights), self.desired.template.uid());
        let part = targets.keys().zip(parts).find(|(name, _)| *name == cluster);
        set_completions(manifest, kept.unwrap_or(part.map_or(0, |(_, part)| part)));
        Ok(())
    }
}
