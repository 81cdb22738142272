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
pub(crate) use selection::nearest;

/// For a status that follows many objects, each of which may change many times a second.
const PACE: Duration = Duration::from_secs(5);

/// Present while a policy has a setting that is accepted and has no effect.
const FIELDS_IGNORED: &str = "FieldsIgnored";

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

fn set_ignored(
    list: &mut Vec<Condition>,
    fields: &[String],
    generation: Option<i64>,
    now: Timestamp,
) {
    if fields.is_empty() {
        conditions::remove(list, FIELDS_IGNORED);
    } else {
        let message = format!("these settings have no effect: {}", fields.join(", "));
        conditions::set(
            list,
            FIELDS_IGNORED,
            true,
            "NotActedOn",
            message,
            generation,
            now,
        );
    }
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
