//! What happened to the copies during one run.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Disposal, Reason, RemovalReason};
use jiff::Timestamp;

use crate::copies::Place;

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) changed_at: BTreeMap<Place, Timestamp>,
    pub(crate) removed: BTreeMap<Place, Removed>,
    /// What members said of the copies that they were refusing at the start.
    pub(crate) refusals: BTreeMap<Place, String>,
    /// Those of them for which the member has an object of its own.
    pub(crate) occupied: BTreeSet<Place>,
    pub(crate) blocked: BTreeMap<Place, Blocked>,
    /// Copies that were taken to hold no data, though only their members could tell.
    pub(crate) unasked: BTreeSet<Place>,
}

#[derive(Clone, Copy)]
pub(crate) struct Removed {
    pub(crate) disposal: Disposal,
    /// `None` if the gate had no part in it: the Cluster, or a person's own Work, was deleted.
    pub(crate) reason: Option<RemovalReason>,
}

/// Why a Work does not reach its member.
#[derive(Clone, Copy)]
pub(crate) enum Blocked {
    ClusterNotReady,
    Suspended,
    Paused,
    OnStandby,
    WouldShrink,
}

impl Blocked {
    pub(crate) fn cause(self) -> (Reason, &'static str) {
        match self {
            Self::ClusterNotReady => (
                Reason::ClusterNotReady,
                "it waits for the cluster to be Ready",
            ),
            Self::Suspended => (
                Reason::SuspendDispatching,
                "it waits while dispatching is suspended",
            ),
            Self::Paused => (Reason::Paused, "it waits for `flotilla resume`"),
            Self::OnStandby => (
                Reason::DryRunAccepted,
                "it waits for the copy that it replaces to go",
            ),
            Self::WouldShrink => (
                Reason::WouldShrink,
                "it has more replicas in the member, and is not shrunk while that may cost data",
            ),
        }
    }
}
