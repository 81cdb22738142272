//! The scheduler's record of what it decided, written together with `spec.clusters`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BindingSpec, ResourceBinding, digest, json_annotation, keys};

/// Stored as JSON in the annotation [`keys::DECISION`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The [`BindingSpec::scheduling_inputs`] that this answers.
    pub inputs: String,
    pub at: Timestamp,
    /// The term of `clusterAffinities` in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub affinity_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<DecisionFailure>,
    /// Clusters that were left for a reason that the brake has no say in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unbraked: Vec<String>,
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

impl ScheduleFailure {
    /// The reason as it appears in the condition.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoClusterFit => "NoClusterFit",
            Self::Unschedulable => "Unschedulable",
            Self::SchedulerError => "SchedulerError",
            Self::QuotaExceeded => "QuotaExceeded",
        }
    }
}

impl BindingSpec {
    /// A digest of the fields that a decision depends on.
    pub fn scheduling_inputs(&self) -> String {
        digest(&(
            &self.placement,
            self.replicas,
            &self.replica_requirements,
            &self.components,
            &self.workload_affinity_groups,
            &self.reschedule_triggered_at,
            &self.failover,
            self.scheduler(),
            &self.resource.uid,
        ))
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
}
