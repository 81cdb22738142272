//! Whether a binding is well, on its way, or stalled.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::conditions::{
    self, DELETIONS_HELD, FLAPPING, FULLY_APPLIED, HEALTHY, RENDERED, ROLLED_OUT, SCHEDULED,
    WAITING,
};
use crate::{Condition, Health, ResourceBinding};

/// How long a state may last that every workload passes through.
const GRACE: SignedDuration = SignedDuration::from_secs(60);
/// The reasons of `Waiting` under which the template runs as its author expects.
const HARMLESS_WAITS: [&str; 3] = [
    "LazyActivation",
    "PriorityClassMissing",
    "DependencyNotPropagated",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Well,
    /// Nothing is known to be wrong yet.
    Underway(Obstacle),
    Stalled(Obstacle),
}

/// What stands between a binding and healthy copies in all of its clusters.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Obstacle {
    pub reason: StallReason,
    pub message: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum StallReason {
    Terminating,
    Flapping,
    Waiting,
    Suspended,
    NotScheduled,
    NotRendered,
    RolloutFailed,
    NotApplied,
    Unhealthy,
    DeletionsHeld,
}

impl StallReason {
    pub const ALL: [Self; 10] = [
        Self::Terminating,
        Self::Flapping,
        Self::Waiting,
        Self::Suspended,
        Self::NotScheduled,
        Self::NotRendered,
        Self::RolloutFailed,
        Self::NotApplied,
        Self::Unhealthy,
        Self::DeletionsHeld,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Terminating => "Terminating",
            Self::Flapping => "Flapping",
            Self::Waiting => "Waiting",
            Self::Suspended => "Suspended",
            Self::NotScheduled => "NotScheduled",
            Self::NotRendered => "NotRendered",
            Self::RolloutFailed => "RolloutFailed",
            Self::NotApplied => "NotApplied",
            Self::Unhealthy => "Unhealthy",
            Self::DeletionsHeld => "DeletionsHeld",
        }
    }
}

impl ResourceBinding {
    /// A failure is a stall at once. Any other obstacle is one after a minute.
    pub fn progress(&self, now: Timestamp) -> Progress {
        let all = self.status.as_ref().map_or(&[][..], |it| &it.conditions);
        let deletion = self.deletion();
        if deletion.is_none()
            && let Some(progress) = failure(all).map(Progress::Stalled).or_else(|| staged(all))
        {
            return progress;
        }
        match deletion.or_else(|| self.delay(all)) {
            None => Progress::Well,
            Some(it) if now.duration_since(it.since) < GRACE => Progress::Underway(it),
            Some(it) => Progress::Stalled(it),
        }
    }

    /// Whether every cluster that is to have a copy reports it applied and healthy.
    pub fn is_healthy_everywhere(&self) -> bool {
        let Some(status) = &self.status else {
            return false;
        };
        let is_healthy_in = |cluster: &str| {
            let mut reports = status.aggregated_status.iter();
            reports.any(|it| it.cluster_name == cluster && it.health == Health::Healthy)
        };
        let required = self.spec.required_by.iter().flat_map(|it| &it.clusters);
        let mut targets = self.spec.clusters.iter().chain(required);
        conditions::is_true(&status.conditions, FULLY_APPLIED)
            && targets.all(|target| is_healthy_in(&target.name))
    }

    fn deletion(&self) -> Option<Obstacle> {
        let since = self.metadata.deletion_timestamp.as_ref()?.0;
        let finalizers = self.metadata.finalizers.as_deref().unwrap_or_default();
        Some(Obstacle {
            reason: StallReason::Terminating,
            message: format!(
                "Its binding waits for the finalizers {}.",
                finalizers.join(", ")
            ),
            since,
        })
    }

    fn delay(&self, all: &[Condition]) -> Option<Obstacle> {
        let spec = &self.spec;
        let is_needed = spec.required_by.iter().any(|it| !it.clusters.is_empty());
        if spec.placement.is_none() && !is_needed {
            // The workload that will need it is the one that waits.
            return None;
        }
        if conditions::find(all, FULLY_APPLIED).is_none() {
            let created = self.metadata.creation_timestamp.as_ref();
            return Some(Obstacle {
                reason: StallReason::NotApplied,
                message: "No controller has reported on it.".to_owned(),
                since: created.map(|time| time.0).unwrap_or_default(),
            });
        }
        let is_suspended = spec.suspension.as_ref().is_some_and(|suspension| {
            let mut clusters = spec.clusters.iter();
            clusters.any(|target| suspension.covers(&target.name))
        });
        let unapplied = match is_suspended {
            true => StallReason::Suspended,
            false => StallReason::NotApplied,
        };
        [
            (SCHEDULED, StallReason::NotScheduled),
            (FULLY_APPLIED, unapplied),
            (HEALTHY, StallReason::Unhealthy),
        ]
        .into_iter()
        .find_map(|(type_, reason)| {
            let unmet = conditions::find(all, type_).filter(|found| found.status != "True");
            Some(told_by(unmet?, reason))
        })
    }
}

