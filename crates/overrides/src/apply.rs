//! Which policies and rules apply to a manifest, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, ObjectId, OverridePolicy, Rank, group_of};
use serde_json::Value;

use crate::guard::Guard;
use crate::step::{rule_place, steps};
use crate::variables::{self, Variables};
use crate::{Applied, Error, PolicyName};

/// Changes a pruned manifest for one cluster. `policies` may be of both scopes and in any order.
/// After an error the manifest is half changed, and must be discarded.
pub fn apply(
    manifest: &mut Value,
    policies: &[Arc<OverridePolicy>],
    cluster: &Cluster,
) -> Result<Applied, Error> {
    let template = identity(manifest);
    let mut applied = Applied::default();
    let mut variables = Variables::of(cluster);
    let scopes = ["", &template.namespace];
    for scope in scopes
        .into_iter()
        .take(if template.namespace.is_empty() { 1 } else { 2 })
    {
        // The tenant is that of the template, wherever a cluster-wide policy has sent the copy.
        let id = ObjectId {
            namespace: template.namespace.clone(),
            ..identity(manifest)
        };
        for (name, policy) in matching(policies, scope, &id, &labels(manifest)) {
            let guard = Guard::new(manifest, &id, &name);
            for (rule, (target, overriders)) in policy.spec.rules().enumerate() {
                if overriders.is_empty() || target.is_some_and(|target| !target.matches(cluster)) {
                    continue;
                }
                for mut step in steps(overriders) {
                    let expanded = if variables::are_used_by(policy) {
                        step.expand(&mut variables)
                    } else {
                        Ok(())
                    };
                    expanded
                        .and_then(|()| step.apply(manifest))
                        .and_then(|()| guard.check(manifest))
                        .map_err(|problem| {
                            Error::new(
                                name.clone(),
                                format!("{}{step}", rule_place(policy, rule)),
                                problem,
                            )
                        })?;
                }
                applied.record(&name, Some(overriders).filter(|_| !id.is("", "Secret")));
            }
        }
    }
    Ok(applied)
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

pub(crate) fn identity(manifest: &Value) -> ObjectId {
    let text = |pointer| {
        manifest
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    ObjectId::new(
        group_of(text("/apiVersion")),
        text("/kind"),
        text("/metadata/namespace"),
        text("/metadata/name"),
    )
}

pub(crate) fn labels(manifest: &Value) -> BTreeMap<String, String> {
    let labels = manifest["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    labels
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}
