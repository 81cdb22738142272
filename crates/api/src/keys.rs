//! The labels, annotations, finalizers and taints that Flotilla reads and writes.

// Karmada's labels.
pub const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
pub const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
pub const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
pub const CLUSTER_BINDING_ID: &str = "clusterresourcebinding.karmada.io/permanent-id";
pub const WORK_ID: &str = "work.karmada.io/permanent-id";
pub const MANAGED: &str = "karmada.io/managed";
pub const SYSTEM: &str = "karmada.io/system";
/// See [`crate::names::depended_by_label`].
pub const DEPENDED_BY_PREFIX: &str = "resourcebinding.karmada.io/depended-by-";
pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
/// Protects an object on the hub when its value is `Always`.
pub const DELETION_PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";
pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
pub const CLAIMED_BY: &str = "resourcetemplate.karmada.io/claimed-by";
pub const BINDING_MANAGED_BY: &str = "binding.karmada.io/managed-by";

// Karmada's annotations.
pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";
pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
pub const WORK_NAME: &str = "work.karmada.io/name";
pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";
pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";
pub const APPLIED_OVERRIDES: &str = "policy.karmada.io/applied-overrides";
pub const APPLIED_CLUSTER_OVERRIDES: &str = "policy.karmada.io/applied-cluster-overrides";
pub const DEPENDENCIES: &str = "resourcebinding.karmada.io/dependencies";

/// The labels that record a claim, by either kind of policy.
pub const CLAIM_LABELS: [&str; 2] = [POLICY_ID, CLUSTER_POLICY_ID];
/// The annotations that record a claim, by either kind of policy.
pub const CLAIM_ANNOTATIONS: [&str; 3] = [POLICY_NAMESPACE, POLICY_NAME, CLUSTER_POLICY_NAME];

// Karmada's finalizers.
pub const CLUSTER_FINALIZER: &str = "karmada.io/cluster-controller";
pub const POLICY_FINALIZER: &str = "karmada.io/propagation-policy-controller";
pub const CLUSTER_POLICY_FINALIZER: &str = "karmada.io/cluster-propagation-policy-controller";
pub const BINDING_FINALIZER: &str = "karmada.io/binding-controller";
pub const CLUSTER_BINDING_FINALIZER: &str = "karmada.io/cluster-resource-binding-controller";
pub const DEPENDENCIES_FINALIZER: &str = "karmada.io/binding-dependencies-distributor";
pub const WORK_FINALIZER: &str = "karmada.io/execution-controller";
pub const FINALIZERS: [&str; 7] = [
    CLUSTER_FINALIZER,
    POLICY_FINALIZER,
    CLUSTER_POLICY_FINALIZER,
    BINDING_FINALIZER,
    CLUSTER_BINDING_FINALIZER,
    DEPENDENCIES_FINALIZER,
    WORK_FINALIZER,
];

// Karmada's taints.
pub const TAINT_NOT_READY: &str = "cluster.karmada.io/not-ready";
pub const TAINT_UNREACHABLE: &str = "cluster.karmada.io/unreachable";
pub const TAINT_UNSCHEDULABLE: &str = "cluster.karmada.io/unschedulable";

/// The NoExecute taint that `flotilla drain` sets.
pub const TAINT_DRAINING: &str = "flotilla.dev/draining";

// Kubernetes' own.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const APP_MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// On a Work: the delete gate's [`crate::Removal`], as JSON.
pub const REMOVAL: &str = "flotilla.dev/removal";
/// On a Work: until when its removal waits for a successor.
pub const HELD_UNTIL: &str = "flotilla.dev/held-until";
/// A person accepted the hub's version over a copy that is ahead of it.
pub const ACCEPTED: &str = "flotilla.dev/accepted";
/// On a copy: the hub that owns it.
pub const HUB: &str = "flotilla.dev/hub";
/// On a copy: the Work that wrote it.
pub const WORK_STAMP: &str = "flotilla.dev/work";
/// On a copy: the digest of the manifest that it was written from.
pub const MANIFEST_HASH: &str = "flotilla.dev/manifest-hash";
/// On a copy under `drift: Report`: what tells a new revision of its manifest from scaling.
pub const CONTENT: &str = "flotilla.dev/content";
/// On an override policy: `true` turns on cluster variables in its values.
pub const VARIABLES: &str = "flotilla.dev/variables";
/// On a copy: Flotilla created it, as opposed to adopting it.
pub const CREATED: &str = "flotilla.dev/created";
/// A label on what was a copy: see [`crate::Released`].
pub const RELEASED: &str = "flotilla.dev/released";
/// On a Cluster: a label selector for the namespaces that may be placed there.
pub const NAMESPACES: &str = "flotilla.dev/namespaces";
/// On a binding: the [`crate::Revision`] of its template, as JSON.
pub const REVISION: &str = "flotilla.dev/revision";
/// On a binding: how far its policy has come in taking effect, as JSON.
pub const ACTIVATION: &str = "flotilla.dev/activation";
/// On a binding whose policy was deleted: the [`crate::Vacancy`], as JSON.
pub const VACANCY: &str = "flotilla.dev/vacancy";
/// On a binding: the override policies without which no copy is rendered, as JSON.
pub const DEPENDENT_OVERRIDES: &str = "flotilla.dev/dependent-overrides";
/// On a binding: a ClusterPropagationPolicy that comes to match may take its template over.
pub const UNCONTESTED: &str = "flotilla.dev/uncontested";
/// On a binding: the [`crate::RolloutRequests`] that people have made, as JSON.
pub const ROLLOUT: &str = "flotilla.dev/rollout";
/// On a Work under a rollout: the [`crate::CopyScripts`] of its revision, as JSON.
pub const SCRIPTS: &str = "flotilla.dev/scripts";
/// On a Work: the [`crate::HubDefaults`] in its manifest, as JSON.
pub const DEFAULTS: &str = "flotilla.dev/defaults";
/// On a binding: the other versions in which the hub can give its template, separated by commas.
pub const VERSIONS: &str = "flotilla.dev/versions";
/// On a ControllerRevision: the template that it is kept for, as a [`crate::ResourceRef`] in JSON.
pub const KEPT_FOR: &str = "flotilla.dev/kept-for";
/// On a binding: the scheduler's [`crate::Decision`], as JSON.
pub const DECISION: &str = "flotilla.dev/decision";

/// The labels that mark an object as a copy, the claim's aside.
pub const COPY_LABELS: [&str; 5] = [MANAGED, WORK_ID, BINDING_ID, CLUSTER_BINDING_ID, RELEASED];
/// The annotations that mark an object as a copy, the claim's aside.
pub const COPY_ANNOTATIONS: [&str; 14] = [
    BINDING_NAMESPACE,
    BINDING_NAME,
    CLUSTER_BINDING_NAME,
    WORK_NAMESPACE,
    WORK_NAME,
    TEMPLATE_UID,
    TEMPLATE_GENERATION,
    MANAGED_LABELS,
    MANAGED_ANNOTATIONS,
    HUB,
    WORK_STAMP,
    MANIFEST_HASH,
    CONTENT,
    CREATED,
];
/// On a dependency's Work: a workload that needs it was left running, so it is too.
pub const NEEDED_BY_ORPHAN: &str = "flotilla.dev/needed-by-orphan";

/// What a server writes into the metadata of an object.
pub const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];