fn failure(all: &[Condition]) -> Option<Obstacle> {
    [
        (FLAPPING, "True", StallReason::Flapping),
        (WAITING, "True", StallReason::Waiting),
        (SCHEDULED, "False", StallReason::NotScheduled),
        (RENDERED, "False", StallReason::NotRendered),
        (DELETIONS_HELD, "True", StallReason::DeletionsHeld),
    ]
    .into_iter()
    .find_map(|(type_, status, reason)| {
        let found = conditions::find(all, type_).filter(|found| found.status == status)?;
        match found.reason.as_str() {
            harmless if HARMLESS_WAITS.contains(&harmless) => None,
            // It ends by itself, within the grace of any other delay.
            conditions::POLICY_DELETED => None,
            "SchedulingSuspended" => Some(told_by(found, StallReason::Suspended)),
            _ => Some(told_by(found, reason)),
        }
    })
}

/// A staged rollout takes as long as its stages say, and fails by its own deadline.
fn staged(all: &[Condition]) -> Option<Progress> {
    let found = conditions::find(all, ROLLED_OUT)?;
    match found.reason.as_str() {
        "Halted" | "RolledBack" => Some(Progress::Stalled(told_by(
            found,
            StallReason::RolloutFailed,
        ))),
        "Paused" => Some(Progress::Stalled(told_by(found, StallReason::Suspended))),
        "Progressing" | "Soaking" | "AwaitingApproval" => {
            Some(Progress::Underway(told_by(found, StallReason::NotApplied)))
        }
        _ => None,
    }
}

fn told_by(condition: &Condition, reason: StallReason) -> Obstacle {
    Obstacle {
        reason,
        message: condition.message.clone(),
        since: condition.last_transition_time.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Placement;

    /// The progress at once and a minute later, of a binding with conditions `Type Status Reason`.
    fn check(said: &[&str], expected: [&str; 2]) {
        let mut binding = ResourceBinding::default();
        binding.spec.placement = Some(Placement::default());
        let all = &mut binding.status.get_or_insert_default().conditions;
        let start = Timestamp::UNIX_EPOCH;
        for text in said {
            let words: Vec<&str> = text.split(' ').collect();
            conditions::set(all, words[0], words[1] == "True", words[2], "", None, start);
        }
        let found = [start, start + GRACE].map(|now| match binding.progress(now) {
            Progress::Well => "well",
            Progress::Underway(_) => "underway",
            Progress::Stalled(obstacle) => obstacle.reason.name(),
        });
        assert_eq!(found, expected, "{said:?}");
    }

    #[test]
    fn a_failure_is_a_stall_at_once_and_a_delay_after_a_minute() {
        let applied = "FullyApplied True x";
        check(&[applied, "Healthy True x"], ["well"; 2]);
        check(&[applied, "Waiting True LazyActivation"], ["well"; 2]);
        check(&[], ["underway", "NotApplied"]);
        check(&["FullyApplied False x"], ["underway", "NotApplied"]);
        check(&[applied, "Healthy False x"], ["underway", "Unhealthy"]);
        check(&[applied, "Waiting True NoPolicy"], ["Waiting"; 2]);
        check(&[applied, "Flapping True x"], ["Flapping"; 2]);
        check(&[applied, "DeletionsHeld True x"], ["DeletionsHeld"; 2]);
        check(
            &["FullyApplied False x", "RolledOut False Soaking"],
            ["underway"; 2],
        );
        check(
            &[applied, "RolledOut False RolledBack"],
            ["RolloutFailed"; 2],
        );
        check(&["Scheduled False x"], ["NotScheduled"; 2]);
        check(&["Scheduled False SchedulingSuspended"], ["Suspended"; 2]);
        check(
            &["FullyApplied False x", "Rendered False x"],
            ["NotRendered"; 2],
        );
    }

    #[test]
    fn a_dependency_that_no_cluster_needs_yet_is_not_stalled() {
        let binding = ResourceBinding::default();
        assert_eq!(binding.progress(Timestamp::MAX), Progress::Well);
    }
}
