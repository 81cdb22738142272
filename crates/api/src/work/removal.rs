//! The delete gate's mark on a Work: why its copy is to go, and how far that has come.

use displaydoc::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Question, Uid};

/// Stored as JSON in the annotation [`crate::keys::REMOVAL`], which leaves the generation alone.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    #[serde_with(skip_apply)]
    pub reason: RemovalReason,
    #[serde_with(skip_apply)]
    pub template_uid: Uid,
    #[serde_with(skip_apply)]
    pub since: Timestamp,
    #[serde_with(skip_apply)]
    pub brake: Brake,
    /// What keeps the gate shut, when that is something for a person to know.
    pub hold: Option<Hold>,
    /// For [`RemovalReason::ShareLowered`], the replicas that are to be left.
    pub replicas: Option<i32>,
    /// The share that goes with them. It differs only where an override sets the replicas.
    pub share: Option<i32>,
    /// For a StatefulSet whose pods get other numbers, the first of those.
    pub first_ordinal: Option<i64>,
    pub question: Option<Question>,
    /// Going ahead costs data, or may. A confirmation that was given without this keeps the data.
    pub holds_data: bool,
    /// The gate's verdict. Execution acts on nothing else.
    pub approved: Option<Disposal>,
}

impl Removal {
    /// Whether only `flotilla deletions confirm`, or undoing the cause, ends the wait.
    pub fn awaits_confirmation(&self) -> bool {
        self.approved.is_none()
            && self.brake != Brake::Confirmed
            && (self.brake == Brake::Held || self.hold.is_some_and(Hold::is_lifted_by_confirming))
    }
}

/// The only reasons for which a copy is let go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum RemovalReason {
    #[displaydoc("its template was deleted")]
    TemplateDeleted,
    #[displaydoc("its template was deleted and created again")]
    TemplateReplaced,
    /// The template was deleted with `--cascade=orphan`: the copy is released, never deleted.
    #[displaydoc("its template was deleted with --cascade=orphan")]
    TemplateOrphaned,
    #[displaydoc("its template was created again with another value in an immutable field")]
    ImmutableAfterAdoption,
    #[displaydoc("the placement no longer has this cluster")]
    NoLongerPlaced,
    #[displaydoc("no workload in this cluster needs it")]
    NoLongerNeeded,
    #[displaydoc("its binding was deleted and no policy claims its template")]
    BindingDeleted,
    /// The copy stays, and gives up replicas although its template did not.
    #[displaydoc("it runs replicas that the cluster is no longer to have")]
    ShareLowered,
}

impl RemovalReason {
    /// Indirect reasons follow from something other than a request to delete this very object.
    pub fn is_indirect(self) -> bool {
        matches!(
            self,
            Self::NoLongerPlaced | Self::NoLongerNeeded | Self::BindingDeleted | Self::ShareLowered
        )
    }
}

impl From<RemovalReason> for crate::Reason {
    fn from(it: RemovalReason) -> Self {
        match it {
            RemovalReason::TemplateDeleted => Self::TemplateDeleted,
            RemovalReason::TemplateReplaced => Self::TemplateReplaced,
            RemovalReason::TemplateOrphaned => Self::TemplateOrphaned,
            RemovalReason::ImmutableAfterAdoption => Self::ImmutableAfterAdoption,
            RemovalReason::NoLongerPlaced => Self::NoLongerPlaced,
            RemovalReason::NoLongerNeeded => Self::NoLongerNeeded,
            RemovalReason::BindingDeleted => Self::BindingDeleted,
            RemovalReason::ShareLowered => Self::ShareLowered,
        }
    }
}

/// Where a removal stands with its cluster's brake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Brake {
    /// The brake has no say: a direct reason that costs no data, a release, failover, failback or
    /// a drain.
    Exempt,
    /// Waits for the count of removals in the cluster to settle.
    Counting,
    Cleared,
    Held,
    /// A person confirmed it, which also lifts the holds that ask for one.
    Confirmed,
}

/// What keeps a removal from being approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Hold {
    /// The object holds data, which no indirect reason deletes or leaves behind.
    #[displaydoc("it holds data")]
    Data,
    /// Its member is not Ready, or could not tell, so it may hold data.
    #[displaydoc("its cluster has not said whether it holds data")]
    DataUnknown,
    /// A CustomResourceDefinition waits for held objects of its kind.
    #[displaydoc("the deletion of objects of its kind is held")]
    Contents,
    #[displaydoc("dispatching is suspended")]
    Suspended,
    /// The template's whole kind left the hub, which proves nothing about this template.
    #[displaydoc("its whole kind was removed from the hub")]
    KindVanished,
    /// The Work was restored into another API server, and its template was not.
    #[displaydoc("its Work was restored without its template")]
    Restored,
    /// An override gives the copy another name or namespace, so the old one would go first.
    #[displaydoc("an override renames it, and the new one may not work")]
    Renamed,
    /// The template was created again, and its new copy cannot be rendered or fails a dry run.
    #[displaydoc("the copy that is to replace it could not be created")]
    SuccessorRefused,
    /// A successor may yet adopt the copy: see the annotation [`crate::keys::HELD_UNTIL`].
    #[displaydoc("its template may be created again")]
    Successor,
}

impl Hold {
    pub fn is_lifted_by_confirming(self) -> bool {
        !matches!(self, Self::Successor | Self::Contents)
    }
}

/// What execution does with the copy once the Work is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disposal {
    Delete,
    /// Delete, and keep the Work until the copy and its pods are gone.
    DeleteAndWait,
    /// Remove Flotilla's markers and leave the copy running.
    Release,
}
