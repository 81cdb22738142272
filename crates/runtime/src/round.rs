//! One look at one key: plan, do what the plan asks, and plan again until it asks for nothing.
//!
//! It does no I/O itself, so the engine and the model run the very same steps.

use std::collections::BTreeMap;
use std::mem::{discriminant, take};
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;
use jiff::Timestamp;

use crate::caches::Reader;
use crate::pacing::{Hold, Pacing};
use crate::view::Pass;
use crate::{
    Action, Answer, Attempt, Cause, Controller, Event, Failure, Load, Memo, News, Outcome, Plan,
    Read, Site, Store, TaskId, Unknown, View, Write,
};

/// Above the longest chain of dependent steps that a planner has. Reaching it only yields.
const PASSES: u32 = 24;

/// What the driver of a round is to do next.
#[derive(Debug)]
pub enum Step {
    Read(Vec<Read>),
    Write(Vec<Write>),
    Rest(Rest),
}

/// How a round ended, which the driver passes on to [`Queue::finish`](crate::Queue::finish).
#[derive(Debug, Default)]
pub struct Rest {
    /// Something failed, so it must run again after a backoff.
    pub failure: Option<Failure>,
    pub recheck: Option<Timestamp>,
    pub warnings: Vec<Event>,
    /// A status is not due yet. `recheck` is no later than it will be.
    pub holds_a_status: bool,
    /// That status is due sooner if this load passes.
    pub waits_behind: Option<Load>,
    /// The least time until it runs again, for a driver that has found it costly.
    pub cooldown: Duration,
}

pub struct Round {
    task: TaskId,
    controller: Arc<dyn Controller>,
    key: Arc<ObjectId>,
    memo: Memo,
    pacing: Pacing,
    load: Load,
    answers: BTreeMap<Read, Answer>,
    outcomes: Vec<Outcome>,
    passes: u32,
    /// What holds back the status of the last pass.
    hold: Option<Hold>,
    /// When the last pass was allowed a status that counts against its rate, until that is written.
    allowed_at: Option<Timestamp>,
}

impl Round {
    /// `None` for a task that has been forgotten.
    pub fn start(store: &Store, id: TaskId) -> Option<Self> {
        store.caches.with_tasks(|tasks| {
            let task = tasks.get(id)?;
            Some(Self {
                task: id,
                controller: store.controllers.get(task.controller)?.clone(),
                key: task.key.clone(),
                memo: take(&mut task.memo),
                pacing: task.pacing,
                load: Load::Calm,
                answers: BTreeMap::new(),
                outcomes: Vec::new(),
                passes: 0,
                hold: None,
                allowed_at: None,
            })
        })
    }

    /// Tells the planner how much is queueing for its tenant.
    #[must_use]
    pub fn under(self, load: Load) -> Self {
        Self { load, ..self }
    }

