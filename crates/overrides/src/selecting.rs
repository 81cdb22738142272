//! The policies that can have a say in a manifest, whichever cluster it is for.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{ObjectId, OverridePolicy, ResourceSelector, group_of};
use serde_json::Value;

/// Applying only these gives what applying all of `policies` gives, in every cluster.
pub fn selecting<'a>(
    manifest: &Value,
    policies: &'a [Arc<OverridePolicy>],
) -> Vec<&'a OverridePolicy> {
    let (id, labels) = (identity(manifest), labels(manifest));
    let in_scope = |scope: &str, loosen: &dyn Fn(&mut ResourceSelector)| -> Vec<_> {
        let selects = |selector: &ResourceSelector| {
            let mut selector = selector.clone();
            loosen(&mut selector);
            selector.rank(scope, &id, &labels).is_some()
        };
        let all = policies.iter().map(Arc::as_ref);
        all.filter(|policy| policy.metadata.namespace.as_deref().unwrap_or_default() == scope)
            .filter(|policy| {
                let selectors = &policy.spec.resource_selectors;
                selectors.is_empty() || selectors.iter().any(selects)
            })
            .collect()
    };
    let mut found = in_scope("", &|_| ());
    if id.namespace.is_empty() {
        return found;
    }
    // A namespaced policy selects by the name and labels that the cluster-wide ones leave.
    let overriders = || {
        found
            .iter()
            .flat_map(|it| it.spec.rules())
            .map(|rule| rule.1)
    };
    let patches = |field: &str| {
        let mut patches = overriders().flat_map(|it| &it.plaintext);
        patches.any(|patch| patch.path.starts_with(field) || field.starts_with(&patch.path))
    };
    let renames = patches("/metadata/name");
    let relabels =
        patches("/metadata/labels") || overriders().any(|it| !it.labels_overrider.is_empty());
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
