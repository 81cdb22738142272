//! What this controller has to say about a template, as conditions on its binding.

use std::fmt::Display;

use flotilla_api::conditions::{self, DELETIONS_HELD, FLAPPING, FULLY_APPLIED, MOVING, RENDERED};
use flotilla_api::{Reason, Work, names, text};
use flotilla_copies::Observed;
use flotilla_runtime::{Cause, Event, Plan, Site, View, Write};
use jiff::Timestamp;

/// Messages name this many clusters, and count the rest.
const NAMED: usize = 5;
/// The reasons of `Rendered=True`. The first that has a note is given.
const REMARKS: [Reason; 5] = [
    Reason::AwaitsDependency,
    Reason::AwaitsRollout,
    Reason::OverridesIgnored,
    Reason::OverwriteIgnored,
    Reason::ReplicasOverridden,
];

type Note = (Reason, String);

#[derive(Default)]
pub(crate) struct Notes {
    /// Why Works cannot be built as the policy says.
    failures: Vec<Note>,
    others: Vec<Note>,
}

impl Notes {
    pub(crate) fn fail(&mut self, reason: Reason, cluster: &str, why: impl Display) {
        self.failures.push((reason, format!("{cluster}: {why}")));
    }

    /// The reason decides which condition tells it.
    pub(crate) fn add(&mut self, reason: Reason, cluster: &str, what: impl Display) {
        self.others.push((reason, format!("{cluster}: {what}")));
    }

    /// For what is the same in every cluster.
    pub(crate) fn set(&mut self, reason: Reason, message: String) {
        self.others.retain(|(other, _)| *other != reason);
        self.others.push((reason, message));
    }

    /// Turns the writes to Works that the hub has just refused into failures to report.
    pub(crate) fn take_refusals(&mut self, writes: &mut Vec<Write>, view: View<'_>) {
        for outcome in view.outcomes() {
            let target = &outcome.write.target;
            if let Err(failure) = &outcome.result
                && target.kind.is::<Work>()
                && !failure.is_routine()
                && failure.cause != Cause::NamespaceMissing
            {
                writes.retain(|write| write.target != *target);
                let cluster = names::cluster_of(&target.namespace).unwrap_or_default();
                let why = format!("the hub refuses its Work: {failure}");
                self.fail(Reason::SyncWorkFailed, cluster, why);
            }
        }
    }

    /// While the placement is not known, what was last said about it stands.
    pub(crate) fn publish(
        &self,
        seen: &Observed,
        is_placed: bool,
        now: Timestamp,
        plan: &mut Plan,
    ) {
        let failure = summary(self.failures.iter());
        if let Some(((reason, message), template)) = failure.clone().zip(seen.template.as_ref()) {
            let (about, uid) = (template.target(&Site::Hub), template.uid().clone());
            (plan.warnings).push(Event::normal(about, uid, reason, message).as_warning());
            plan.retry_script(now);
        }
        let Some(binding) = seen.binding() else {
            return;
        };
        let noted = |reason: Reason| summary(self.others.iter().filter(|it| it.0 == reason));
        let mut all = binding.conditions().to_vec();
        let is_unapplied = conditions::is_false(&all, FULLY_APPLIED);
        // Only the rollout controller hears of that refusal, so only a failure takes its place.
        let is_not_kept =
            conditions::find(&all, RENDERED).is_some_and(|it| it.reason == Reason::RevisionNotKept);
        let mut writer = conditions::Writer::new(&mut all, None, now);
        writer.set_or_remove(FLAPPING, true, noted(Reason::DeletedAndRecreated));
        if is_placed {
            let failure = failure.or_else(|| noted(Reason::ExecutionSpaceMissing));
            if failure.is_some() && !is_unapplied {
                writer.set_or_remove(FULLY_APPLIED, false, failure.clone());
            }
            if failure.is_some() || !(is_not_kept && binding.is_staged()) {
                let remark = || REMARKS.into_iter().find_map(noted);
                writer.set_or_remove(RENDERED, failure.is_none(), failure.or_else(remark));
            }
            writer.set_or_remove(MOVING, true, noted(Reason::CopiesWaiting));
            writer.set_or_remove(DELETIONS_HELD, true, noted(Reason::AwaitsConfirmation));
        }
        if all != binding.conditions() {
            let mut after = binding.clone();
            after.status.get_or_insert_default().conditions = all;
            plan.writes.extend(Write::status(binding, &after));
        }
    }
}

/// Several notes as one, under the reason of the first.
fn summary<'a>(notes: impl Iterator<Item = &'a Note> + Clone) -> Option<Note> {
    let (reason, _) = notes.clone().next()?;
    let message = text::list_with("; ", notes.map(|(_, text)| text), NAMED);
    Some((reason.clone(), message))
}
