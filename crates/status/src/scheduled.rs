//! Publishes the scheduler's decision, or what a binding waits for in place of one.

use flotilla_api::conditions::{self, SCHEDULED, Writer};
use flotilla_api::names::DEFAULT_SCHEDULER;
use flotilla_api::{BindingSpec, BindingStatus, Decision, Reason, ResourceBinding};
use jiff::Timestamp;

/// Where a binding stands with the scheduler.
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
        let told = match self {
            Self::Unneeded => return conditions::remove(&mut status.conditions, SCHEDULED),
            Self::Elsewhere => for_another_scheduler(binding),
            Self::Suspended => {
                let message = "Waits until spec.suspension.scheduling is cleared.";
                Some((Some(false), Reason::SchedulingSuspended, message.into()))
            }
            Self::Queued => Some((None, Reason::Pending, "Waits for the scheduler.".into())),
            Self::Decided(decision) => {
                status.scheduler_observed_generation =
                    binding.metadata.generation.unwrap_or_default();
                (status.scheduler_observing_affinity_name).clone_from(&decision.affinity_name);
                if decision.failure.is_none() {
                    // Karmada's clients take a later trigger to be unanswered, and it is by another clock.
                    let at = Some(conditions::whole_seconds(decision.at));
                    status.last_scheduled_time = at.max(decision.rescheduled_for.clone());
                }
                Some(outcome(decision))
            }
        };
        if let Some((met, reason, message)) = told {
            let mut writer = Writer::new(&mut status.conditions, binding.metadata.generation, now);
            writer.set(SCHEDULED, met, reason, &message);
        }
    }
}

fn outcome(decision: &Decision) -> (Option<bool>, Reason, String) {
    match (&decision.failure, decision.note.as_str()) {
        (Some(failure), _) => (Some(false), failure.reason.into(), failure.message.clone()),
        (None, "") => (
            Some(true),
            Reason::Success,
            "Placed as its policy asks.".into(),
        ),
        (None, note) => (Some(true), Reason::Success, note.into()),
    }
}

/// Speaks for another scheduler only until that one sets the condition itself.
fn for_another_scheduler(binding: &ResourceBinding) -> Option<(Option<bool>, Reason, String)> {
    let told = conditions::find(binding.conditions(), SCHEDULED);
    if told.is_some_and(|it| it.reason != Reason::OtherScheduler) {
        return None;
    }
    let scheduler = binding.spec.scheduler();
    let (met, message) = match binding.spec.clusters.is_empty() {
        false => (Some(true), format!("Placed by scheduler {scheduler:?}.")),
        true => (
            Some(false),
            format!(
                "Waits for scheduler {scheduler:?} to fill in spec.clusters; Flotilla's own is {DEFAULT_SCHEDULER:?}."
            ),
        ),
    };
    Some((met, Reason::OtherScheduler, message))
}
