//! What the steps of one plan add their results to.

use flotilla_runtime::{Plan, Write};
use jiff::Timestamp;

use crate::notes::Notes;

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) plan: Plan,
    pub(crate) notes: Notes,
    /// A member's report may change the plan, though nothing seems to be under way.
    pub(crate) awaits_reports: bool,
    /// For the rest of an apply. The next plan is told of it.
    pub(crate) change_waits_since: Option<Timestamp>,
    /// The clusters in which this plan lets a deleted template's copy go, and its data stays.
    pub(crate) left_data: Vec<String>,
}

impl Output {
    pub(crate) fn write(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.plan.writes.extend(writes);
    }
}
