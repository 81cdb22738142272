//! Why a call of a script failed.

use super::budget::Limit;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Exceeded(#[from] Limit),
    /// The text comes from the script, and may quote its input.
    #[error("{0}")]
    Raised(String),
}

impl From<mlua::Error> for Failure {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::MemoryError(_) => Limit::Memory.into(),
            mlua::Error::CallbackError { cause, .. } => Self::from(mlua::Error::clone(&cause)),
            mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
                // mlua appends the traceback to the text, and keeps it nowhere else.
                let cause = message.split("\nstack traceback:").next();
                Self::Raised(cause.unwrap_or_default().to_owned())
            }
            other => Self::Raised(other.to_string()),
        }
    }
}
