//! Publishes the scheduler's decision, or what a binding waits for in place of one.

use flotilla_api::conditions::{self, SCHEDULED};
use flotilla_api::names::DEFAULT_SCHEDULER;
use flotilla_api::{BindingSpec, BindingStatus, Decision, ResourceBinding};
use jiff::Timestamp;

/// Marks the condition as Flotilla's on a binding that another scheduler places.
const OTHER_SCHEDULER: &str = "OtherScheduler";

#[derive(Debug, PartialEq)]
pub(crate) enum Scheduling {
    /// It has no placement, and goes where other bindings need it.
    Unneeded,
    Elsewhere,
    Suspended,
    Queued,
    Decided(Box<Decision>),
}

impl Scheduling {
    pub(crate) fn of(binding: &ResourceBinding) -> Self {
        let spec = &binding.spec;
        if spec.placement.is_none() {
            return Self::Unneeded;
        }
        if spec.scheduler() != DEFAULT_SCHEDULER {
            return Self::Elsewhere;
        }
        match binding
            .decision()
            .filter(|decision| decision.inputs == spec.scheduling_inputs())
        {
            Some(decision) => Self::Decided(decision.into()),
            None if spec
                .suspension
                .as_ref()
                .is_some_and(|suspension| suspension.scheduling) =>
            {
                Self::Suspended
            }
            None => Self::Queued,
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self, Self::Decided(decision) if decision.failure.is_some())
    }

    /// A failure may leave the earlier shares in place, and those may still add up.
    pub(crate) fn has_placed_everything(&self, spec: &BindingSpec) -> bool {
        let shares = || {
            spec.clusters
                .iter()
                .map(|target| i64::from(target.replicas))
        };
        let replicas = i64::from(spec.replicas);
        match self {
            Self::Queued => false,
            Self::Unneeded | Self::Decided(_) if !self.has_failed() => true,
            _ => shares().sum::<i64>() == replicas || shares().all(|share| share == replicas),
        }
    }

    pub(crate) fn publish(
        &self,
        binding: &ResourceBinding,
        status: &mut BindingStatus,
        now: Timestamp,
    ) {
        let generation = binding.metadata.generation;
        let all = &mut status.conditions;
        match self {
            Self::Unneeded => conditions::remove(all, SCHEDULED),
            Self::Elsewhere => defer(binding, status, now),
            Self::Suspended => {
                let message = "Waits until spec.suspension.scheduling is cleared.";
                conditions::set(
                    all,
                    SCHEDULED,
                    false,
                    "SchedulingSuspended",
                    message,
                    generation,
                    now,
                );
            }
            Self::Queued => {
                conditions::set_unknown(
                    all,
                    SCHEDULED,
                    "Pending",
                    "Waits for the scheduler.",
                    generation,
                    now,
                );
            }
            Self::Decided(decision) => publish_decision(decision, generation, status, now),
        }
    }
}

fn publish_decision(
    decision: &Decision,
    generation: Option<i64>,
    status: &mut BindingStatus,
    now: Timestamp,
) {
    let (reason, message) = match &decision.failure {
        Some(failure) => (failure.reason.name(), failure.message.as_str()),
        None if decision.note.is_empty() => ("Success", "Placed as its policy asks."),
        None => ("Success", decision.note.as_str()),
    };
    let succeeded = decision.failure.is_none();
    conditions::set(
        &mut status.conditions,
        SCHEDULED,
        succeeded,
        reason,
        message,
        generation,
        now,
    );
    status.scheduler_observed_generation = generation.unwrap_or_default();
    status
        .scheduler_observing_affinity_name
        .clone_from(&decision.affinity_name);
    if succeeded {
        // Karmada's clients take a later trigger to be unanswered, and it is by another clock.
        let at = Some(conditions::whole_seconds(decision.at));
        status.last_scheduled_time = at.max(decision.rescheduled_for.clone());
    }
}

/// Speaks for another scheduler only until that one sets the condition itself.
fn defer(binding: &ResourceBinding, status: &mut BindingStatus, now: Timestamp) {
    if conditions::find(&status.conditions, SCHEDULED)
        .is_some_and(|found| found.reason != OTHER_SCHEDULER)
    {
        return;
    }
    let scheduler = binding.spec.scheduler();
    let is_placed = !binding.spec.clusters.is_empty();
    let message = if is_placed {
        format!("Placed by scheduler {scheduler:?}.")
    } else {
        format!(
            "Waits for scheduler {scheduler:?} to fill in spec.clusters; Flotilla's own is {DEFAULT_SCHEDULER:?}."
        )
    };
    let generation = binding.metadata.generation;
    conditions::set(
        &mut status.conditions,
        SCHEDULED,
        is_placed,
        OTHER_SCHEDULER,
        message,
        generation,
        now,
    );
}
