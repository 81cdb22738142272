//! One look at one key: plan, do what the plan asks, and plan again until it asks for nothing.
//!
//! It does no I/O itself, so the engine and the simulation run the very same steps.

use std::collections::BTreeMap;
use std::mem::{discriminant, take};
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;
use jiff::Timestamp;

use super::view::Pass;
use crate::{
    Action, Attempt, Cause, Controller, Event, Failure, Kind, Load, Memo, Object, Plan, Site,
    Store, Target, TaskId, Unknown, View, Write,
};

/// Above the longest chain of dependent steps that a planner has. Reaching it only yields.
const PASSES: u32 = 24;

/// A request for the server's own word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Get(Target),
    /// The metadata of a kind's objects in one namespace or, given none, in all.
    List {
        site: Site,
        kind: Kind,
        namespace: String,
    },
    Select(Selection),
}

impl Read {
    pub fn site(&self) -> &Site {
        match self {
            Self::Get(target) => &target.site,
            Self::List { site, .. } => site,
            Self::Select(selection) => &selection.site,
        }
    }
}

/// Whole objects of a kind, in one request. It may miss some, so it proves no absence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub site: Site,
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
    /// A label selector, in the API's syntax.
    pub labels: String,
    /// A field selector: `path=value` pairs, separated by commas.
    pub fields: String,
    /// With none, the server answers from its cache, which may be a moment behind.
    pub limit: Option<usize>,
}

impl Selection {
    pub fn all(site: &Site, kind: &Kind, namespace: &str) -> Self {
        Self {
            site: site.clone(),
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            labels: String::new(),
            fields: String::new(),
            limit: None,
        }
    }
}

pub type Answer = Result<Vec<Arc<Object>>, Failure>;

/// A write, and what came of it. A deletion may answer with no object.
#[derive(Debug)]
pub struct Outcome {
    pub write: Write,
    pub result: Result<Option<Arc<Object>>, Failure>,
}

/// What the driver of a round is to do next.
#[derive(Debug)]
pub enum Step {
    Read(Vec<Read>),
    Write(Vec<Write>),
    Rest(Rest),
}

/// How a round ended. If [`Store::is_stale`] then holds, the task must run again at once.
#[derive(Debug, Default)]
pub struct Rest {
    /// Something failed, so it must run again after a backoff.
    pub failure: Option<Failure>,
    pub recheck: Option<Timestamp>,
    pub warnings: Vec<Event>,
    /// It must run again once its tenant's deliveries are through. See [`View::give_way`].
    pub gave_way: bool,
    pub(crate) wrote: bool,
    /// The least time until it runs again, for a driver that has found it costly.
    pub(crate) breather: Duration,
}

pub struct Round {
    task: TaskId,
    controller: Arc<dyn Controller>,
    key: Arc<ObjectId>,
    memo: Memo,
    answers: BTreeMap<Read, Answer>,
    outcomes: Vec<Outcome>,
    passes: u32,
    load: Load,
    gave_way: bool,
}

impl Round {
    /// `None` for a task that has been forgotten.
    pub fn start(store: &Store, task: TaskId) -> Option<Self> {
        let (controller, key, _) = store.describe(task)?;
        let memo = store.with_tasks(|tasks| Some(take(&mut tasks.get(task)?.memo)))?;
        let (answers, outcomes) = Default::default();
        Some(Self {
            task,
            controller: controller.clone(),
            key,
            memo,
            answers,
            outcomes,
            passes: 0,
            load: Load::Calm,
            gave_way: false,
        })
    }

    /// Tells the planner how much is queueing for its tenant.
    pub fn under(self, load: Load) -> Self {
        Self { load, ..self }
    }