    pub fn controller(&self) -> &'static str {
        self.controller.name()
    }

    pub(crate) fn may_run_long(&self, store: &Store) -> bool {
        store.has_user_code() || self.controller.may_run_long(&self.key, &store.caches)
    }

    pub fn step(&mut self, store: &Store, now: Timestamp) -> Step {
        let answered = self.answers.len();
        let (planned, reads) = self.pass(store, now);
        // Reads that only add to the earlier ones are progress, and may be one for each cluster.
        if reads.is_empty() || self.answers.len() < answered {
            self.passes += 1;
        }
        if self.passes > PASSES {
            let failure = Failure::new(Cause::Conflict, "did not settle");
            return self.rest(store, None, Some(failure));
        }
        if !reads.is_empty() {
            return Step::Read(reads);
        }
        if !matches!(planned, Err(Unknown::Pending)) {
            store
                .caches
                .with_tasks(|tasks| tasks.get(self.task).map(|task| task.found_at = None));
        }
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(Unknown::Pending) => return self.rest(store, None, None),
            Err(Unknown::Failed(failure)) => return self.rest(store, None, Some(failure)),
        };
        let (repeats, fresh): (Vec<_>, Vec<_>) = take(&mut plan.writes)
            .into_iter()
            .partition(|write| self.was_tried(write));
        if fresh.is_empty() {
            // A deletion shows in the cache only when the watch brings it, which wakes the key.
            let is_deletion = |write: &Write| matches!(write.action, Action::Delete { .. });
            let stuck = Failure::new(Cause::Conflict, "a write had no effect");
            let failure = (!repeats.iter().all(is_deletion)).then_some(stuck);
            return self.rest(store, Some(plan), failure);
        }
        self.answers.clear();
        Step::Write(fresh)
    }

    pub fn answer(&mut self, read: Read, answer: Answer) {
        self.answers.insert(read, answer);
    }

    pub fn record(&mut self, store: &Store, outcome: Outcome) {
        if let Ok(Some(object)) = &outcome.result
            && !matches!(
                outcome.write.action,
                Action::DryRun(_) | Action::DryRunCreate(_)
            )
        {
            store.written(&outcome.write.target.site, object);
        }
        if let (Action::PatchStatus(patch), Ok(_)) = (&outcome.write.action, &outcome.result)
            && let Some(now) = self.allowed_at.take()
        {
            self.pacing.wrote(patch.to_string().len(), now);
        }
        self.outcomes.push(outcome);
    }

    /// Runs the planner once, and returns its plan and the live reads that it lacks.
    pub fn pass(&mut self, store: &Store, now: Timestamp) -> (Result<Plan, Unknown>, Vec<Read>) {
        let (controller, key) = (self.controller.clone(), self.key.clone());
        let mut memo = take(&mut self.memo);
        let (mut planned, reads) = self.look(store, now, |view| {
            if controller.needs_installation() && !(store.conventions.is_installed)(view)? {
                return Ok(Plan::idle());
            }
            watch_lost_races(view);
            controller.plan(&key, view, &mut memo)
        });
        self.memo = memo;
        if let (Ok(plan), Some(hold)) = (&mut planned, self.hold) {
            plan.recheck_at(hold.until);
        }
        (planned, reads)
    }

    /// Like [`Round::pass`], with any function of a view in place of the planner.
    pub fn look<T>(
        &mut self,
        store: &Store,
        now: Timestamp,
        look: impl FnOnce(View<'_>) -> T,
    ) -> (T, Vec<Read>) {
        // An answer may be older than the change that woke the task. Then the wake-up stands.
        if self.answers.is_empty() {
            store
                .caches
                .with_tasks(|tasks| tasks.get(self.task).map(|task| task.stale = false));
        }
        let (task, topics) = (self.task, Vec::new());
        let pass = Pass {
            caches: &store.caches,
            started: store.started,
            agent: store.agent.as_deref(),
            now,
            load: self.load,
            pacing: self.pacing,
            answers: &self.answers,
            outcomes: &self.outcomes,
            reader: Reader { task, topics }.into(),
            asked: Default::default(),
            news: Default::default(),
            report: Default::default(),
        };
        let result = look(View::new(&pass));
        store
            .caches
            .with_tasks(|tasks| tasks.keep_only(task, pass.reader.into_inner().topics));
        (self.hold, self.allowed_at) = match pass.report.get() {
            None | Some((News::Urgent, _)) => (None, None),
            Some((_, None)) => (None, Some(now)),
            Some((_, hold)) => (hold, None),
        };
        // A planner that reads one thing and then another relies on that order. An answer left
        // over from an earlier line of reasoning would break it.
        let mut asked = pass.asked.into_inner();
        self.answers.retain(|read, _| asked.remove(read));
        (result, asked.into_iter().collect())
    }

    /// A write that was refused is not tried again in this round, even with another body, unless it
    /// lost a race or the planner has a fallback.
    fn was_tried(&self, write: &Write) -> bool {
        self.outcomes
            .iter()
            .filter(|tried| tried.write.target == write.target)
            .any(|tried| {
                let (before, now) = (&tried.write.action, &write.action);
                match &tried.result {
                    Err(failure)
                        if failure.cause != Cause::Conflict
                            && write.attempt != Attempt::Fallback =>
                    {
                        discriminant(before) == discriminant(now)
                    }
                    _ => before == now,
                }
            })
    }

    /// What the round is to be retried for: the last write that failed, else the plan's own
    /// failure, else a read that failed.
    fn failure(&self, of_the_plan: Option<Failure>) -> Option<Failure> {
        let is_superseded = |index: usize, failed: &Outcome| {
            self.outcomes[index..].iter().skip(1).any(|later| {
                later.write.attempt == Attempt::Fallback
                    && later.write.target == failed.write.target
            })
        };
        let mut of_reads = self.answers.values().filter_map(|it| it.as_ref().err());
        (self.outcomes.iter().enumerate().rev())
            .filter(|(index, tried)| !is_superseded(*index, tried))
            .find_map(|(_, tried)| describe_failure(tried))
            .or(of_the_plan)
            .or_else(|| of_reads.find(|failure| !is_an_answer(failure)).cloned())
    }

    /// `plan` is `None` if the planner could not come to one.
    fn rest(&mut self, store: &Store, plan: Option<Plan>, failure: Option<Failure>) -> Step {
        let (failure, hold) = (self.failure(failure), self.hold.filter(|_| plan.is_some()));
        // A status that could not be made or written keeps the time that it has waited.
        if hold.is_some() || (plan.is_some() && failure.is_none()) {
            self.pacing.rest(hold);
        }
        let plan = plan.unwrap_or_default();
        store.caches.with_tasks(|tasks| {
            let Some(task) = tasks.get(self.task) else {
                return;
            };
            (task.memo, task.pacing) = (take(&mut self.memo), self.pacing);
            if plan.gone && !task.stale && failure.is_none() {
                tasks.forget(self.task);
            }
        });
        Step::Rest(Rest {
            failure,
            recheck: plan.recheck,
            warnings: plan.warnings,
            holds_a_status: hold.is_some(),
            waits_behind: hold.and_then(|hold| hold.behind),
            cooldown: Duration::ZERO,
        })
    }
}

/// A write that lost a race can be made again once the cache has the winner's. That may have changed
/// only a status, which would not wake a planner that reads the spec.
fn watch_lost_races(view: View<'_>) {
    for Outcome { write, result } in view.outcomes() {
        let has_lost = result.as_ref().is_err_and(|it| it.cause == Cause::Conflict);
        if has_lost && write.target.site == Site::Hub {
            view.if_watched(&write.target.id());
        }
    }
}

fn describe_failure(Outcome { write, result }: &Outcome) -> Option<Failure> {
    let failure = result.as_ref().err()?;
    if write.attempt == Attempt::Probe || (write.is_optional && failure.cause == Cause::Forbidden) {
        return None;
    }
    let message = format!("cannot {} {}: {failure}", write.action.verb(), write.target);
    Some(Failure {
        message,
        ..failure.clone()
    })
}

fn is_an_answer(failure: &Failure) -> bool {
    matches!(
        failure.cause,
        Cause::NotFound | Cause::NamespaceMissing | Cause::KindMissing
    )
}
