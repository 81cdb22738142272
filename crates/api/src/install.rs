//! What a hub needs installed: the CustomResourceDefinitions, admission policies and roles.

mod admission;
mod cluster;
mod columns;
mod overrides;
mod propagation;
mod roles;
mod schema;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};
use kube::CustomResourceExt;
use kube::core::ObjectMeta;

pub use admission::admission;
pub use roles::{Roles, roles, rule};
use schema::Node;

use crate::{
    Cluster, ClusterTaintPolicy, OverridePolicy, PropagationPolicy, ResourceBinding,
    ResourceInterpreterCustomization, Work, WorkloadRebalancer, keys,
};

/// The value of [`keys::APP_MANAGED_BY`] on everything that is installed.
pub const MANAGED_BY: &str = "flotilla";

/// The names of [`crds`], in the same order.
pub const CRD_NAMES: [&str; 11] = [
    "clusters.cluster.karmada.io",
    "propagationpolicies.policy.karmada.io",
    "clusterpropagationpolicies.policy.karmada.io",
    "overridepolicies.policy.karmada.io",
    "clusteroverridepolicies.policy.karmada.io",
    "clustertaintpolicies.policy.karmada.io",
    "resourcebindings.work.karmada.io",
    "clusterresourcebindings.work.karmada.io",
    "works.work.karmada.io",
    "workloadrebalancers.apps.karmada.io",
    "resourceinterpretercustomizations.config.karmada.io",
];

/// Every kind that Flotilla serves, with its defaults, rules and printer columns.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let policy = define::<PropagationPolicy>(propagation::policy, columns::propagation_policy());
    let overrides = define::<OverridePolicy>(overrides::policy, columns::readiness());
    let binding = define::<ResourceBinding>(propagation::binding, columns::binding());
    vec![
        define::<Cluster>(cluster::cluster, columns::cluster()),
        policy.clone(),
        cluster_scoped(policy),
        overrides.clone(),
        cluster_scoped(overrides),
        define::<ClusterTaintPolicy>(cluster::taint_policy, columns::readiness()),
        binding.clone(),
        cluster_scoped(binding),
        define::<Work>(work, columns::work()),
        define::<WorkloadRebalancer>(rebalancer, vec![columns::age()]),
        define::<ResourceInterpreterCustomization>(|_| (), columns::customization()),
    ]
}

fn work(mut root: Node) {
    root.at("spec.workload.manifests.*").0.type_ = Some("object".to_owned());
    // Each has one writer, and the hub decodes `managedFields` several times for every request.
    root.at("spec.flotilla").owned_whole();
    root.at("status").owned_whole();
}

fn rebalancer(mut root: Node) {
    root.at("spec.workloads").non_empty();
}

fn define<K: CustomResourceExt>(
    add_rules: fn(Node),
    columns: Vec<CustomResourceColumnDefinition>,
) -> CustomResourceDefinition {
    let mut crd = K::crd();
    crd.metadata = metadata(K::crd_name());
    // The API server drops empty lists, and would then never hold exactly what was applied.
    crd.spec.names.categories.take_if(|list| list.is_empty());
    crd.spec.names.short_names.take_if(|list| list.is_empty());
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
        if let Some(root) = version
            .schema
            .as_mut()
            .and_then(|schema| schema.open_api_v3_schema.as_mut())
        {
            root.title = None;
            schema::normalize(root);
            add_rules(Node(root));
        }
    }
    crd
}

/// The cluster-scoped twin of a namespaced kind, which differs only in its names.
fn cluster_scoped(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    crd.spec.scope = "Cluster".to_owned();
    let names = &mut crd.spec.names;
    names.kind.insert_str(0, "Cluster");
    for name in names
        .singular
        .iter_mut()
        .chain([&mut names.plural])
        .chain(&mut crd.metadata.name)
    {
        name.insert_str(0, "cluster");
    }
    for short in names.short_names.iter_mut().flatten() {
        short.insert(0, 'c');
    }
    crd
}

fn metadata(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(keys::APP_MANAGED_BY.to_owned(), MANAGED_BY.to_owned())].into()),
        ..ObjectMeta::default()
    }
}
