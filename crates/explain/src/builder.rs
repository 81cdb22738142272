//! An explanation while its problems are being gathered.

use std::cmp::Reverse;

use flotilla_api::{ObjectId, ObjectMeta, Problem, Reason, Severity};
use flotilla_runtime::{FIELD_MANAGER, Target};
use jiff::Timestamp;

use crate::explanation::{Explanation, Fact, Finding, Subject};
use crate::liveness;
use crate::observed::{Reader, edited_at, written_at};

#[derive(Default)]
pub(crate) struct Builder {
    pub(crate) explanation: Explanation,
    subject: ObjectId,
    problems: Vec<Problem>,
    /// The first step that a controller has yet to take. Whether that is a fault depends on whether
    /// one runs.
    queued: Option<Problem>,
    /// The latest change that the controllers have to answer.
    pub(crate) changed_at: Option<Timestamp>,
    /// The latest write that the hub's controllers are known to have made.
    answered_at: Option<Timestamp>,
}

impl Builder {
    pub(crate) fn new(subject: &Target, now: Timestamp) -> Self {
        let explanation = Explanation {
            subject: Subject {
                api_version: subject.kind.api_version().to_owned(),
                kind: subject.kind.name().to_owned(),
                namespace: subject.namespace.clone(),
                name: subject.name.clone(),
            },
            observed_at: now,
            ..Explanation::default()
        };
        Self {
            explanation,
            subject: subject.id(),
            ..Self::default()
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.explanation.observed_at
    }

    /// Takes the times from an object on the subject's way to its members.
    pub(crate) fn record_times(&mut self, meta: &ObjectMeta) {
        self.changed_at = self.changed_at.max(edited_at(meta));
        self.record_answer(meta);
    }

    pub(crate) fn record_answer(&mut self, meta: &ObjectMeta) {
        let answered_at = written_at(meta, |it| it.manager.as_deref() == Some(FIELD_MANAGER));
        self.answered_at = self.answered_at.max(answered_at);
    }

    /// The same cause in several clusters makes one finding.
    pub(crate) fn add(&mut self, mut problem: Problem) {
        if problem.reason == Reason::Queued {
            self.queued.get_or_insert(problem);
            return;
        }
        let mut known = self.problems.iter_mut();
        match known.find(|it| it.reason == problem.reason && it.message == problem.message) {
            Some(known) => {
                known.severity = known.severity.max(problem.severity);
                known.clusters.append(&mut problem.clusters);
            }
            None => self.problems.push(problem),
        }
    }

    /// For a wait whose beginning no condition records: it has lasted since the latest change.
    pub(crate) fn add_since_the_change(&mut self, problem: Problem) {
        let now = self.now();
        self.add(problem.lasting(self.changed_at.unwrap_or(now), now));
    }

    /// A step that a controller has yet to take.
    pub(crate) fn queued(&mut self, step: impl Into<String>) {
        self.add_since_the_change(Problem::new(Reason::Queued, step));
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.explanation.notes.push(note.into());
    }

    pub(crate) fn fact(&mut self, name: impl ToString, state: impl ToString) {
        self.explanation.facts.push(Fact::new(name, state));
    }

    pub(crate) fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }

    pub(crate) fn is_stalled(&self) -> bool {
        (self.problems.iter()).any(|it| it.severity == Severity::Stalled)
    }

    pub(crate) fn finish(mut self, reader: &Reader<'_>) -> Explanation {
        let queued = self.queued.take();
        let late = liveness::problem(reader, queued, self.changed_at, self.answered_at);
        self.problems.extend(late);
        let hidden = reader.hidden().join(", ");
        if !hidden.is_empty() {
            self.note(format!(
                "You may not read {hidden}, so what only they would show is left out."
            ));
        }

        // What is merely under way is no news beside a stall, nor is a wait beside its cause.
        let is_stalled = self.is_stalled();
        let has_a_cause = self.problems.iter().any(|it| it.reason != Reason::Waiting);
        self.problems.retain(|it| {
            let is_explained = is_stalled || (has_a_cause && it.reason == Reason::Waiting);
            it.severity != Severity::Underway || !is_explained
        });
        // A stopped controller explains the rest, and a lost claim what the wrong policy fails to do.
        self.problems.sort_by_key(|it| {
            let is_root = matches!(
                it.reason,
                Reason::ControllerNotRunning | Reason::ControllerNotAnswering | Reason::ClaimLost
            );
            (!is_root, Reverse(it.severity))
        });
        let worst = self.problems.iter().map(|it| it.severity).max();
        let finding = |problem: Problem| Finding {
            next_step: problem.next_step(&self.subject),
            verdict: problem.severity,
            reason: problem.reason,
            clusters: problem.clusters,
            message: problem.message,
        };
        Explanation {
            verdict: worst.unwrap_or_default(),
            findings: self.problems.into_iter().map(finding).collect(),
            ..self.explanation
        }
    }
}
