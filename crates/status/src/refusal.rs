//! Remembers a status that the hub did not take, so that it is not sent again at once.

use jiff::{SignedDuration, Timestamp};

const RETRY: SignedDuration = SignedDuration::from_secs(30);

#[derive(PartialEq)]
pub(crate) struct Refusal {
    /// A digest of what the status was made from.
    inputs: String,
    /// The hub's words, and when to try again.
    error: Option<(String, Timestamp)>,
}

impl Refusal {
    pub(crate) fn outright(inputs: &str, message: String, now: Timestamp) -> Self {
        Self {
            inputs: inputs.to_owned(),
            error: Some((message, now + RETRY)),
        }
    }

    /// The hub took the write and dropped fields from it, as it always will.
    pub(crate) fn in_part(inputs: &str) -> Self {
        Self {
            inputs: inputs.to_owned(),
            error: None,
        }
    }

    /// Whether a status made from these inputs is to be held back.
    pub(crate) fn holds(&self, inputs: &str, now: Timestamp) -> bool {
        self.inputs == inputs && self.retry_at().is_none_or(|at| now < at)
    }

    pub(crate) fn retry_at(&self) -> Option<Timestamp> {
        self.error.as_ref().map(|(_, at)| *at)
    }

    /// It outlasts the hold, so that the binding's condition does not come and go with each retry.
    pub(crate) fn message(&self) -> Option<String> {
        self.error.as_ref().map(|(message, _)| message.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_told_and_retried_and_dropped_fields_are_neither() {
        let (now, later) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH + RETRY);
        let error = Refusal::outright("a", "invalid".into(), now);
        assert!(error.holds("a", now) && !error.holds("a", later) && !error.holds("b", now));
        assert_eq!(error.message().as_deref(), Some("invalid"));
        let dropped = Refusal::in_part("a");
        assert!(dropped.holds("a", later) && !dropped.holds("b", now));
        assert_eq!(dropped.message(), None);
    }
}
