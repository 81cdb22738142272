//! Which policies and rules apply to a manifest, and in what order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flotilla_api::{Cluster, ObjectId, OverridePolicy, Rank, digest};
use serde_json::Value;

use crate::budget::{self, Budget};
use crate::draft::Draft;
use crate::error::Problem;
use crate::guard::Guard;
use crate::overruns::OVERRUNS;
use crate::pins::Pins;
use crate::selecting::{identity, labels};
use crate::step::{rule_place, steps};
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
            time_left: budget::TIME.into(),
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
        let id = identity(manifest);
        OVERRUNS.check(&id, || self.digest(policies), Instant::now())?;
        let time = self.time_left.get() + budget::TIME_PER_COPY;
        let mut budget = Budget::start(time);
        let run = Run {
            draft: Draft::new(manifest, &mut budget),
            bounds: self.bounds,
            cluster,
            variables: Variables::of(cluster),
            pins: Pins::default(),
            applied: Applied::default(),
        };
        let outcome = run.all(policies, &id.namespace);
        self.time_left.set(time.saturating_sub(budget.spent()));
        if let Some(error) = outcome.as_ref().err().filter(|it| it.is_an_overrun()) {
            OVERRUNS.record(id, self.digest(policies), error.clone(), Instant::now());
        }
        outcome
    }

    /// Those of a stored revision have no generation, and are told apart by their content.
    fn digest(&self, policies: &[Arc<OverridePolicy>]) -> String {
        let versions = policies.iter().map(|policy| {
            let meta = &policy.metadata;
            let content = meta.generation.is_none().then_some(&policy.spec);
            (
                &meta.uid,
                meta.generation,
                variables::are_used_by(policy),
                content,
            )
        });
        digest(&(&self.revision, versions.collect::<Vec<_>>()))
    }
}

/// One copy on its way through the policies.
struct Run<'a> {
    draft: Draft<'a>,
    bounds: Bounds,
    cluster: &'a Cluster,
    variables: Variables<'a>,
    pins: Pins,
    applied: Applied,
}

impl Run<'_> {
    fn all(mut self, policies: &[Arc<OverridePolicy>], namespace: &str) -> Result<Applied, Error> {
        let mut scopes = vec!["", namespace];
        scopes.dedup();
        for scope in scopes {
            // The tenant is that of the template, wherever a cluster-wide policy has sent the copy.
            let id = ObjectId {
                namespace: namespace.to_owned(),
                ..identity(self.draft.manifest)
            };
            for (name, policy) in matching(policies, scope, &id, &labels(self.draft.manifest)) {
                if name.is_cluster_scoped() {
                    self.policy(&name, policy, &id)?;
                } else if self.bounds.reach.includes(policy) {
                    self.within_bounds(&name, policy, &id)?;
                }
            }
        }
        if let Some(last) = self.applied.policies().last() {
            let at = |problem| Error::new(last.clone(), "spec".to_owned(), problem);
            self.draft.close("").map_err(at)?;
            if budget::size(self.draft.manifest) > budget::LARGEST_MIB << 20 {
                return Err(at(Problem::TooLarge));
            }
        }
        Ok(self.applied)
    }

    fn within_bounds(
        &mut self,
        name: &PolicyName,
        policy: &OverridePolicy,
        id: &ObjectId,
    ) -> Result<(), Error> {
        let at = |problem| Error::new(name.clone(), "spec".to_owned(), problem);
        let level = self.bounds.pod_security;
        let pinned = self.pins.read(&mut self.draft).map_err(at)?;
        let broken = level.broken_rules(&mut self.draft).map_err(at)?;
        self.policy(name, policy, id)?;
        self.pins.check(&pinned, &mut self.draft).map_err(at)?;
        level.check(&broken, &mut self.draft).map_err(at)
    }

    fn policy(
        &mut self,
        name: &PolicyName,
        policy: &OverridePolicy,
        id: &ObjectId,
    ) -> Result<(), Error> {
        let guard = Guard::new(self.draft.manifest, id, name);
        let pins = name.is_cluster_scoped() && self.bounds.keeps_cluster_wide_changes;
        for (rule, (target, overriders)) in policy.spec.rules().enumerate() {
            if overriders.is_empty() || target.is_some_and(|it| !it.matches(self.cluster)) {
                continue;
            }
            for mut step in steps(overriders) {
                let mut take = || {
                    if variables::are_used_by(policy) {
                        step.expand(&mut self.variables)?;
                    }
                    step.apply(&mut self.draft)?;
                    if pins {
                        self.pins.add(name, step.places(&mut self.draft)?);
                    }
                    guard.check(self.draft.manifest)
                };
                take().map_err(|problem| {
                    let place = format!("{}{step}", rule_place(policy, rule));
                    Error::new(name.clone(), place, problem)
                })?;
            }
            let shown = Some(overriders).filter(|_| !id.is("", "Secret"));
            self.applied.record(name, shown);
        }
        Ok(())
    }
}

/// The policies of one scope that select the object, least specific first so that it is overruled.
fn matching<'a>(
    policies: &'a [Arc<OverridePolicy>],
    scope: &str,
    id: &ObjectId,
    labels: &BTreeMap<String, String>,
) -> impl Iterator<Item = (PolicyName, &'a OverridePolicy)> + use<'a> {
    let rank = |policy: &OverridePolicy| match policy.spec.resource_selectors.as_slice() {
        [] => Some(Rank::Kind),
        selectors => selectors
            .iter()
            .filter_map(|selector| selector.rank(scope, id, labels))
            .max(),
    };
    let mut ranked: Vec<_> = policies
        .iter()
        .filter(|policy| policy.metadata.namespace.as_deref().unwrap_or_default() == scope)
        .filter_map(|policy| Some(((rank(policy)?, PolicyName::of(policy)), policy.as_ref())))
        .collect();
    ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
    ranked.into_iter().map(|((_, name), policy)| (name, policy))
}
