//! The writes to one copy that its member has refused in this round.

use flotilla_runtime::{Action, Attempt, Cause, Failure, Outcome, Target, View, Write};

use crate::drift::RefusedFields;

/// A server reports a repeated key, unknown fields and invalid values one after the other.
const MOST_REFUSALS: usize = 5;

/// A write that passes ends the series.
pub(super) struct Refusals<'a>(Vec<(&'a Write, &'a Failure)>);

impl<'a> Refusals<'a> {
    pub(super) fn of(view: View<'a>, target: &Target) -> Self {
        let mut refusals = Vec::new();
        for Outcome { write, result } in view.outcomes_of(target) {
            let is_a_replacements_dry_run =
                matches!(write.action, Action::DryRunCreate(_)) && write.attempt == Attempt::First;
            match result {
                _ if is_a_replacements_dry_run => {}
                Ok(_) => refusals.clear(),
                Err(failure) if failure.cause == Cause::Conflict => {}
                Err(failure) => refusals.push((write, failure)),
            }
        }
        Self(refusals)
    }

    pub(super) fn last(&self) -> Option<&'a Failure> {
        self.0.last().map(|(_, failure)| *failure)
    }

    /// Whether it is worth sending the object in another way: the last refusal is a new one, and
    /// may be about how the object was sent.
    pub(super) fn allow_another_attempt(&self) -> bool {
        self.0.split_last().is_none_or(|((write, last), earlier)| {
            [Cause::Other, Cause::Invalid, Cause::InvalidField].contains(&last.cause)
                && !matches!(write.action, Action::Patch(_))
                && self.0.len() < MOST_REFUSALS
                && earlier.iter().all(|(_, failure)| failure != last)
        })
    }

    pub(super) fn include(&self, action: &Action) -> bool {
        self.0.iter().any(|(write, _)| write.action == *action)
    }

    pub(super) fn fields(&self) -> RefusedFields {
        RefusedFields::of(self.0.iter().map(|(_, failure)| *failure))
    }
}