    pub fn controller(&self) -> &'static str {
        self.controller.name()
    }

    pub(crate) fn may_run_long(&self) -> bool {
        self.controller.may_run_long()
    }

    pub fn step(&mut self, store: &Store, now: Timestamp) -> Step {
        self.passes += 1;
        let (planned, reads) = self.pass(store, now);
        if self.passes > PASSES {
            return self.rest(
                store,
                Plan::idle(),
                Some(Failure::new(Cause::Conflict, "did not settle")),
            );
        }
        if !reads.is_empty() {
            return Step::Read(reads);
        }
        if !matches!(planned, Err(Unknown::Pending)) || self.gave_way {
            store.with_tasks(|tasks| tasks.get(self.task).map(|task| task.found_at = None));
        }
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(Unknown::Pending) => return self.rest(store, Plan::idle(), None),
            Err(Unknown::Failed(failure)) => return self.rest(store, Plan::idle(), Some(failure)),
        };
        let (repeats, fresh): (Vec<_>, Vec<_>) = take(&mut plan.writes)
            .into_iter()
            .partition(|write| self.was_tried(write));
        if fresh.is_empty() {
            // A deletion shows in the cache only when the watch brings it, which wakes the key.
            let is_deletion = |write: &Write| matches!(write.action, Action::Delete { .. });
            let stuck = Failure::new(Cause::Conflict, "a write had no effect");
            let failure = (!repeats.iter().all(is_deletion)).then_some(stuck);
            return self.rest(store, plan, failure);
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
        self.outcomes.push(outcome);
    }

    /// Runs the planner once, and returns its plan and the live reads that it lacks.
    pub(super) fn pass(
        &mut self,
        store: &Store,
        now: Timestamp,
    ) -> (Result<Plan, Unknown>, Vec<Read>) {
        // An answer may be older than the change that woke the task. Then the wake-up stands.
        if self.answers.is_empty() {
            store.with_tasks(|tasks| tasks.get(self.task).map(|task| task.stale = false));
        }
        let (answers, outcomes) = (&self.answers, self.outcomes.as_slice());
        let (topics, asked, gave_way) = Default::default();
        let pass = Pass {
            store,
            task: self.task,
            now,
            answers,
            outcomes,
            topics,
            asked,
            load: self.load,
            gave_way,
        };
        let view = View::new(&pass);
        let may_run = if self.controller.needs_installation() {
            view.is_installed()
        } else {
            Ok(true)
        };
        let planned = may_run.and_then(|may_run| {
            if may_run {
                self.controller.plan(&self.key, view, &mut self.memo)
            } else {
                Ok(Plan::idle())
            }
        });
        store.with_tasks(|tasks| tasks.keep_only(self.task, pass.topics.take()));
        self.gave_way = pass.gave_way.get();
        // A planner that reads one thing and then another relies on that order. An answer left
        // over from an earlier line of reasoning would break it.
        let mut asked = pass.asked.take();
        self.answers.retain(|read, _| asked.remove(read));
        (planned, asked.into_iter().collect())
    }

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

    fn rest(&mut self, store: &Store, plan: Plan, failure: Option<Failure>) -> Step {
        let mut failed_reads = self
            .answers
            .values()
            .filter_map(|answer| answer.as_ref().err());
        let is_superseded = |index: usize, failed: &Outcome| {
            self.outcomes[index..].iter().skip(1).any(|later| {
                later.write.attempt == Attempt::Fallback
                    && later.write.target == failed.write.target
            })
        };
        let failure = (self.outcomes.iter().enumerate().rev())
            .filter(|(index, tried)| !is_superseded(*index, tried))
            .find_map(|(_, tried)| describe_failure(tried))
            .or(failure)
            .or_else(|| failed_reads.find(|failure| !is_an_answer(failure)).cloned());
        store.with_tasks(|tasks| {
            let Some(task) = tasks.get(self.task) else {
                return;
            };
            task.memo = take(&mut self.memo);
            if plan.gone && !task.stale && failure.is_none() {
                tasks.forget(self.task);
            }
        });
        Step::Rest(Rest {
            failure,
            recheck: plan.recheck,
            warnings: plan.warnings,
            gave_way: self.gave_way,
            wrote: self.outcomes.iter().any(|tried| tried.result.is_ok()),
            breather: Duration::ZERO,
        })
    }
}

fn describe_failure(Outcome { write, result }: &Outcome) -> Option<Failure> {
    let failure = result.as_ref().err()?;
    if write.attempt == Attempt::Probe || (write.is_optional && failure.cause == Cause::Forbidden) {
        return None;
    }
    let message = format!("cannot {} {}: {failure}", write.action.verb(), write.target);
    Some(Failure {
        cause: failure.cause,
        message,
    })
}

fn is_an_answer(failure: &Failure) -> bool {
    matches!(
        failure.cause,
        Cause::NotFound | Cause::NamespaceMissing | Cause::KindMissing
    )
}
