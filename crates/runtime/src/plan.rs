//! What a planner returns, and what it is told of the results.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{Event, Failure, Object, Write};

#[derive(Debug, Default)]
#[must_use]
pub struct Plan {
    /// Made at the same time, so none may depend on another. A later step goes in the next plan,
    /// which sees the results of these.
    pub writes: Vec<Write>,
    /// Warnings about the present state. Repeats are dropped.
    pub warnings: Vec<Event>,
    /// When to look again even if nothing changes.
    pub recheck: Option<Timestamp>,
    /// Nothing is left of this key, so its subscriptions and memo can go.
    pub gone: bool,
}

impl Plan {
    pub fn idle() -> Self {
        Self::default()
    }

    pub fn gone() -> Self {
        Self {
            gone: true,
            ..Self::default()
        }
    }

    /// A plan of these writes. An `Option` gives one or none.
    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self {
            writes: writes.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Asks for another look at a script that has failed. It may depend on the time of day, or only
    /// just have passed its limit. No change tells of that, so it is tried as often as a request is.
    pub fn retry_script(&mut self, now: Timestamp) {
        self.recheck_at(now + SignedDuration::from_secs(30));
    }

    /// Asks for another look at `time`, or sooner if an earlier one was asked for.
    pub fn recheck_at(&mut self, time: Timestamp) {
        self.recheck = Some(self.recheck.map_or(time, |earlier| earlier.min(time)));
    }
}

/// A fact that is not known, which is never the same as an object that is absent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unknown {
    /// A cache is loading or a live read is on its way. The planner runs again when it arrives.
    #[error("waiting for a read")]
    Pending,
    #[error(transparent)]
    Failed(#[from] Failure),
}

/// A write, and what came of it. A deletion may answer with no object.
#[derive(Debug)]
pub struct Outcome {
    pub write: Write,
    pub result: Result<Option<Arc<Object>>, Failure>,
}
