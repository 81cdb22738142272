//! The conditions that policies and scripts have in common.

use std::time::Duration;

use flotilla_api::{Condition, Reason, conditions};
use jiff::Timestamp;

/// The least time between two plans that each read thousands of objects, any of which wakes them.
pub(super) const PACE: Duration = Duration::from_secs(5);

/// Present while a policy has a setting that is accepted and has no effect.
const FIELDS_IGNORED: &str = "FieldsIgnored";

/// Why an object is Ready, or why it is not.
pub(super) struct Finding {
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl Finding {
    pub(super) fn new(reason: Reason, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { reason, message }
    }

    /// Sets `Ready` by this finding, and `FieldsIgnored` if any are `ignored`.
    pub(super) fn write(
        self,
        ignored: &[String],
        list: &mut Vec<Condition>,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        use Reason::{Matched, NotActedOn, PartlyMatched, Valid};
        let mut writer = conditions::Writer::new(list, generation, now);
        let is_ready = matches!(self.reason, Valid | Matched | PartlyMatched);
        writer.set(conditions::READY, is_ready, self.reason, &self.message);
        let message = format!("these settings have no effect: {}", ignored.join(", "));
        let cause = (!ignored.is_empty()).then_some((NotActedOn, message));
        writer.set_or_remove(FIELDS_IGNORED, true, cause);
    }
}
