//! The agent's account on the hub, and all that it may do there.

use flotilla_api::install::{CRD_NAMES, MANAGED_BY, rule};
use flotilla_api::keys;
use flotilla_api::names::{AGENT_ACCOUNT, CLUSTER_NAMESPACE, execution_namespace};
use flotilla_client::{Kind, Site, Target};
use flotilla_lookup::Hub;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};
use serde_json::json;

use crate::builtin::{self, Manifest, target};

const READ: &[&str] = &["get", "list", "watch"];

/// It lives in the execution namespace, so that deleting the Cluster revokes it.
pub(crate) fn account(cluster: &str) -> Target {
    target::<ServiceAccount>(&Site::Hub, &execution_namespace(cluster), AGENT_ACCOUNT)
}

/// The account, then each role before its binding.
pub(crate) fn manifests(cluster: &str) -> Vec<Manifest> {
    let (account, name) = (account(cluster), &format!("{AGENT_ACCOUNT}:{cluster}"));
    let metadata = json!({"labels": {keys::APP_MANAGED_BY: MANAGED_BY}});
    let mut all = vec![(account.clone(), json!({"metadata": metadata}))];
    for (namespace, rules) in rules(cluster) {
        let (role, binding) = match namespace.as_str() {
            "" => (Kind::of::<ClusterRole>(), Kind::of::<ClusterRoleBinding>()),
            _ => (Kind::of::<Role>(), Kind::of::<RoleBinding>()),
        };
        let at = |kind| Target::new(Site::Hub, &kind, &namespace, name);
        let (role, binding) = (at(role), at(binding));
        let grant = builtin::role_binding(&metadata, &role, &account);
        all.push((role, json!({"metadata": metadata, "rules": rules})));
        all.push((binding, grant));
    }
    all
}

/// By namespace. An admission policy narrows the patch of Works to one finalizer.
fn rules(cluster: &str) -> [(String, Vec<PolicyRule>); 4] {
    let only = |names: &[&str], rule: PolicyRule| PolicyRule {
        resource_names: Some(names.iter().map(ToString::to_string).collect()),
        ..rule
    };
    let (clusters, works) = ("cluster.karmada.io", "work.karmada.io");
    let definitions = rule("apiextensions.k8s.io", &["customresourcedefinitions"], READ);
    let scripts = ["resourceinterpretercustomizations"];
    let cluster_wide = vec![
        only(&[cluster], rule(clusters, &["clusters"], READ)),
        only(&[cluster], rule(clusters, &["clusters/status"], &["patch"])),
        only(&CRD_NAMES, definitions),
        rule("config.karmada.io", &scripts, READ),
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
