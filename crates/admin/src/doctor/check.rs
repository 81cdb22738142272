//! One check and its outcome, which is also what `-o json` prints.

use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Outcome {
    Ok,
    Warning,
    Unknown,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    /// Absent for a check of the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub check: &'static str,
    pub result: Outcome,
    /// What was found, and the fix if one is needed.
    pub message: String,
}

/// A check's result and message.
pub(super) type Finding = (Outcome, String);

pub(super) fn ok(message: impl Into<String>) -> Finding {
    (Outcome::Ok, message.into())
}

pub(super) fn warning(message: impl Into<String>) -> Finding {
    (Outcome::Warning, message.into())
}

pub(super) fn failed(message: impl Into<String>) -> Finding {
    (Outcome::Failed, message.into())
}

impl Check {
    /// What could not be found out is unknown.
    pub(super) fn new(cluster: Option<&str>, check: &'static str, found: Result<Finding>) -> Self {
        let (result, message) =
            found.unwrap_or_else(|error| (Outcome::Unknown, format!("{error:#}")));
        Self {
            cluster: cluster.map(String::from),
            check,
            result,
            message,
        }
    }
}
