//! Follows a rollout step by step, and tells when it has ended.

use std::time::Duration;

use flotilla_api::{Reason, ResourceBinding, Revision, RolloutStatus, conditions};
use flotilla_client::{Cause, Connection, Target, Write};
use tokio::time::{Instant, sleep};

use super::workload::Workload;
use crate::error::Result;
use crate::{bindings, wait};

/// How long a template that has just been applied gets to be bound. A policy that comes in the same
/// apply, and a detector that is busy, take less.
const TIME_TO_BIND: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub enum State {
    Waiting(String),
    Done(String),
    Failed(String),
}

#[derive(Default)]
pub struct Step {
    /// `None` while there is nothing to say.
    pub state: Option<State>,
    /// What the binding records.
    pub rollout: Option<RolloutStatus>,
    /// Whether that record answers the latest edit and the latest request.
    pub is_current: bool,
}

impl Step {
    /// How it stands now, with no waiting and no write.
    pub async fn now(hub: &Connection, template: &Target) -> Result<Self> {
        let workload = Workload::read(hub, template).await?;
        Ok(Self::of(
            &workload.ok_or_else(|| bindings::missing(&template.id()))?,
        ))
    }

    fn of(workload: &Workload) -> Self {
        Self {
            state: Some(state_of(workload)),
            rollout: workload.binding.rollout().cloned(),
            is_current: workload.rollout().is_some(),
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, Some(State::Done(_) | State::Failed(_)))
    }
}

pub struct Follower<'a> {
    hub: &'a Connection,
    template: &'a Target,
    /// `None` before the first step.
    began: Option<Instant>,
    was_bound: bool,
    /// `None` once it is settled.
    question: Option<Question>,
}

impl<'a> Follower<'a> {
    pub fn new(hub: &'a Connection, template: &'a Target) -> Self {
        Self {
            hub,
            template,
            began: None,
            was_bound: false,
            question: Some(Question::Unasked),
        }
    }

    /// The first comes at once, and each later one after a short pause.
    pub async fn next_step(&mut self) -> Result<Step> {
        if self.began.is_some() {
            sleep(wait::POLL).await;
        }
        let began = *self.began.get_or_insert_with(Instant::now);
        let workload = match Workload::read(self.hub, self.template).await {
            Ok(Some(workload)) => workload,
            Ok(None) if self.was_bound || began.elapsed() <= TIME_TO_BIND => {
                return Ok(Step::default());
            }
            Ok(None) => return Err(bindings::missing(&self.template.id())),
            // A rollout outlasts a restart of the hub.
            Err(error) if error.is_routine() => return Ok(Step::default()),
            Err(error) => return Err(error),
        };
        self.was_bound = true;
        let mut step = Step::of(&workload);
        if let Some(open) = self.question.filter(|_| step.has_ended()) {
            self.question = open.pursue(self.hub, &workload.binding).await;
            if self.question.is_some() {
                let message = "Waiting for the controller to confirm that nothing has changed.";
                step.state = (open == Question::Asked).then(|| State::Waiting(message.to_owned()));
            }
        }
        Ok(step)
    }
}

/// A change to an override, a dependency or a Cluster shows on the binding only once the controller
/// has come to it. So a rollout that has ended counts only after the controller has answered this.
#[derive(Clone, Copy, PartialEq)]
enum Question {
    Unasked,
    Asked,
}

impl Question {
    /// `None` once it is answered, or if it cannot be.
    async fn pursue(self, hub: &Connection, binding: &ResourceBinding) -> Option<Self> {
        let is_followed = binding.claim().is_some() && !binding.spec.clusters.is_empty();
        let rollout = binding.rollout().filter(|_| is_followed)?;
        let mut requests = binding.rollout_requests();
        if self == Self::Asked {
            return (rollout.answered != requests.asked).then_some(self);
        }
        requests.asked = rollout.answered.wrapping_add(1);
        let mut after = binding.clone();
        after.set_rollout_requests(&requests);
        let Some(write) = Write::update(binding, &after) else {
            return Some(Self::Asked);
        };
        match hub.perform(&write).await {
            Ok(_) => Some(Self::Asked),
            Err(failure) => (failure.cause == Cause::Conflict).then_some(self),
        }
    }
}

fn state_of(workload: &Workload) -> State {
    let Workload { template, binding } = workload;
    let is_bound = binding
        .revision()
        .is_none_or(|it| it == Revision::of(template));
    let is_staged = binding.is_staged();
    let all = binding.conditions();
    // Such a revision has no rollout, and the record is still that of the one before it.
    if let Some(refusal) = all
        .iter()
        .find(|it| it.reason == Reason::RevisionNotKept && it.type_ == conditions::RENDERED)
    {
        return State::Failed(refusal.message.clone());
    }
    let done = match workload.rollout() {
        Some(rollout) if rollout.phase.has_failed() => {
            return State::Failed(rollout.message.clone());
        }
        Some(rollout) if rollout.phase.is_under_way() => {
            return State::Waiting(rollout.message.clone());
        }
        Some(rollout) => rollout.message.clone(),
        None if is_bound && !is_staged => {
            "Its policy has no stages, and every cluster has it.".to_owned()
        }
        None => {
            return State::Waiting("Waiting for the latest change to be scheduled.".to_owned());
        }
    };

    // What goes out at once, such as a first placement, has yet to show that it works.
    let healthy = conditions::find(all, conditions::HEALTHY)
        .filter(|it| it.observed_generation == binding.metadata.generation);
    let status = &template["status"];
    let mut of_template = status["conditions"].as_array().into_iter().flatten();
    // After the first rollout, the template may still be telling of an earlier one's failure.
    let is_overdue = workload.rollout().is_none_or(|it| it.number == 1)
        && status["observedGeneration"] == template["metadata"]["generation"]
        && of_template.any(|it| it["reason"] == "ProgressDeadlineExceeded");
    match healthy {
        Some(healthy) if healthy.status == "True" => State::Done(done),
        Some(healthy) if is_overdue => State::Failed(format!(
            "it has passed its progress deadline: {}",
            healthy.message
        )),
        Some(healthy) => {
            State::Waiting(format!("Waiting for it to be healthy: {}", healthy.message))
        }
        None => State::Waiting("Waiting for the clusters to report.".to_owned()),
    }
}
