//! Why a request failed, in words that are safe to log and to publish.

use std::time::Duration;

/// Servers quote whole specs in their messages. The cause is at the start or at the end.
const MESSAGE_CHARS: usize = 700;

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// The paths of the fields that a refusal gives as its causes, such as `spec.ports[0].name`.
    /// Empty unless it gives one for every cause.
    pub fields: Box<[String]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// No answer came. A write may or may not have happened.
    Unreachable,
    /// The server asked to be tried again after this long.
    Busy(Duration),
    Unauthorized,
    Forbidden,
    /// A Status says that this very object does not exist.
    NotFound,
    NamespaceMissing,
    /// Discovery shows that the server does not serve the kind, which says nothing about the object.
    KindMissing,
    /// A precondition failed, or the name is taken: what the writer knew was out of date.
    Conflict,
    /// The resource version that a list or watch started from is gone.
    Expired,
    /// The server refused a write, and named a field as the cause.
    InvalidField,
    /// No one answer has this cause. It is concluded when an update ends in [`Cause::InvalidField`],
    /// and a dry run creates the same object.
    Immutable,
    Invalid,
    /// An answer with this HTTP code that proves nothing, such as a gateway's page.
    Unclear(u16),
    /// The server is not the member that joined.
    WrongCluster,
    Other,
}

impl Failure {
    pub fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self {
            cause,
            message: one_line(message.as_ref()),
            fields: Box::default(),
        }
    }

    /// Whether this is part of normal operation, and passes without anyone's help.
    pub fn is_routine(&self) -> bool {
        use Cause::{Busy, Conflict, Expired, NotFound, Unreachable};
        matches!(
            self.cause,
            Unreachable | Busy(_) | NotFound | Conflict | Expired
        )
    }

    /// An answer that cannot be understood. Its body is not quoted, as a page may repeat the request.
    pub fn unclear(code: u16) -> Self {
        let message = format!(
            "the answer (HTTP {code}) is not what a working Kubernetes API server gives: check the server, and any proxy or gateway before it"
        );
        Self::new(Cause::Unclear(code), message)
    }

    /// An answer that claims success, and is not what was asked for.
    pub(crate) fn garbled() -> Self {
        Self::unclear(200)
    }
}

/// Reads the JSON of an answer that claims success.
pub(crate) fn decode<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|_| Failure::garbled())
}

fn one_line(text: &str) -> String {
    let mut chars = Vec::from_iter(text.replace(char::is_control, " ").chars());
    if chars.len() > MESSAGE_CHARS {
        let middle = MESSAGE_CHARS / 2..chars.len() - MESSAGE_CHARS / 2;
        chars.splice(middle, " ... ".chars());
    }
    String::from_iter(chars)
}
