//! The one reading of a Work's status: has the member taken the manifest, and how is the copy doing.

use serde_json::Value;

use crate::conditions::{self, APPLIED, BLOCKED, HEALTHY, INTERPRETED};
use crate::{Condition, Health, Reason, Work};

/// What a Work's status says of its copy.
///
/// `delivery` says whether the copy is *up to date* with the Work. The rest describes whatever
/// runs in the member, which may be *serving* at an earlier version.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyState<'a> {
    pub delivery: Delivery<'a>,
    /// The worst among its manifests, and `Unknown` if the member has none of them.
    pub health: Health,
    /// The status of the first manifest's object.
    pub status: Option<&'a Value>,
    /// What runs was written from the Work's template, and not from an earlier one of its name.
    pub is_own: bool,
    /// Why it is not healthy, if execution has found out.
    pub diagnosis: Option<Cause<'a>>,
    /// Why a script cannot read its status or health.
    pub script_failure: Option<Cause<'a>>,
}

/// The member's answer to the Work as it is now.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery<'a> {
    /// Execution has not reported on this generation of the Work.
    Unanswered,
    Applied,
    /// The member would take it, once the copy that it replaces has gone.
    Standby(Cause<'a>),
    /// The member has an object of that name which is not this Work's, and keeps it.
    Occupied(Cause<'a>),
    /// The member does not take the manifest.
    Refused(Cause<'a>),
    /// It was not sent: writes are paused or suspended, or the cluster is not Ready, for example.
    Withheld(Cause<'a>),
}

/// A reason, and the message that goes with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause<'a> {
    pub reason: Reason,
    pub message: &'a str,
}

impl<'a> From<&'a Condition> for Cause<'a> {
    fn from(condition: &'a Condition) -> Self {
        Self {
            reason: Reason::of(condition),
            message: &condition.message,
        }
    }
}

impl<'a> Delivery<'a> {
    /// What a Work's conditions say. `is_occupied` comes from its report.
    pub fn of(all: &'a [Condition], is_occupied: bool) -> Self {
        let Some(applied) = conditions::find(all, APPLIED) else {
            return Self::Unanswered;
        };
        let mut cause = Cause::from(applied);
        match cause.reason {
            _ if applied.status == "True" => Self::Applied,
            _ if is_occupied => {
                cause.reason = Reason::Conflict;
                Self::Occupied(cause)
            }
            Reason::DryRunAccepted => Self::Standby(cause),
            Reason::ImmutableField => Self::Refused(cause),
            Reason::AppliedFailed => {
                // An older agent that has taken over leaves a `Blocked` as it found it.
                let exact = conditions::find(all, BLOCKED).filter(|it| it.message == cause.message);
                Self::Refused(exact.map_or(cause, Cause::from))
            }
            _ => Self::Withheld(cause),
        }
    }

    /// Why it is not applied, if execution has said.
    pub fn cause(&self) -> Option<&Cause<'a>> {
        match self {
            Self::Unanswered | Self::Applied => None,
            Self::Standby(it) | Self::Occupied(it) | Self::Refused(it) | Self::Withheld(it) => {
                Some(it)
            }
        }
    }
}

impl<'a> CopyState<'a> {
    pub fn of(work: &'a Work) -> Self {
        let all = work.conditions();
        let manifests = (work.status.as_ref()).map_or(&[][..], |it| &it.manifest_statuses);
        let worst = manifests
            .iter()
            .map(|it| it.health)
            .max_by_key(|it| match it {
                Health::Healthy => 0,
                Health::Unknown => 1,
                Health::Unhealthy => 2,
            });
        Self {
            delivery: match work.current_report() {
                Some(report) => Delivery::of(all, report.occupied),
                None => Delivery::Unanswered,
            },
            health: worst.unwrap_or_default(),
            status: manifests.first().and_then(|it| it.status.as_ref()),
            is_own: (work.report().zip(work.origin()))
                .is_some_and(|(report, origin)| report.template_uid == origin.template.uid),
            diagnosis: conditions::find(all, HEALTHY).map(Cause::from),
            script_failure: conditions::find(all, INTERPRETED).map(Cause::from),
        }
    }

    /// The member has taken the Work as it is now.
    pub fn is_applied(&self) -> bool {
        self.delivery == Delivery::Applied
    }

    /// It is applied, and healthy at that.
    pub fn is_healthy(&self) -> bool {
        self.is_applied() && self.health == Health::Healthy
    }

    /// Some of it was doing its job at the last report, at whichever version.
    pub fn is_serving(&self) -> bool {
        self.health == Health::Healthy || self.has_ready_pods()
    }

    pub fn has_ready_pods(&self) -> bool {
        self.counts_any(&["readyReplicas", "availableReplicas", "numberReady"])
    }

    /// Whether any of these fields of its status is above 0.
    pub fn counts_any(&self, fields: &[&str]) -> bool {
        let is_counted = |status: &Value| fields.iter().any(|it| status[it].as_i64() > Some(0));
        self.status.is_some_and(is_counted)
    }

    /// Why the member does not take the manifest as it is now.
    pub fn refusal(&self) -> Option<&'a str> {
        match &self.delivery {
            Delivery::Refused(cause) => Some(cause.message),
            _ => None,
        }
    }
}
