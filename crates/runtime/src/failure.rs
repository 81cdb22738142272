//! Why a request failed, in words that are safe to log and to publish.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause};

use crate::Kind;

/// Servers quote whole specs in their messages. The cause is at the start or at the end.
const MESSAGE_CHARS: usize = 700;

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// No answer came. A write may or may not have happened.
    Unreachable,
    /// The server asked to be tried again after this long.
    Busy(Duration),
    Unauthorized,
    Forbidden,
    /// The object does not exist, though its kind does.
    NotFound,
    NamespaceMissing,
    /// The server does not serve the kind, so it says nothing about the object.
    KindMissing,
    /// A precondition failed, or the name is taken: what the writer knew was out of date.
    Conflict,
    /// The resource version that a list or watch started from is gone.
    Expired,
    Immutable,
    Invalid,
    Other,
}

impl Failure {
    pub fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self {
            cause,
            message: one_line(message.as_ref()),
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

    /// Reads an error response to a request about `kind`.
    pub(crate) fn from_response(
        code: u16,
        retry_after: Option<Duration>,
        body: &[u8],
        kind: Option<&Kind>,
    ) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let details = status.details.unwrap_or_default();
        let causes = details.causes.unwrap_or_default();
        let message = status
            .message
            .unwrap_or_else(|| format!("the server answered {code}"));
        let about_namespace =
            details.kind.as_deref() == Some("namespaces") && kind.is_some_and(Kind::is_namespaced);
        let cause = match code {
            401 => Cause::Unauthorized,
            403 => Cause::Forbidden,
            404 if about_namespace => Cause::NamespaceMissing,
            404 if details.name.is_some_and(|name| !name.is_empty()) => Cause::NotFound,
            404 => Cause::KindMissing,
            409 => Cause::Conflict,
            410 => Cause::Expired,
            422 if causes.iter().any(is_about_the_uid) => Cause::Conflict,
            422 if says_immutable(&message) => Cause::Immutable,
            400 | 422 => Cause::Invalid,
            429 | 503 | 504 => Cause::Busy(retry_after.unwrap_or_default()),
            _ => Cause::Other,
        };
        let may_quote_the_body = matches!(
            cause,
            Cause::Immutable | Cause::Invalid | Cause::Forbidden | Cause::Other
        );
        if may_quote_the_body && kind.is_some_and(holds_secrets) {
            return Self::new(cause, without_values(code, &message, &causes));
        }
        Self::new(cause, message)
    }
}

fn is_about_the_uid(cause: &StatusCause) -> bool {
    cause.field.as_deref() == Some("metadata.uid")
}

/// The API has no code for this, and each kind's validation words it in its own way.
fn says_immutable(message: &str) -> bool {
    [
        "immutable",
        "may not change",
        "cannot change",
        "updates to statefulset spec for fields other than",
        "may not be changed",
    ]
    .iter()
    .any(|phrase| message.contains(phrase))
}

fn holds_secrets(kind: &Kind) -> bool {
    kind.is::<Secret>() || kind.is::<flotilla_api::Work>()
}

/// Keeps only what cannot hold a value: the refusals that Kubernetes words itself, and field paths.
fn without_values(code: u16, message: &str, causes: &[StatusCause]) -> String {
    const FIXED_WORDING: [&str; 3] = [
        "is forbidden: User ",
        "is forbidden: exceeded quota",
        "because it is being terminated",
    ];
    if code == 403 && FIXED_WORDING.iter().any(|phrase| message.contains(phrase)) {
        return message.to_owned();
    }
    let fields: Vec<&str> = causes
        .iter()
        .filter_map(|cause| cause.field.as_deref())
        .collect();
    let place = if fields.is_empty() {
        String::new()
    } else {
        format!(" at {}", fields.join(", "))
    };
    format!(
        "the server refused it with code {code}{place}; its message may quote a Secret and is withheld"
    )
}

fn one_line(text: &str) -> String {
    let chars: Vec<char> = text
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if chars.len() <= MESSAGE_CHARS {
        return chars.into_iter().collect();
    }
    let (head, tail) = (
        &chars[..MESSAGE_CHARS / 2],
        &chars[chars.len() - MESSAGE_CHARS / 2..],
    );
    format!(
        "{} ... {}",
        String::from_iter(head),
        String::from_iter(tail)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Typed;

    fn read(code: u16, body: Value) -> Failure {
        Failure::from_response(
            code,
            None,
            body.to_string().as_bytes(),
            Some(Secret::kind_in("a")),
        )
    }

    #[test]
    fn a_missing_object_namespace_and_kind_are_told_apart() {
        let cause = |details| read(404, json!({"details": details})).cause;
        assert_eq!(
            cause(json!({"name": "x", "kind": "secrets"})),
            Cause::NotFound
        );
        assert_eq!(
            cause(json!({"name": "x", "kind": "namespaces"})),
            Cause::NamespaceMissing
        );
        assert_eq!(cause(json!({})), Cause::KindMissing);
        let plain = Failure::from_response(404, None, b"404 page not found", None);
        assert_eq!(plain.cause, Cause::KindMissing);
    }

    #[test]
    fn a_refusal_of_a_secret_names_the_field_and_not_the_value() {
        let cause = json!({"field": "data[key]", "message": "Invalid value: hunter2"});
        let failure = read(
            422,
            json!({"message": "hunter2", "details": {"causes": [cause]}}),
        );
        assert!(failure.message.contains("data[key]") && !failure.message.contains("hunter2"));
    }

    #[test]
    fn a_long_message_keeps_both_ends_on_one_line() {
        let failure = Failure::new(Cause::Other, format!("start\n{}\x1b end", "é".repeat(5000)));
        assert!(failure.message.starts_with("start é") && failure.message.ends_with("é  end"));
        assert!(failure.message.chars().count() < 720);
    }
}
