//! The agent's account on the hub, and all that it may do there.

use flotilla_api::install::{CRD_NAMES, MANAGED_BY, rule};
use flotilla_api::keys;
use flotilla_api::names::{AGENT_ACCOUNT, CLUSTER_NAMESPACE, execution_namespace};
use flotilla_runtime::{Hub, Kind, Site, Target};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::json;

use super::Part;

pub(super) const RBAC: &str = "rbac.authorization.k8s.io";
const READ: &[&str] = &["get", "list", "watch"];

/// It lives in the execution namespace, so that deleting the Cluster revokes it.
pub(super) fn account(cluster: &str) -> Target {
    let kind = Kind::new("v1", "ServiceAccount", "serviceaccounts", true);
    Target::new(
        Site::Hub,
        &kind,
        &execution_namespace(cluster),
        AGENT_ACCOUNT,
    )
}

/// A role or a binding: the cluster-wide sort, given no namespace.
pub(super) fn rbac(site: &Site, kind: &str, namespace: &str, name: &str) -> Target {
    let scope = if namespace.is_empty() { "Cluster" } else { "" };
    let kind = format!("{scope}{kind}");
    let plural = format!("{}s", kind.to_lowercase());
    let kind = Kind::new(&format!("{RBAC}/v1"), &kind, &plural, !namespace.is_empty());
    Target::new(site.clone(), &kind, namespace, name)
}

/// The account, then each role before its binding.
pub(super) fn identity(cluster: &str) -> Vec<Part> {
    let account = account(cluster);
    let metadata = json!({"labels": {keys::APP_MANAGED_BY: MANAGED_BY}});
    let subject =
        json!({"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name});
    let name = format!("{AGENT_ACCOUNT}:{cluster}");
    let mut parts = vec![(account, json!({"metadata": metadata}))];
    for (namespace, rules) in rules(cluster) {
        let role = rbac(&Site::Hub, "Role", &namespace, &name);
        let role_ref = json!({"apiGroup": RBAC, "kind": role.kind.name(), "name": name});
        parts.push((role, json!({"metadata": metadata, "rules": rules})));
        parts.push((
            rbac(&Site::Hub, "RoleBinding", &namespace, &name),
            json!({"metadata": metadata, "roleRef": role_ref, "subjects": [subject]}),
        ));
    }
    parts
}

/// By namespace. An admission policy narrows the patch of Works to one finalizer.
fn rules(cluster: &str) -> [(String, Vec<PolicyRule>); 4] {
    let only = |names: &[&str], rule: PolicyRule| PolicyRule {
        resource_names: Some(names.iter().map(ToString::to_string).collect()),
        ..rule
    };
    let (clusters, works) = ("cluster.karmada.io", "work.karmada.io");
    let definitions = rule("apiextensions.k8s.io", &["customresourcedefinitions"], READ);
    let cluster_wide = vec![
        only(&[cluster], rule(clusters, &["clusters"], READ)),
        only(&[cluster], rule(clusters, &["clusters/status"], &["patch"])),
        only(&CRD_NAMES, definitions),
        rule(
            "config.karmada.io",
            &["resourceinterpretercustomizations"],
            READ,
        ),
    ];
    let own_works = vec![
        rule(works, &["works"], READ),
        rule(works, &["works", "works/status"], &["patch"]),
    ];
    let lease = rule("coordination.k8s.io", &["leases"], &["create", "patch"]);
    // Read where it is written, so that a pause holds even while no controller runs.
    let settings = only(&[Hub::NAME], rule("", &["configmaps"], READ));
    [
        (String::new(), cluster_wide),
        (execution_namespace(cluster), own_works),
        (CLUSTER_NAMESPACE.to_owned(), vec![only(&[cluster], lease)]),
        (Hub::NAMESPACE.to_owned(), vec![settings]),
    ]
}
