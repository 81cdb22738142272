//! What a binding's spec asks of the scheduler, apart from any cluster.

use flotilla_api::{
    ApplicationFailover, BindingSpec, Placement, PurgeMode, ResourceBinding, StatePreservation,
    Strategy,
};

// The `producer` of each eviction task that the scheduler writes. The first three are Karmada's.
pub(crate) const TAINT_MANAGER: &str = "TaintManager";
pub(crate) const APPLICATION_FAILOVER: &str = "resource-binding-application-failover-controller";
pub(crate) const CLUSTER_APPLICATION_FAILOVER: &str =
    "cluster-resource-binding-application-failover-controller";
pub(crate) const FAILBACK: &str = "flotilla-failback";

/// Whether this scheduler decides about a binding.
pub fn is_ours(binding: &ResourceBinding) -> bool {
    let namespace = binding.metadata.namespace.as_deref().unwrap_or_default();
    binding.is_ours_to_schedule()
        && binding.spec.resource.namespace == namespace
        && !binding.is_terminating()
        && !binding.is_released()
}

/// What is being placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Something without replicas, such as a ConfigMap.
    Object,
    /// A workload with several pod templates, which is never divided.
    Components,
    Replicas(Strategy),
}

impl Shape {
    pub(crate) fn of(spec: &BindingSpec) -> Self {
        if !spec.components.is_empty() {
            Self::Components
        } else if spec.has_replicas() {
            let strategy = spec.placement.as_ref().map(Placement::strategy);
            Self::Replicas(strategy.unwrap_or(Strategy::Duplicated))
        } else {
            Self::Object
        }
    }

    /// What a target with this share takes of its cluster: its replicas, or one set of components.
    pub(crate) fn units(self, share: i32) -> i32 {
        match self {
            Self::Object => 0,
            Self::Components => 1,
            Self::Replicas(_) => share,
        }
    }

    pub(crate) fn is_static(self) -> bool {
        self == Self::Replicas(Strategy::Static)
    }

    pub(crate) fn is_divided_by_room(self) -> bool {
        matches!(
            self,
            Self::Replicas(Strategy::Dynamic | Strategy::Aggregated)
        )
    }

    pub(crate) fn is_divided(self) -> bool {
        self.is_static() || self.is_divided_by_room()
    }
}

/// Whether it has no cluster yet, or is being scaled up from 0.
pub(crate) fn is_starting(spec: &BindingSpec) -> bool {
    let is_at_zero = spec.clusters.iter().all(|it| it.replicas == 0);
    spec.clusters.is_empty() || (spec.replicas > 0 && is_at_zero)
}

pub(crate) fn application_failover(spec: &BindingSpec) -> Option<&ApplicationFailover> {
    spec.failover.as_ref()?.application.as_ref()
}

pub(crate) fn has_cluster_failover(spec: &BindingSpec) -> bool {
    (spec.failover.as_ref()).is_some_and(|it| it.cluster.is_some())
}

/// Whether a person or another tool has asked for the workload to leave a cluster. The scheduler's
/// own tasks bar nothing: failback decides when their clusters may be used again.
pub(crate) fn is_evicted_by_another(spec: &BindingSpec, cluster: &str) -> bool {
    let own = [
        TAINT_MANAGER,
        APPLICATION_FAILOVER,
        CLUSTER_APPLICATION_FAILOVER,
        FAILBACK,
    ];
    let mut tasks = spec.graceful_eviction_tasks.iter();
    tasks.any(|task| task.from_cluster == cluster && !own.contains(&task.producer.as_str()))
}

/// How a copy is purged, and what of its status the next copy is told.
pub(crate) type Handover<'a> = (PurgeMode, Option<&'a StatePreservation>);

/// What the policy's failover asks of a failback and a drain too: never two copies at once, or
/// state carried along. `None` if an ordinary move will do.
pub(crate) fn handover(spec: &BindingSpec) -> Option<Handover<'_>> {
    let failover = spec.failover.as_ref()?;
    let cluster = (failover.cluster.iter()).map(|it| (it.purge_mode, &it.state_preservation));
    let application =
        (failover.application.iter()).map(|it| (it.purge_mode, &it.state_preservation));
    let mut settings = cluster.chain(application);
    settings.find_map(|(mode, state)| match (mode.canonical(), state.as_ref()) {
        (PurgeMode::Directly, state) => Some((PurgeMode::Directly, state)),
        (_, None) => None,
        (_, state) => Some((PurgeMode::Gracefully, state)),
    })
}
