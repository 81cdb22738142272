//! Why a request failed, in words that are safe to log and to publish.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{StatusCause, StatusDetails};
use serde::Deserialize;

use crate::{Kind, Target};

/// Servers quote whole specs in their messages. The cause is at the start or at the end.
const MESSAGE_CHARS: usize = 700;
/// How etcd and its client refuse a write over their limits. A server passes that on as code 500.
const TOO_LARGE: [&str; 2] = [
    "etcdserver: request is too large",
    "message larger than max",
];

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

/// What a request was about. An answer about anything else proves nothing.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// Discovery, health or the like.
    Server,
    /// A list or a watch.
    Kind(&'a Kind),
    Object(&'a Target),
}

impl<'a> Subject<'a> {
    pub(crate) fn kind(self) -> Option<&'a Kind> {
        match self {
            Self::Server => None,
            Self::Kind(kind) => Some(kind),
            Self::Object(target) => Some(&target.kind),
        }
    }
}

/// A Kubernetes Status. Unlike the library's type, it does not take any JSON object for one.
#[derive(Deserialize)]
pub(crate) struct Status {
    kind: String,
    code: Option<u16>,
    status: Option<String>,
    message: Option<String>,
    details: Option<StatusDetails>,
}

impl Status {
    pub(crate) fn parse(body: &[u8]) -> Option<Self> {
        let status: Self = serde_json::from_slice(body).ok()?;
        (status.kind == "Status").then_some(status)
    }

    pub(crate) fn is_success_for(&self, target: &Target) -> bool {
        self.status.as_deref() == Some("Success") && self.names(target)
    }

    fn names(&self, target: &Target) -> bool {
        let (group, kind, name) = self.about();
        (group, name) == (target.kind.group(), &target.name)
            && [target.kind.plural(), target.kind.name()].contains(&kind)
    }

    /// The group, the resource or kind, and the name.
    fn about(&self) -> (&str, &str, &str) {
        let Some(details) = &self.details else {
            return Default::default();
        };
        [&details.group, &details.kind, &details.name]
            .map(|text| text.as_deref().unwrap_or_default())
            .into()
    }

    fn causes(&self) -> &[StatusCause] {
        let causes = self.details.as_ref().and_then(|it| it.causes.as_deref());
        causes.unwrap_or_default()
    }

    fn cause(&self, code: u16, retry_after: Option<Duration>, subject: Subject<'_>) -> Cause {
        let target = match subject {
            Subject::Object(target) => Some(target),
            Subject::Server | Subject::Kind(_) => None,
        };
        let is_named = target.is_some_and(|target| self.names(target));
        let names_its_namespace = target.is_some_and(|target| {
            target.kind.is_namespaced() && self.about() == ("", "namespaces", &target.namespace)
        });
        let fields = || self.causes().iter().filter_map(|it| it.field.as_deref());
        match code {
            401 => Cause::Unauthorized,
            403 => Cause::Forbidden,
            404 if is_named => Cause::NotFound,
            404 if names_its_namespace => Cause::NamespaceMissing,
            404 => Cause::Unclear(code),
            // Admission loses races for a quota's status, and passes that on.
            409 if is_named || self.about().1 == "resourcequotas" => Cause::Conflict,
            410 => Cause::Expired,
            422 if fields().any(|field| field == "metadata.uid") => Cause::Conflict,
            422 if is_named && fields().any(|field| !field.is_empty()) => Cause::InvalidField,
            400 | 422 => Cause::Invalid,
            429 | 503 | 504 => Cause::Busy(retry_after.unwrap_or_default()),
            _ => Cause::Other,
        }
    }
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

    /// Reads an error response. It never finds a kind missing, which only discovery can show.
    pub fn from_response(
        code: u16,
        retry_after: Option<Duration>,
        body: &[u8],
        subject: Subject<'_>,
    ) -> Self {
        let status = Status::parse(body).filter(|it| it.code.is_none_or(|own| own == code));
        let answered = format!("the server answered {code}");
        let Some(status) = status else {
            // These only ask for another attempt, whoever says so.
            return match (code, retry_after) {
                (401, _) => Self::new(Cause::Unauthorized, answered),
                (429, _) | (503, Some(_)) => {
                    Self::new(Cause::Busy(retry_after.unwrap_or_default()), answered)
                }
                _ => Self::unclear(code),
            };
        };
        let cause = status.cause(code, retry_after, subject);
        let message = status.message.as_deref().unwrap_or(&answered);
        let may_quote_the_body = matches!(
            cause,
            Cause::InvalidField
                | Cause::Invalid
                | Cause::Forbidden
                | Cause::Unclear(_)
                | Cause::Other
        );
        match cause {
            Cause::Other if code == 413 || TOO_LARGE.iter().any(|it| message.contains(it)) => {
                let message = "it is too large for the server, which stores 1.5 MiB in one object unless its etcd is given more";
                Self::new(cause, message)
            }
            _ if may_quote_the_body && subject.kind().is_some_and(holds_secrets) => {
                Self::new(cause, without_values(code, message, status.causes()))
            }
            Cause::Unclear(_) => Self::new(
                cause,
                format!("{answered} without naming what was asked for: {message}"),
            ),
            _ => Self::new(cause, message),
        }
    }

    /// An answer that cannot be understood. Its body is not quoted, as a page may repeat the request.
    pub fn unclear(code: u16) -> Self {
        let message = format!(
            "the answer (HTTP {code}) is not what a working Kubernetes API server gives: check the server, and any proxy or gateway before it"
        );
        Self::new(Cause::Unclear(code), message)
    }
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
    let fault = |cause: &StatusCause| match cause.reason.as_deref() {
        Some("FieldValueTooLong") => " (too large)",
        Some("FieldValueRequired") => " (required)",
        Some("FieldValueForbidden") => " (forbidden)",
        Some("FieldValueInvalid") => " (invalid)",
        _ => "",
    };
    let fields: Vec<String> = causes
        .iter()
        .filter_map(|cause| Some(format!("{}{}", cause.field.as_deref()?, fault(cause))))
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
