//! The status of policies and scripts: whether each can do its job, and if not, why.

mod customization;
mod overrides;
mod propagation;
mod selection;
#[cfg(test)]
mod tests;

use std::time::Duration;

use flotilla_api::{Condition, ReadyStatus, conditions};
use jiff::Timestamp;

pub(crate) use customization::CustomizationStatus;
pub(crate) use overrides::OverrideStatus;
pub(crate) use propagation::PropagationStatus;

/// For a status that follows many objects, each of which may change many times a second.
const PACE: Duration = Duration::from_secs(5);

/// The reason and message of a condition.
#[derive(Clone, Debug, PartialEq)]
struct Finding {
    reason: &'static str,
    message: String,
}

impl Finding {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}

/// Why an object is ready, or why it is not.
type Verdict = Result<Finding, Finding>;

fn set_ready(
    list: &mut Vec<Condition>,
    verdict: &Verdict,
    generation: Option<i64>,
    now: Timestamp,
) {
    let (Ok(finding) | Err(finding)) = verdict;
    conditions::set(
        list,
        conditions::READY,
        verdict.is_ok(),
        finding.reason,
        &finding.message,
        generation,
        now,
    );
}

fn report(
    status: &mut Option<ReadyStatus>,
    verdict: &Verdict,
    generation: Option<i64>,
    now: Timestamp,
) {
    let status = status.get_or_insert_default();
    status.observed_generation = generation.unwrap_or_default();
    set_ready(&mut status.conditions, verdict, generation, now);
}
