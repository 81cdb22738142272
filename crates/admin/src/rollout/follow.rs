//! Follows a rollout step by step, and tells when it has ended.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use flotilla_api::{Reason, ResourceBinding, Revision, RolloutPhase, RolloutStatus, conditions};
use flotilla_client::{Cause, Connection, Failure, Target, Write};
use tokio::time::{Instant, sleep};

use super::workload::Workload;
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
        Ok(Self::of(&Workload::bound(hub, template).await?))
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

/// Gives `show` one step after another, with a short pause between them, until it breaks off.
pub async fn follow(
    hub: &Connection,
    template: &Target,
    mut show: impl FnMut(Step) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (began, mut was_bound, mut question) = (Instant::now(), false, Some(Question::Unasked));
    loop {
        let workload = match Workload::read(hub, template).await {
            Ok(None) if !was_bound && began.elapsed() > TIME_TO_BIND => {
                return Err(bindings::missing(&template.id()));
            }
            // A rollout outlasts a restart of the hub.
            Err(error) if error.downcast_ref().is_some_and(Failure::is_routine) => None,
            read => read?,
        };
        let mut step = workload.as_ref().map(Step::of).unwrap_or_default();
        was_bound |= workload.is_some();
        if let Some((open, workload)) = question.zip(workload).filter(|_| step.has_ended()) {
            question = open.pursue(hub, &workload.binding).await;
            if question.is_some() {
                let message = "Waiting for the controller to confirm that nothing has changed.";
                step.state = (open == Question::Asked).then(|| State::Waiting(message.to_owned()));
            }
        }
        if show(step)?.is_break() {
            return Ok(());
        }
        sleep(wait::POLL).await;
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
    let revision = binding.revision();
    let is_bound = revision.is_none_or(|it| it == Revision::of(template));
    let all = binding.conditions();
    // Such a revision has no rollout, and the record is still that of the one before it.
    let rendered = conditions::find(all, conditions::RENDERED);
    if let Some(refusal) = rendered.filter(|it| it.reason == Reason::RevisionNotKept) {
        return State::Failed(refusal.message.clone());
    }
    let done = match workload.rollout() {
        Some(rollout) if rollout.phase.has_failed() => {
            return State::Failed(rollout.message.clone());
        }
        Some(rollout) if is_approved(rollout, binding) => {
            return State::Waiting(format!("Stage {} is approved.", rollout.stage));
        }
        Some(rollout) if rollout.phase.is_under_way() => {
            return State::Waiting(rollout.message.clone());
        }
        Some(rollout) => rollout.message.clone(),
        None if is_bound && !binding.is_staged() => {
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

/// Whether it still asks for an approval that has just been given.
fn is_approved(rollout: &RolloutStatus, binding: &ResourceBinding) -> bool {
    let requests = binding.rollout_requests().about(rollout);
    rollout.phase == RolloutPhase::AwaitingApproval
        && requests.approved.contains(&rollout.stage)
        && (requests.untried || !rollout.is_held_untried())
}

#[cfg(test)]
mod tests {
    use flotilla_api::RolloutRequests;

    use super::*;

    #[test]
    fn an_approval_is_not_asked_for_again_unless_it_was_for_another_revision() {
        let rollout = RolloutStatus {
            phase: RolloutPhase::AwaitingApproval,
            stage: "production".into(),
            revision: "new".into(),
            ..RolloutStatus::default()
        };
        for (revision, stage, expected) in [
            ("new", "production", true),
            ("new", "canary", false),
            ("old", "production", false),
        ] {
            let mut binding = ResourceBinding::default();
            binding.set_rollout_requests(&RolloutRequests {
                revision: revision.into(),
                approved: vec![stage.into()],
                ..RolloutRequests::default()
            });
            assert_eq!(is_approved(&rollout, &binding), expected);
        }
    }
}
