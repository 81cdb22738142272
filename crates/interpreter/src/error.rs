//! Why an object could not be interpreted.

use crate::Operation;

/// A failure to interpret one object. It never holds the content of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{}{operation}: {problem}", Error::script_prefix(.customization))]
    Script {
        customization: String,
        operation: Operation,
        problem: String,
    },
    #[error("{path} must be {expected}")]
    Field {
        path: String,
        expected: &'static str,
    },
    #[error(
        "its replicas are divided, and their count is no longer known: restore the field or the script that gave it, or make the policy Duplicated"
    )]
    CountLost,
    #[error(transparent)]
    Amount(#[from] flotilla_api::InvalidAmount),
    #[error("JSONPath {template:?}: {problem}")]
    JsonPath { template: String, problem: String },
}

impl Error {
    /// How every error of one customization's scripts begins. A condition has no field for that
    /// name, so the customization's status finds its failures by this. Nothing acts on them.
    pub fn script_prefix(customization: &str) -> String {
        format!("ResourceInterpreterCustomization {customization}: ")
    }

    pub(crate) fn field(path: impl Into<String>, expected: &'static str) -> Self {
        Self::Field {
            path: path.into(),
            expected,
        }
    }
}
