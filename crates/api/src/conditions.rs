//! The condition types, and how a list of conditions is read and written.

use jiff::Timestamp;

use crate::{Condition, Reason, Time};

/// On a Cluster, a policy or an interpreter customization.
pub const READY: &str = "Ready";
/// On a Cluster.
pub const COMPLETE_API_ENABLEMENTS: &str = "CompleteAPIEnablements";
/// On a binding.
pub const SCHEDULED: &str = "Scheduled";
/// On a binding.
pub const FULLY_APPLIED: &str = "FullyApplied";
/// On a binding. On a Work, while the cause of its copy's ill health is known.
pub const HEALTHY: &str = "Healthy";
/// On a binding, while a copy goes no further until a cause is removed.
pub const STALLED: &str = "Stalled";
/// On a binding, while it runs, but not in every cluster as it was asked to.
pub const DEGRADED: &str = "Degraded";
/// On a binding, while a copy is on its way. Its transition time is when the present wait began.
pub const UNDERWAY: &str = "Underway";
/// On a binding, while its template's status cannot be made, or the hub refuses it.
pub const STATUS_AGGREGATED: &str = "StatusAggregated";
/// On a binding, while the detector waits for something.
pub const WAITING: &str = "Waiting";
/// On a Work.
pub const APPLIED: &str = "Applied";
/// On a Work that its member refuses. Its reason is the exact cause, where `Applied` has only
/// Karmada's one word for all causes.
pub const BLOCKED: &str = "Blocked";
/// On a Work.
pub const DISPATCHING: &str = "Dispatching";
/// On a binding, while its Works cannot be built as the policy says.
pub const RENDERED: &str = "Rendered";
/// On a binding, while a copy waits to shrink or to go.
pub const MOVING: &str = "Moving";
/// On a binding whose policy has a `rollout`. Its reason is the [`crate::RolloutPhase`].
pub const ROLLED_OUT: &str = "RolledOut";
/// On a binding whose template keeps being deleted and created again.
pub const FLAPPING: &str = "Flapping";
/// On a Work, while a script fails to read its copy's status or health.
pub const INTERPRETED: &str = "Interpreted";
/// On a Work, while another writer keeps changing its copy back.
pub const CONTESTED: &str = "Contested";
/// On a Work and its binding, while a change made in a member is reported and not repaired.
pub const DRIFTED: &str = "Drifted";
/// On a Work or a Cluster, while the member knows of a later state than the hub does.
pub const HUB_BEHIND: &str = "HubBehind";
/// On a Cluster. While False, no change reaches the member.
pub const DELIVERING: &str = "Delivering";
/// On a Cluster, while its member is Ready and takes no write at all.
pub const WRITES_REFUSED: &str = "WritesRefused";
/// On a Cluster, while its member has copies from this hub that no Work answers for.
pub const STRAYS: &str = "Strays";
/// On a Cluster, while its member refuses to keep a record of the hub's changes.
pub const NO_RESTORE_PROTECTION: &str = "NoRestoreProtection";
/// On a Cluster or a binding, while a removal awaits confirmation.
pub const DELETIONS_HELD: &str = "DeletionsHeld";

/// Longer messages are cut, since they quote text from members and scripts.
pub const MAX_MESSAGE_BYTES: usize = 2048;

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The condition of this type, if its status is `True`, `False` or `Unknown` as given.
pub fn with_status<'a>(all: &'a [Condition], type_: &str, status: &str) -> Option<&'a Condition> {
    find(all, type_).filter(|condition| condition.status == status)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    with_status(conditions, type_, "True").is_some()
}

/// Not the opposite of [`is_true`]: a condition may also be absent or `Unknown`.
pub fn is_false(conditions: &[Condition], type_: &str) -> bool {
    with_status(conditions, type_, "False").is_some()
}

pub fn remove(conditions: &mut Vec<Condition>, type_: &str) {
    conditions.retain(|condition| condition.type_ != type_);
}

/// A moment as the API stores it. A finer one would differ from itself once read back.
pub fn whole_seconds(moment: Timestamp) -> Time {
    Time(Timestamp::from_second(moment.as_second()).unwrap_or(moment))
}

/// Writes the conditions of one object. A status of `None` is written as `Unknown`.
pub struct Writer<'a> {
    all: &'a mut Vec<Condition>,
    generation: Option<i64>,
    now: Timestamp,
}

impl<'a> Writer<'a> {
    /// `generation` is the `observedGeneration` of all that it writes.
    pub fn new(all: &'a mut Vec<Condition>, generation: Option<i64>, now: Timestamp) -> Self {
        Self {
            all,
            generation,
            now,
        }
    }

    /// Adds or updates a condition. Its transition time moves only when its status does.
    pub fn set(
        &mut self,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: Reason,
        message: &str,
    ) {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let since = with_status(self.all, type_, status).map(|it| it.last_transition_time.clone());
        let new = Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            observed_generation: self.generation,
            last_transition_time: since.unwrap_or(whole_seconds(self.now)),
        };
        match self.all.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = new,
            None => self.all.push(new),
        }
    }

    /// For a condition that is there only while it has a cause: a reason and a message.
    pub fn set_or_remove(&mut self, type_: &str, status: bool, cause: Option<(Reason, String)>) {
        match cause {
            Some((reason, message)) => self.set(type_, status, reason, &message),
            None => remove(self.all, type_),
        }
    }

    /// Moves a condition's transition time to the time given, or to now.
    pub fn restart(&mut self, type_: &str, at: Option<Timestamp>) {
        if let Some(found) = self.all.iter_mut().find(|it| it.type_ == type_) {
            found.last_transition_time = whole_seconds(at.unwrap_or(self.now));
        }
    }
}
