//! The kinds that have built-in rules, and the plain facts about them.

use flotilla_api::{ObjectId, group_of};
use serde_json::Value;

use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Pod,
    Service,
    Ingress,
    ServiceImport,
    ServiceAccount,
    Secret,
    Namespace,
    Volume,
    VolumeClaim,
    DisruptionBudget,
    Autoscaler,
    ClusterRole,
    Crd,
    Other,
}

impl Kind {
    pub(crate) fn new(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("apps", "Deployment") => Self::Deployment,
            ("apps", "ReplicaSet") => Self::ReplicaSet,
            ("apps", "StatefulSet") => Self::StatefulSet,
            ("apps", "DaemonSet") => Self::DaemonSet,
            ("batch", "Job") => Self::Job,
            ("batch", "CronJob") => Self::CronJob,
            ("", "ReplicationController") => Self::ReplicationController,
            ("", "Pod") => Self::Pod,
            ("", "Service") => Self::Service,
            ("", "ServiceAccount") => Self::ServiceAccount,
            ("", "Secret") => Self::Secret,
            ("", "Namespace") => Self::Namespace,
            ("", "PersistentVolume") => Self::Volume,
            ("", "PersistentVolumeClaim") => Self::VolumeClaim,
            ("networking.k8s.io", "Ingress") => Self::Ingress,
            ("multicluster.x-k8s.io", "ServiceImport") => Self::ServiceImport,
            ("policy", "PodDisruptionBudget") => Self::DisruptionBudget,
            ("autoscaling", "HorizontalPodAutoscaler") => Self::Autoscaler,
            ("rbac.authorization.k8s.io", "ClusterRole") => Self::ClusterRole,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Crd,
            _ => Self::Other,
        }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(group_of(object.text("/apiVersion")), object.text("/kind"))
    }

    /// The pod spec of an object of this kind. A custom kind has one if it follows the
    /// convention of `spec.template`.
    pub(crate) fn pod_spec(self, object: &Value) -> Option<&Value> {
        let spec = object.at(match self {
            Self::Pod => "/spec",
            Self::CronJob => "/spec/jobTemplate/spec/template/spec",
            _ => "/spec/template/spec",
        });
        spec.is_object().then_some(spec)
    }
}

/// Whether two copies running at once would do harm, so that a move removes the old one first.
pub fn must_not_run_twice(template: &Value) -> bool {
    match Kind::of(template) {
        Kind::Job | Kind::CronJob | Kind::Pod | Kind::StatefulSet => true,
        _ => template.text("/spec/strategy/type") == "Recreate",
    }
}

/// Whether creating the object again means "run it again".
pub fn runs_again_when_recreated(id: &ObjectId) -> bool {
    matches!(Kind::new(&id.group, &id.kind), Kind::Job | Kind::Pod)
}

/// A Job's `completions`, if it sets them.
pub fn completions(template: &Value) -> Option<i32> {
    if Kind::of(template) != Kind::Job {
        return None;
    }
    template.at("/spec/completions").as_i64()?.try_into().ok()
}

/// Sets a Job's `completions`. Any other kind is left alone.
pub fn set_completions(manifest: &mut Value, completions: i32) {
    if Kind::of(manifest) == Kind::Job {
        manifest.put(&["spec", "completions"], completions.into());
    }
}
