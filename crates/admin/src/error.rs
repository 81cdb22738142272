//! Why a command failed: a kind for programs, and a message for people.

use std::fmt::Display;

use flotilla_client::{Cause, Failure};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The message gives the cause, and then what helps. It never holds a Secret's value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The options make no sense, whatever state the fleet is in.
    Invalid,
    /// Something that the options name does not exist.
    NotFound,
    /// Going on would do harm or could not work, as things stand.
    Refused,
    /// What was awaited has not happened yet. It still may.
    TimedOut,
    /// A request to the hub or a member failed.
    Request(Cause),
    /// Something failed on this machine, such as writing a file.
    Local,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// Whether a request failed in a way that passes without anyone's help.
    pub(crate) fn is_routine(&self) -> bool {
        matches!(self.kind, ErrorKind::Request(cause) if Failure::new(cause, "").is_routine())
    }

    /// Whether a request failed for this cause.
    pub fn is(&self, cause: Cause) -> bool {
        self.kind == ErrorKind::Request(cause)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(ErrorKind::Request(failure.cause), failure)
    }
}

/// For `map_err`, where an option cannot be read.
pub(crate) fn invalid(cause: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}

/// For `map_err`, where a library on this machine has failed.
pub(crate) fn local(cause: impl Display) -> Error {
    Error::new(ErrorKind::Local, cause)
}

pub(crate) trait Context<T> {
    /// Puts `what` before an error's message, and keeps its kind.
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        let error = |error: Error| Error::new(error.kind, format_args!("{what}: {error}"));
        self.map_err(Into::into).map_err(error)
    }
}

/// An [`Error`] of one [`ErrorKind`], with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

macro_rules! ensure {
    ($holds:expr, $($error:tt)+) => {
        if !$holds {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};
