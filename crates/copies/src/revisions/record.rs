//! The copy of a rollout's progress that outlives its binding, and that no other writer can erase.

use flotilla_api::{
    ClusterRollout, ClusterRolloutState as State, ResourceBinding, ResourceRef, RolloutRequests,
    RolloutStatus, Time,
};
use serde::{Deserialize, Serialize};

use super::environment::Environment;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub template: ResourceRef,
    /// The UID of the binding that the status and the requests were copied from.
    pub binding: Option<String>,
    pub status: RolloutStatus,
    pub requests: RolloutRequests,
    pub first_seen: Environment,
    /// Since when there has been no binding and no copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
}

impl Record {
    /// Leaves out what the next plan finds again, so that scaling and health cost no write here.
    pub fn of(binding: &ResourceBinding, first_seen: Environment) -> Option<Self> {
        let mut status = status_on(binding)?.clone();
        (status.template, status.summary, status.answered) = Default::default();
        if !status.phase.has_failed() {
            status.message.clear();
        }
        for entry in &mut status.clusters {
            (entry.message, entry.healthy_at) = Default::default();
            entry.state = match entry.state {
                State::Reverting | State::Reverted => State::Reverting,
                _ => State::Pending,
            };
        }
        Some(Self {
            template: ResourceRef {
                resource_version: String::new(),
                ..binding.spec.resource.clone()
            },
            binding: binding.metadata.uid.clone(),
            status,
            requests: lasting(binding.rollout_requests()),
            first_seen,
            ended_at: None,
        })
    }

    /// The record to keep of a binding that is being deleted, with all that it has been told or
    /// asked since `saved` was.
    pub fn last_of(binding: &ResourceBinding, saved: Option<&Self>) -> Option<Self> {
        let first_seen = saved.map(|it| it.first_seen.clone()).unwrap_or_default();
        Self::of(binding, first_seen).or_else(|| {
            Some(Self {
                requests: lasting(requests(binding, saved)),
                ..saved?.clone()
            })
        })
    }

    /// Whether it agrees on the revision that a cluster is due.
    pub fn has(&self, entry: &ClusterRollout) -> bool {
        (self.status.cluster(&entry.name)).is_some_and(|it| it.revision == entry.revision)
    }
}

/// The binding's status, which is never behind the saved one, or else the saved one.
pub(super) fn status<'a>(
    binding: &'a ResourceBinding,
    saved: Option<&'a Record>,
) -> Option<&'a RolloutStatus> {
    status_on(binding).or(saved.map(|it| &it.status))
}

/// The binding's requests. One that was built again inherits those of the binding before it.
pub(super) fn requests(binding: &ResourceBinding, saved: Option<&Record>) -> RolloutRequests {
    let own = binding.rollout_requests();
    match saved.filter(|it| it.binding != binding.metadata.uid && status_on(binding).is_none()) {
        Some(saved) => RolloutRequests {
            paused: own.paused || saved.requests.paused,
            asked: own.asked,
            ..saved.requests.clone()
        },
        None => own,
    }
}

fn status_on(binding: &ResourceBinding) -> Option<&RolloutStatus> {
    binding.status.as_ref()?.rollout.as_ref()
}

fn lasting(requests: RolloutRequests) -> RolloutRequests {
    RolloutRequests {
        asked: 0,
        ..requests
    }
}
