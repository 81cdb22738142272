//! The scheduler's record of what it decided, written together with `spec.clusters`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    BindingSpec, Cluster, Failback, Reason, ReplicaRequirements, ResourceBinding, Strategy, Time,
    digest, json_annotation, keys,
};

/// Stored as JSON in the annotation [`keys::DECISION`].
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The [`BindingSpec::scheduling_inputs`] that this answers.
    #[serde_with(skip_apply)]
    pub inputs: String,
    #[serde_with(skip_apply)]
    pub at: Timestamp,
    /// The term of `clusterAffinities` in use.
    pub affinity_name: String,
    pub failure: Option<DecisionFailure>,
    /// Clusters that were left for a reason that the brake has no say in.
    pub unbraked: Vec<String>,
    /// The targets that are kept although the placement does not allow them, as for a Job that has
    /// begun there. A failure says the same of every target.
    pub kept_outside: Vec<String>,
    /// What a placement that stands is waiting for: the message of `Scheduled=True`.
    pub note: String,
    /// The clusters that the placement allows, and that do not serve the template's kind.
    pub unserved: Vec<String>,
    /// The `rescheduleTriggeredAt` that has had its fresh pass.
    pub rescheduled_for: Option<Time>,
    pub growth: Option<Growth>,
    /// The clusters that the workload stays away from for now.
    pub avoided: BTreeMap<String, Avoidance>,
    /// Since when the copy in each of these clusters has been failing.
    pub failing_since: BTreeMap<String, Timestamp>,
    /// For an object without replicas that goes where its policy's workloads do.
    pub following: Option<crate::Following>,
}

impl Decision {
    /// Whether it still accounts for a target. An edit of the Cluster, or of the labels of the
    /// template's namespace, leaves a decision looking current until the scheduler has come to it.
    pub fn accounts_for(
        &self,
        target: &Cluster,
        spec: &BindingSpec,
        namespace_labels: Option<&BTreeMap<String, String>>,
    ) -> bool {
        let mut terms = spec.placement.iter().flat_map(|it| &it.cluster_affinities);
        let term_in_use = terms.find(|term| term.affinity_name == self.affinity_name);
        self.failure.is_some()
            || self.kept_outside.iter().any(|it| it == target.name())
            || (spec.allows(target)
                && term_in_use.is_none_or(|term| term.matches(target))
                && namespace_labels.is_none_or(|it| target.admits_namespace(it).unwrap_or(true)))
    }
}

/// The replicas that were last added, whose room is reserved until their clusters report them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub at: Timestamp,
    /// By cluster. A workload with components counts as 1.
    pub replicas: BTreeMap<String, i32>,
}

/// Why a workload stays away from a cluster that its policy allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "why", rename_all_fields = "camelCase")]
pub enum Avoidance {
    /// It left because the cluster was not Ready or was tainted.
    Evicted {
        /// When the cluster was first seen Ready and untainted again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        clear_since: Option<Timestamp>,
    },
    /// It was placed while the cluster could not take it.
    PassedOver {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        clear_since: Option<Timestamp>,
    },
    /// This revision of it kept failing there.
    Failed {
        revision: String,
        /// The revision has since been healthy elsewhere, so the fault was the cluster's.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        ran_elsewhere: bool,
    },
}

/// Why the placement could not be met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DecisionFailure {
    pub reason: ScheduleFailure,
    pub message: String,
}

/// The reasons of `Scheduled=False`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScheduleFailure {
    NoClusterFit,
    Unschedulable,
    SchedulerError,
    QuotaExceeded,
}

impl From<ScheduleFailure> for Reason {
    fn from(failure: ScheduleFailure) -> Self {
        match failure {
            ScheduleFailure::NoClusterFit => Self::NoClusterFit,
            ScheduleFailure::Unschedulable => Self::Unschedulable,
            ScheduleFailure::SchedulerError => Self::SchedulerError,
            ScheduleFailure::QuotaExceeded => Self::QuotaExceeded,
        }
    }
}

impl BindingSpec {
    /// Whether its decision can depend on other bindings': through free room, or through a group.
    pub fn competes(&self) -> bool {
        self.workload_affinity_groups.is_some()
            || self.placement.as_ref().is_some_and(|placement| {
                matches!(
                    placement.strategy(),
                    Strategy::Dynamic | Strategy::Aggregated
                ) || !placement.spread_constraints.is_empty()
            })
    }

    /// A digest of the fields that a decision depends on.
    pub fn scheduling_inputs(&self) -> String {
        // These two are there for other readers, and no decision depends on them.
        let requirements = (self.replica_requirements.clone()).map(|all| ReplicaRequirements {
            namespace: String::new(),
            priority_class_name: String::new(),
            ..all
        });
        let inputs = digest(&(
            &self.placement,
            self.replicas,
            &requirements,
            &self.components,
            &self.workload_affinity_groups,
            &self.reschedule_triggered_at,
            &self.failover,
            self.scheduler(),
            &self.resource.uid,
        ));
        // Stored decisions about bindings without limits must stay current.
        match self.extensions().replica_limits.as_slice() {
            [] => inputs,
            limits => digest(&(inputs, limits)),
        }
    }
}

impl ResourceBinding {
    pub fn decision(&self) -> Option<Decision> {
        json_annotation::read(&self.metadata, keys::DECISION)
    }

    pub fn set_decision(&mut self, decision: Option<&Decision>) {
        json_annotation::write(&mut self.metadata, keys::DECISION, decision);
    }

    /// Whether `spec.clusters` answers the spec as it is now.
    pub fn is_decided(&self) -> bool {
        self.decision()
            .is_some_and(|decision| decision.inputs == self.spec.scheduling_inputs())
    }

    /// Whether its policy asks for the move that takes it from a cluster, though its data stays
    /// there: by `flotilla.move`, or by the `failover` or `failback` that set the move off.
    pub fn may_leave_data_in(&self, cluster: &Cluster) -> bool {
        let (spec, name) = (&self.spec, cluster.name());
        let failover = spec.failover.as_ref();
        let mut tasks = spec.graceful_eviction_tasks.iter();
        let task = tasks.find(|task| task.from_cluster == name);
        let is_asked_for = match task.map(|task| Reason::from(&task.reason)) {
            Some(Reason::ApplicationFailure) => failover.is_some_and(|it| it.application.is_some()),
            reason
                if cluster.is_draining()
                    || reason.as_ref().is_some_and(|it| *it != Reason::Failback) =>
            {
                failover.is_some_and(|it| it.cluster.is_some())
            }
            _ => {
                spec.extensions().failback == Some(Failback::Automatic)
                    && (self.decision()).is_some_and(|it| it.unbraked.iter().any(|it| it == name))
            }
        };
        is_asked_for || spec.extensions().move_kind.is_some()
    }
}
