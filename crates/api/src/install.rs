//! What a hub needs installed: the CustomResourceDefinitions and the admission policies.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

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

pub fn crds() -> Vec<CustomResourceDefinition> {
    Vec::new()
}

pub fn admission() -> (
    Vec<ValidatingAdmissionPolicy>,
    Vec<ValidatingAdmissionPolicyBinding>,
) {
    (Vec::new(), Vec::new())
}
