//! One copy of a template, as its Work and its Cluster describe it.

use std::sync::Arc;

use flotilla_api::{Cluster, CopyState, Hold, Origin, Removal, Work};
use flotilla_runtime::Object;
use jiff::{SignedDuration, Timestamp};

/// A copy that has not been healthy counts as running once it is this old, since some kinds never
/// report health. It is long enough for everything in one `kubectl apply` to arrive.
const FIRST_PLACEMENT: SignedDuration = SignedDuration::from_mins(1);

/// A Work that Flotilla built, and so a copy in one cluster.
pub struct Copy {
    pub work: Arc<Work>,
    pub origin: Origin,
    /// What the gate has written on the Work, if the copy is to go or to shrink.
    pub mark: Option<Removal>,
    pub cluster_name: String,
    /// `None` if the Cluster is gone, or is being deleted.
    pub cluster: Option<Arc<Cluster>>,
    /// The template has another Work for the same cluster, which is the one that counts.
    pub is_duplicate: bool,
}

impl Copy {
    /// Whether it was made from this very template, and not from an earlier one of its name.
    pub fn is_of(&self, template: &Object) -> bool {
        self.origin.template.uid == *template.uid()
    }

    /// Whether the Work has no use, whatever becomes of the object in the member.
    pub fn is_surplus(&self) -> bool {
        self.cluster.is_none() || self.is_duplicate
    }

    pub fn cluster_is_ready(&self) -> bool {
        self.cluster.as_ref().is_some_and(|it| it.is_ready())
    }

    pub fn removal_is_approved(&self) -> bool {
        self.mark.as_ref().is_some_and(|it| it.approved.is_some())
    }

    /// What holds its removal back.
    pub fn hold(&self) -> Option<Hold> {
        self.mark.as_ref()?.hold
    }

    /// The share that the Work carries; 0 for an object without replicas.
    pub fn replicas(&self) -> i32 {
        self.origin.share.map_or(0, |share| share.replicas)
    }

    pub fn state(&self) -> CopyState<'_> {
        CopyState::of(&self.work)
    }

    pub fn is_applied(&self) -> bool {
        !self.work.is_terminating() && self.state().is_applied()
    }

    pub fn is_healthy(&self) -> bool {
        !self.work.is_terminating() && self.cluster_is_ready() && self.state().is_healthy()
    }

    /// True also if the member has not reported on the Work as it is now.
    pub fn may_be_serving(&self) -> bool {
        self.work.current_report().is_none() || self.state().is_serving()
    }

    /// True also if the member has not reported on the Work as it is now.
    pub fn may_have_pods(&self) -> bool {
        self.replicas() > 0
            || self.work.current_report().is_none()
            || self.state().counts_any(&["replicas", "active"])
    }

    /// Whether it is past its first placement, so that a change could break something that works.
    pub fn has_run(&self, now: Timestamp) -> bool {
        let report = self.work.report();
        report.is_some_and(|it| it.proven_replicas.is_some())
            || self.state().has_ready_pods()
            || self.end_of_first_placement().is_none_or(|end| now >= end)
    }

    pub fn end_of_first_placement(&self) -> Option<Timestamp> {
        let created = self.work.metadata.creation_timestamp.as_ref()?;
        created.0.checked_add(FIRST_PLACEMENT).ok()
    }

    /// The revision that it has from the template's own rollout.
    pub fn own_revision(&self) -> Option<&str> {
        let staged = self.origin.staged.as_ref().filter(|it| !it.follows)?;
        Some(&staged.revision)
    }
}
