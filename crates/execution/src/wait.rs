//! What keeps a manifest from its member, in words that a person can act on.

use flotilla_api::Reason;
use flotilla_runtime::{Cause, Failure, Target};
use jiff::SignedDuration;

use crate::markers::Stamp;
use crate::quota;

/// How often to look again at a cause that can end without a change to anything that is watched.
pub(crate) const POLL: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Wait {
    #[error("no Cluster has this execution namespace, or it is being deleted")]
    NoCluster,
    #[error("waiting for cluster {0} to be Ready")]
    ClusterNotReady(String),
    #[error("dispatching is suspended: lift `suspension` in the policy")]
    Suspended,
    #[error("writes to members are paused: run `flotilla resume`")]
    Paused,
    /// The member has seen a later state of the hub. A copy that shows it gives its stamp.
    #[error(
        "the member was last written from a later state of the hub, which may have been restored \
         from a backup: run `flotilla resume --accept-hub-version` to replace it with the hub's"
    )]
    HubBehind(Option<Stamp>),
    #[error("a manifest lacks apiVersion, kind or metadata.name")]
    MalformedManifest,
    #[error("the member does not serve {kind} in {api_version}: install its CRD there")]
    KindMissing { api_version: String, kind: String },
    #[error("waiting for an earlier {0} to finish terminating")]
    Terminating(Target),
    #[error(
        "conflict: {0} exists and is not managed by Flotilla. To adopt it, set \
         `conflictResolution: Overwrite` in the policy or annotate the template with \
         work.karmada.io/conflict-resolution=overwrite"
    )]
    Unmanaged(Target),
    #[error(
        "conflict: {0} belongs to hub {1:?}. Release it there first, by deleting its template under `preserveResourcesOnDeletion`"
    )]
    OtherHub(Target, String),
    #[error("conflict: {0} is already written by Work {1}")]
    OtherWork(Target, String),
    #[error("the member accepts it; waiting for the copy that it replaces to go")]
    DryRunAccepted,
    /// The copy may hold data, and has this many replicas, which is more than its manifest.
    #[error(
        "it has {0} replicas there, and is not shrunk while that may cost data: see `flotilla deletions list`"
    )]
    WouldShrink(i32),
    #[error("{0}")]
    Other(String),
    #[error("{}", with_advice(.0))]
    Failed(Failure),
}

fn with_advice(failure: &Failure) -> String {
    match failure.cause {
        Cause::Immutable => format!(
            "{failure}. The member never lets this change: undo the edit, or delete the \
             template, and so its data, and create it again"
        ),
        _ => failure.to_string(),
    }
}

impl Wait {
    pub(crate) fn reason(&self) -> Reason {
        match self {
            Self::NoCluster => Reason::ClusterNotFound,
            Self::ClusterNotReady(_) => Reason::ClusterNotReady,
            Self::Suspended => Reason::SuspendDispatching,
            Self::Paused => Reason::Paused,
            Self::HubBehind(_) => Reason::HubBehind,
            Self::Terminating(_) => Reason::CopyTerminating,
            Self::WouldShrink(_) => Reason::WouldShrink,
            Self::DryRunAccepted => Reason::DryRunAccepted,
            Self::Failed(failure) if failure.cause == Cause::Immutable => Reason::ImmutableField,
            _ => Reason::AppliedFailed,
        }
    }

    /// The cause behind `AppliedFailed`, where it has a remedy of its own.
    pub(crate) fn exact_reason(&self) -> Option<Reason> {
        match self {
            Self::KindMissing { .. } => Some(Reason::KindNotServed),
            Self::Failed(failure) if quota::is_the_cause_of(&failure.message) => {
                Some(Reason::QuotaExceeded)
            }
            _ => None,
        }
    }

    /// Whether the member has an object of the copy's name that is someone else's.
    pub(crate) fn is_a_conflict(&self) -> bool {
        matches!(
            self,
            Self::Unmanaged(_) | Self::OtherHub(..) | Self::OtherWork(..)
        )
    }

    /// Whether its cause can end with no change to anything that is watched.
    pub(crate) fn needs_polling(&self) -> bool {
        self.is_a_conflict() || matches!(self, Self::Terminating(_))
    }
}
