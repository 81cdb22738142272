//! Which override policies select a manifest, and in what order they are applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{ObjectId, OverridePolicy, Rank, ResourceSelector};
use serde_json::Value;

/// The policies that could select the manifest. In every cluster, applying only these gives what
/// applying all of `policies` gives.
pub fn selecting<'a>(
    manifest: &Value,
    policies: &'a [Arc<OverridePolicy>],
) -> Vec<&'a OverridePolicy> {
    let (id, labels) = (ObjectId::of_manifest(manifest), labels(manifest));
    let in_scope = |scope: &str, loosen: &dyn Fn(&mut ResourceSelector)| -> Vec<_> {
        let rank = |selector: &ResourceSelector| {
            let mut selector = selector.clone();
            loosen(&mut selector);
            selector.rank(scope, &id, &labels)
        };
        ranked(policies, scope, rank).map(|(_, it)| it).collect()
    };
    let mut found = in_scope("", &|_| ());
    if id.namespace.is_empty() {
        return found;
    }
    // A namespaced policy selects by the name and labels that the cluster-wide ones leave.
    let rules = found.iter().flat_map(|policy| policy.spec.rules());
    let rules: Vec<_> = rules.map(|(_, overriders)| overriders).collect();
    let patches = |field: &str| {
        let mut patches = rules.iter().flat_map(|it| &it.plaintext);
        patches.any(|patch| patch.path.starts_with(field) || field.starts_with(&patch.path))
    };
    let renames = patches("/metadata/name");
    let relabels =
        patches("/metadata/labels") || rules.iter().any(|it| !it.labels_overrider.is_empty());
    found.extend(in_scope(&id.namespace, &|selector| {
        if renames {
            selector.name.clear();
        }
        if renames || relabels {
            selector.label_selector = None;
        }
    }));
    found
}

/// The policies of one namespace, or the cluster-wide ones, that select the object. The least
/// specific comes first, so that the others overrule it.
pub(crate) fn in_order<'a>(
    policies: &'a [Arc<OverridePolicy>],
    scope: &str,
    id: &ObjectId,
    manifest: &Value,
) -> Vec<&'a OverridePolicy> {
    let labels = labels(manifest);
    let mut found: Vec<_> = ranked(policies, scope, |it| it.rank(scope, id, &labels)).collect();
    found.sort_by_key(|&(rank, policy)| (rank, &policy.metadata.name));
    found.into_iter().map(|(_, policy)| policy).collect()
}

/// A policy with no selectors selects everything in its scope.
fn ranked<'a>(
    policies: &'a [Arc<OverridePolicy>],
    scope: &str,
    rank: impl Fn(&ResourceSelector) -> Option<Rank>,
) -> impl Iterator<Item = (Rank, &'a OverridePolicy)> {
    (policies.iter().map(Arc::as_ref))
        .filter(move |policy| policy.metadata.namespace.as_deref().unwrap_or_default() == scope)
        .filter_map(move |policy| match &policy.spec.resource_selectors[..] {
            [] => Some((Rank::Kind, policy)),
            selectors => Some((selectors.iter().filter_map(&rank).max()?, policy)),
        })
}

fn labels(manifest: &Value) -> BTreeMap<String, String> {
    let labels = manifest["metadata"]["labels"].as_object();
    (labels.into_iter().flatten())
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(namespace: Option<&str>, name: &str, spec: Value) -> Arc<OverridePolicy> {
        let mut policy = OverridePolicy::new(name, serde_json::from_value(spec).unwrap());
        policy.metadata.namespace = namespace.map(str::to_owned);
        Arc::new(policy)
    }

    #[test]
    fn a_policy_that_selects_a_label_which_another_adds_has_a_say() {
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}});
        let by_name = |name| json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name}]});
        let by_label = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"a": "b"}}}]});
        let mut policies = vec![
            policy(Some("shop"), "own", by_name("web")),
            policy(Some("shop"), "other", by_name("db")),
            policy(Some("shop"), "labelled", by_label),
            policy(Some("bank"), "foreign", json!({})),
        ];
        let names = |policies: &[Arc<OverridePolicy>]| -> Vec<String> {
            let found = selecting(&manifest, policies).into_iter();
            found.filter_map(|it| it.metadata.name.clone()).collect()
        };
        assert_eq!(names(&policies), ["own"]);
        let add = json!({"labelsOverrider": [{"operator": "add", "value": {"a": "b"}}]});
        policies.push(policy(
            None,
            "wide",
            json!({"overrideRules": [{"overriders": add}]}),
        ));
        assert_eq!(names(&policies), ["wide", "own", "labelled"]);
    }
}
