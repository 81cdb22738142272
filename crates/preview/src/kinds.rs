//! The kinds that are known without asking a hub: Kubernetes' own, and those that a CRD defines.

use std::sync::LazyLock;

use flotilla_api::{ApiEnablement, ApiResource, CustomResourceDefinition, group_of};
use flotilla_interpreter::Json;
use flotilla_runtime::{Catalog, Kind};
use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, autoscaling, batch::v1 as batch,
    certificates::v1 as certificates, coordination::v1 as coordination, core::v1 as core,
    discovery::v1 as discovery, flowcontrol::v1 as flow, networking::v1 as net, node::v1 as node,
    policy::v1 as policy, rbac::v1 as rbac, resource::v1 as resource, scheduling::v1 as scheduling,
    storage::v1 as storage,
};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::Value;

use crate::error::Quoted;
use crate::input::Step;
use crate::schema::Schema;
use crate::{Manifest, Problem};

/// A kind, and how to make its schema, which few plans need.
type BuiltIn = (Kind, fn() -> Schema);

macro_rules! built_in {
    ($($type:ty),*) => { vec![$((Kind::of::<$type>(), Schema::built_in::<$type> as _)),*] };
}

static BUILT_IN: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    built_in! {
        admission::MutatingWebhookConfiguration, admission::ValidatingAdmissionPolicy,
        admission::ValidatingAdmissionPolicyBinding, admission::ValidatingWebhookConfiguration,
        apps::ControllerRevision, apps::DaemonSet, apps::Deployment, apps::ReplicaSet,
        apps::StatefulSet, autoscaling::v2::HorizontalPodAutoscaler,
        autoscaling::v1::HorizontalPodAutoscaler, batch::CronJob, batch::Job,
        certificates::CertificateSigningRequest, coordination::Lease, core::ConfigMap,
        core::Endpoints, core::Event, core::LimitRange, core::Namespace, core::Node,
        core::PersistentVolume, core::PersistentVolumeClaim, core::Pod, core::PodTemplate,
        core::ReplicationController, core::ResourceQuota, core::Secret, core::Service,
        core::ServiceAccount, discovery::EndpointSlice, flow::FlowSchema,
        flow::PriorityLevelConfiguration, net::IPAddress, net::Ingress, net::IngressClass,
        net::NetworkPolicy, net::ServiceCIDR, node::RuntimeClass, policy::PodDisruptionBudget,
        rbac::ClusterRole, rbac::ClusterRoleBinding, rbac::Role, rbac::RoleBinding,
        resource::DeviceClass, resource::ResourceClaim, resource::ResourceClaimTemplate,
        resource::ResourceSlice, scheduling::PriorityClass, storage::CSIDriver, storage::CSINode,
        storage::CSIStorageCapacity, storage::StorageClass, storage::VolumeAttachment,
        storage::VolumeAttributesClass, CustomResourceDefinition, APIService
    }
});

pub(crate) fn built_in() -> impl Iterator<Item = Kind> {
    BUILT_IN.iter().map(|(kind, _)| kind.clone())
}

pub(crate) fn built_in_schema(kind: &Kind) -> Option<Schema> {
    let (_, schema) = BUILT_IN.iter().find(|(known, _)| known == kind)?;
    Some(schema())
}

/// The served versions of a CustomResourceDefinition, the stored one first.
pub(crate) fn defined_by(definition: &Value) -> Vec<Kind> {
    let text = |pointer| definition.text(pointer);
    let mut served = Vec::from_iter(definition.list("/spec/versions"));
    served.retain(|version| version["served"] == true);
    served.sort_by_key(|version| version["storage"] != true);
    let kind = |version: &Value| {
        Kind::new(
            &format!("{}/{}", text("/spec/group"), version.text("/name")),
            text("/spec/names/kind"),
            text("/spec/names/plural"),
            text("/spec/scope") == "Namespaced",
        )
    };
    served.into_iter().map(kind).collect()
}

/// The CustomResourceDefinitions among some manifests.
pub(crate) fn definitions(manifests: &[Manifest]) -> impl Iterator<Item = &Value> {
    let is_one = |it: &&Manifest| it.is("apiextensions.k8s.io", "CustomResourceDefinition");
    manifests.iter().filter(is_one).map(|it| &it.value)
}

/// Adds the versions that a catalog lacks.
pub(crate) fn extend(catalog: &mut Catalog, kinds: impl IntoIterator<Item = Kind>) {
    for kind in kinds {
        if find(catalog, kind.api_version(), kind.name()).is_none() {
            catalog.add(kind);
        }
    }
}

pub(crate) fn find<'c>(catalog: &'c Catalog, api_version: &str, name: &str) -> Option<&'c Kind> {
    let mut versions = catalog.versions(group_of(api_version), name).iter();
    versions.find(|kind| kind.api_version() == api_version)
}

/// Why a catalog lacks a manifest's kind.
pub(crate) fn unknown(catalog: &Catalog, manifest: &Manifest) -> Problem {
    let (api_version, name) = (manifest.api_version(), manifest.kind());
    let namesakes = catalog.all().filter(|kind| kind.name() == name);
    let hint = Quoted(api_version).hint(namesakes.map(Kind::api_version));
    if !hint.is_empty() {
        let message = format!("there is no {name} in {}{hint}", Quoted(api_version));
        return manifest.problem(&[Step::Field("apiVersion")], message);
    }
    let siblings = catalog
        .all()
        .filter(|it| it.group() == group_of(api_version));
    let hint = match Quoted(name).hint(siblings.map(Kind::name)) {
        hint if hint.is_empty() => ": add its CustomResourceDefinition to the files".to_owned(),
        hint => hint,
    };
    let message = format!("there is no kind {} in {api_version}{hint}", Quoted(name));
    manifest.problem(&[Step::Field("kind")], message)
}

/// How a Cluster lists a kind that it serves.
pub(crate) fn enablement(kind: &Kind) -> ApiEnablement {
    ApiEnablement {
        group_version: kind.api_version().to_owned(),
        resources: vec![ApiResource {
            name: kind.plural().to_owned(),
            kind: kind.name().to_owned(),
        }],
    }
}
