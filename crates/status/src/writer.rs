//! Writes the conditions of one binding.

use flotilla_api::{Condition, Reason, ResourceBinding, conditions};
use jiff::Timestamp;

/// The status of a condition.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Met {
    Yes,
    No,
    Unknown,
}

pub(crate) struct Writer<'a> {
    all: &'a mut Vec<Condition>,
    generation: Option<i64>,
    now: Timestamp,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(all: &'a mut Vec<Condition>, of: &ResourceBinding, now: Timestamp) -> Self {
        let generation = of.metadata.generation;
        Self {
            all,
            generation,
            now,
        }
    }

    pub(crate) fn set(&mut self, type_: &str, met: Met, reason: Reason, message: &str) {
        let (all, generation, now) = (&mut *self.all, self.generation, self.now);
        match met {
            Met::Unknown => conditions::set_unknown(all, type_, reason, message, generation, now),
            _ => conditions::set(
                all,
                type_,
                met == Met::Yes,
                reason,
                message,
                generation,
                now,
            ),
        }
    }

    /// For a condition that is there only while it has something to tell.
    pub(crate) fn keep_while(&mut self, type_: &str, met: Met, told: Option<(Reason, String)>) {
        match told {
            Some((reason, message)) => self.set(type_, met, reason, &message),
            None => conditions::remove(self.all, type_),
        }
    }

    /// Moves a condition's transition time to now, or to the time given.
    pub(crate) fn begin(&mut self, type_: &str, at: Option<Timestamp>) {
        if let Some(found) = self.all.iter_mut().find(|it| it.type_ == type_) {
            found.last_transition_time = conditions::whole_seconds(at.unwrap_or(self.now));
        }
    }
}
