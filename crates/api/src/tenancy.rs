//! Which kinds in a namespace are its tenants' own, and which limit them.

use crate::ObjectId;

/// The group, kind and resource of each built-in kind that limits what a namespace may do.
pub(crate) const LIMITS: [(&str, &str, &str); 5] = [
    ("", "ResourceQuota", "resourcequotas"),
    ("", "LimitRange", "limitranges"),
    ("networking.k8s.io", "NetworkPolicy", "networkpolicies"),
    ("rbac.authorization.k8s.io", "Role", "roles"),
    ("rbac.authorization.k8s.io", "RoleBinding", "rolebindings"),
];

impl ObjectId {
    pub fn is_a_limit(&self) -> bool {
        LIMITS.iter().any(|(group, kind, _)| self.is(group, kind))
    }

    /// False for a cluster-scoped object, and for the kinds that Kubernetes' role `edit` gives to
    /// every tenant and that limit nobody.
    pub fn may_limit_a_tenant(&self) -> bool {
        let is_everyones = matches!(
            (self.group.as_str(), self.kind.as_str()),
            (
                "",
                "ConfigMap"
                    | "PersistentVolumeClaim"
                    | "Pod"
                    | "ReplicationController"
                    | "Secret"
                    | "Service"
                    | "ServiceAccount"
            ) | (
                "apps",
                "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet"
            ) | ("autoscaling", "HorizontalPodAutoscaler")
                | ("batch", "CronJob" | "Job")
                | ("networking.k8s.io", "Ingress")
                | ("policy", "PodDisruptionBudget")
        );
        !is_everyones && !self.namespace.is_empty()
    }
}
