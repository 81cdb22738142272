//! Applies override policies to a manifest: the cluster-wide ones, then those of its namespace.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{Cluster, ObjectId, OverridePolicy, digest};
use serde_json::Value;

use crate::budget::{self, Budget};
use crate::editor::Editor;
use crate::error::Problem;
use crate::final_fields::FinalFields;
use crate::limits;
use crate::overrider::{self, rule_place};
use crate::overruns;
use crate::protected_fields::ProtectedFields;
use crate::selecting;
use crate::variables::{self, Variables};
use crate::{Applied, Bounds, Error, PolicyName};

/// Like [`Overrides::apply`], for one copy and with no bounds on namespaced policies.
pub fn apply(
    manifest: &mut Value,
    policies: &[Arc<OverridePolicy>],
    cluster: &Cluster,
) -> Result<Applied, Error> {
    let revision = flotilla_api::digest_of_json(manifest);
    Overrides::new(Bounds::default(), revision).apply(manifest, policies, cluster)
}

/// Changes the copies of one object, which share one budget.
pub struct Overrides {
    bounds: Bounds,
    revision: String,
    time_left: Cell<Duration>,
}

impl Overrides {
    /// `revision` is any text that changes when the template does.
    pub fn new(bounds: Bounds, revision: String) -> Self {
        Self {
            bounds,
            revision,
            time_left: limits::TIME.into(),
        }
    }

    /// Changes a pruned manifest for one cluster. `policies` may be of both scopes and in any
    /// order. After an error the manifest is half changed, and must be discarded.
    pub fn apply(
        &self,
        manifest: &mut Value,
        policies: &[Arc<OverridePolicy>],
        cluster: &Cluster,
    ) -> Result<Applied, Error> {
        if policies.is_empty() {
            return Ok(Applied::default());
        }
        let id = ObjectId::of_manifest(manifest);
        overruns::check(&id, || self.digest(policies))?;
        let time = self.time_left.get() + limits::TIME_PER_COPY;
        let mut budget = Budget::start(time);
        let run = Run {
            editor: Editor::new(manifest, &mut budget),
            bounds: self.bounds,
            cluster,
            variables: Variables::of(Some(cluster)),
            final_fields: FinalFields::default(),
            applied: Applied::default(),
        };
        let outcome = run.apply_all(policies, &id.namespace);
        self.time_left.set(time.saturating_sub(budget.spent()));
        if let Some(error) = outcome.as_ref().err().filter(|it| it.is_an_overrun()) {
            overruns::record(id, self.digest(policies), error.clone());
        }
        outcome
    }

    /// Changes with the template and the policies. The policies that a rollout has stored have no
    /// generation, and are told apart by their content.
    fn digest(&self, policies: &[Arc<OverridePolicy>]) -> String {
        let versions = policies.iter().map(|policy| {
            let meta = &policy.metadata;
            let content = meta.generation.is_none().then_some(&policy.spec);
            let has_variables = variables::are_used_by(policy);
            (&meta.uid, meta.generation, has_variables, content)
        });
        digest(&(&self.revision, versions.collect::<Vec<_>>()))
    }
}

/// One copy on its way through the policies.
struct Run<'a> {
    editor: Editor<'a>,
    bounds: Bounds,
    cluster: &'a Cluster,
    variables: Variables<'a>,
    final_fields: FinalFields,
    applied: Applied,
}

impl Run<'_> {
    fn apply_all(
        mut self,
        policies: &[Arc<OverridePolicy>],
        namespace: &str,
    ) -> Result<Applied, Error> {
        let mut scopes = vec!["", namespace];
        scopes.dedup();
        for scope in scopes {
            // The tenant is that of the template, wherever a cluster-wide policy has sent the copy.
            let id = ObjectId {
                namespace: namespace.to_owned(),
                ..ObjectId::of_manifest(self.editor.manifest)
            };
            for policy in selecting::in_order(policies, scope, &id, self.editor.manifest) {
                let name = PolicyName::of(policy);
                if name.is_cluster_scoped() {
                    self.apply_policy(&name, policy, &id)?;
                } else if self.bounds.reach.includes(policy) {
                    self.apply_within_bounds(&name, policy, &id)?;
                }
            }
        }
        if let Some(last) = self.applied.policies().last() {
            let at = |problem| Error::new(last.clone(), "spec".to_owned(), problem);
            self.editor.write_back("").map_err(at)?;
            if budget::size(self.editor.manifest) > limits::LARGEST_MIB << 20 {
                return Err(at(Problem::TooLarge));
            }
        }
        Ok(self.applied)
    }

    /// Applies a tenant's policy, and fails if that changed a final field or weakened the pods.
    fn apply_within_bounds(
        &mut self,
        name: &PolicyName,
        policy: &OverridePolicy,
        id: &ObjectId,
    ) -> Result<(), Error> {
        let at = |problem| Error::new(name.clone(), "spec".to_owned(), problem);
        let level = self.bounds.pod_security;
        let before = self.final_fields.read(&mut self.editor).map_err(at)?;
        let broken = level.broken_rules(&mut self.editor).map_err(at)?;
        self.apply_policy(name, policy, id)?;
        let editor = &mut self.editor;
        self.final_fields.check(&before, editor).map_err(at)?;
        level.check(&broken, editor).map_err(at)
    }

    fn apply_policy(
        &mut self,
        name: &PolicyName,
        policy: &OverridePolicy,
        id: &ObjectId,
    ) -> Result<(), Error> {
        let protected = ProtectedFields::new(self.editor.manifest, id, name);
        let is_final = name.is_cluster_scoped() && self.bounds.keeps_cluster_wide_changes;
        for (rule, (target, overriders)) in policy.spec.rules().enumerate() {
            if overriders.is_empty() || target.is_some_and(|it| !it.matches(self.cluster)) {
                continue;
            }
            for mut entry in overrider::in_order(overriders) {
                let mut apply = || {
                    if variables::are_used_by(policy) {
                        entry.expand(&mut self.variables)?;
                    }
                    entry.apply(&mut self.editor)?;
                    if is_final {
                        self.final_fields
                            .add(name, entry.fields_set(&mut self.editor)?);
                    }
                    protected.check(self.editor.manifest)
                };
                apply().map_err(|problem| {
                    let place = format!("{}{entry}", rule_place(policy, rule));
                    Error::new(name.clone(), place, problem)
                })?;
            }
            let shown = Some(overriders).filter(|_| !id.is("", "Secret"));
            self.applied.record(name, shown);
        }
        Ok(())
    }
}
