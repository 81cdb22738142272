//! What the controller and people may do on the hub.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::core::ObjectMeta;

use super::metadata;
use crate::names::{CLUSTER_NAMESPACE, CONTROLLER_USER, SYSTEM_NAMESPACE};

const RBAC: &str = "rbac.authorization.k8s.io";
const CONTROLLER: &str = "flotilla-controller";
const READ: &[&str] = &["get", "list", "watch"];
const MANAGE: &[&str] = &["create", "patch", "delete"];
const EDIT: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];

/// The policies that say where templates go and how they differ there.
const POLICIES: &[&str] = &[
    "propagationpolicies",
    "clusterpropagationpolicies",
    "overridepolicies",
    "clusteroverridepolicies",
];
const BINDINGS: &[&str] = &["resourcebindings", "clusterresourcebindings"];

/// The templates that get claim markers. A wildcard would take in admission webhooks, admission
/// policies and APIServices, and whoever may patch those can become an administrator.
const MARKED: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "configmaps",
            "endpoints",
            "limitranges",
            "persistentvolumeclaims",
            "persistentvolumes",
            "pods",
            "podtemplates",
            "replicationcontrollers",
            "resourcequotas",
            "secrets",
            "serviceaccounts",
            "services",
        ],
    ),
    (
        "apps",
        &["daemonsets", "deployments", "replicasets", "statefulsets"],
    ),
    ("autoscaling", &["horizontalpodautoscalers"]),
    ("batch", &["cronjobs", "jobs"]),
    ("discovery.k8s.io", &["endpointslices"]),
    (
        "networking.k8s.io",
        &["ingressclasses", "ingresses", "networkpolicies"],
    ),
    ("node.k8s.io", &["runtimeclasses"]),
    ("policy", &["poddisruptionbudgets"]),
    ("scheduling.k8s.io", &["priorityclasses"]),
    ("storage.k8s.io", &["storageclasses"]),
];

/// The roles of a hub, and the bindings that give the controller its own.
pub struct Roles {
    pub cluster_roles: Vec<ClusterRole>,
    pub cluster_binding: ClusterRoleBinding,
    /// What the controller may do in [`SYSTEM_NAMESPACE`] or [`CLUSTER_NAMESPACE`] alone.
    pub roles: [Role; 2],
    pub bindings: [RoleBinding; 2],
}

pub fn roles() -> Roles {
    let cluster_role = |name, rules| ClusterRole {
        metadata: metadata(name),
        rules: Some(rules),
        aggregation_rule: None,
    };
    let within = |namespace: &str| ObjectMeta {
        namespace: Some(namespace.to_owned()),
        ..metadata(CONTROLLER)
    };
    let leases = rule("coordination.k8s.io", &["leases"], &["create", "patch"]);
    let subjects = Some(vec![Subject {
        api_group: Some(RBAC.to_owned()),
        kind: "User".to_owned(),
        name: CONTROLLER_USER.to_owned(),
        namespace: None,
    }]);
    let role_ref = |kind: &str| RoleRef {
        api_group: RBAC.to_owned(),
        kind: kind.to_owned(),
        name: CONTROLLER.to_owned(),
    };
    Roles {
        cluster_roles: vec![
            cluster_role(CONTROLLER, controller()),
            cluster_role("flotilla-viewer", viewer()),
            cluster_role("flotilla-editor", editor()),
        ],
        cluster_binding: ClusterRoleBinding {
            metadata: metadata(CONTROLLER),
            role_ref: role_ref("ClusterRole"),
            subjects: subjects.clone(),
        },
        roles: [
            Role {
                metadata: within(SYSTEM_NAMESPACE),
                rules: Some(vec![
                    leases.clone(),
                    rule("", &["secrets"], MANAGE),
                    rule("apps", &["controllerrevisions"], MANAGE),
                ]),
            },
            // For each Cluster's kept record.
            Role {
                metadata: within(CLUSTER_NAMESPACE),
                rules: Some(vec![leases]),
            },
        ],
        bindings: [SYSTEM_NAMESPACE, CLUSTER_NAMESPACE].map(|namespace| RoleBinding {
            metadata: within(namespace),
            role_ref: role_ref("Role"),
            subjects: subjects.clone(),
        }),
    }
}

fn controller() -> Vec<PolicyRule> {
    let own = [
        // Any kind can be a template, and have its members' status summed up on it.
        rule("*", &["*"], READ),
        rule("*", &["*/status"], &["patch"]),
        rule("cluster.karmada.io", &["clusters"], &["patch"]),
        // To drop the finalizers that Karmada puts there.
        rule(
            "policy.karmada.io",
            &["propagationpolicies", "clusterpropagationpolicies"],
            &["patch"],
        ),
        rule("work.karmada.io", &[BINDINGS, &["works"]].concat(), MANAGE),
        // A patch cannot carry the nulls of a manifest.
        rule("work.karmada.io", &["works"], &["update"]),
        rule("apps.karmada.io", &["workloadrebalancers"], &["delete"]),
        // For the record of where a deleted workload left its data.
        rule("apps", &["controllerrevisions"], &["create", "patch"]),
        // An admission policy keeps these two to execution namespaces.
        rule("", &["namespaces"], &["create", "delete"]),
        rule("", &["events"], &["create"]),
    ];
    let marked = MARKED
        .iter()
        .map(|(group, resources)| rule(group, resources, &["patch"]));
    own.into_iter().chain(marked).collect()
}

/// Works are left out, since they hold Secrets in clear.
fn viewer() -> Vec<PolicyRule> {
    let policies = [POLICIES, &["clustertaintpolicies"]].concat();
    vec![
        rule("cluster.karmada.io", &["clusters"], READ),
        rule("policy.karmada.io", &policies, READ),
        rule("work.karmada.io", BINDINGS, READ),
        rule("apps.karmada.io", &["workloadrebalancers"], READ),
        rule(
            "config.karmada.io",
            &["resourceinterpretercustomizations"],
            READ,
        ),
    ]
}

/// A taint policy writes to Clusters and a script sees every tenant's objects, so neither is here.
fn editor() -> Vec<PolicyRule> {
    let writes = [
        rule("policy.karmada.io", POLICIES, EDIT),
        rule("apps.karmada.io", &["workloadrebalancers"], EDIT),
    ];
    viewer().into_iter().chain(writes).collect()
}

/// Allows these verbs on every object of these resources.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let list = |items: &[&str]| -> Vec<String> { items.iter().map(ToString::to_string).collect() };
    PolicyRule {
        api_groups: Some(list(&[group])),
        resources: Some(list(resources)),
        verbs: list(verbs),
        ..PolicyRule::default()
    }
}
