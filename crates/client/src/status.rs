//! Reads what an error response proves. Only a Kubernetes Status proves anything.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{StatusCause, StatusDetails};
use serde::Deserialize;

use crate::{Cause, Failure, Kind, Target};

/// How etcd and its client refuse a write over their limits. A server passes that on as code 500.
const TOO_LARGE: [&str; 2] = [
    "etcdserver: request is too large",
    "message larger than max",
];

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

    /// A server writes `patch` for a body that it cannot decode, and `<nil>` for a rule of a schema
    /// that is about several fields.
    fn fields(&self) -> Option<Box<[String]>> {
        let is_a_path = |field: &String| !matches!(field.as_str(), "" | "patch" | "<nil>");
        let fields = self.causes().iter().map(|it| it.field.clone());
        fields.map(|it| it.filter(is_a_path)).collect()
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
            _ if may_quote_the_body && subject.kind().is_some_and(Kind::may_hold_secrets) => {
                Self::new(cause, without_values(code, message, status.causes()))
            }
            Cause::Unclear(_) => Self::new(
                cause,
                format!("{answered} without naming what was asked for: {message}"),
            ),
            _ => Self {
                fields: status.fields().unwrap_or_default(),
                ..Self::new(cause, message)
            },
        }
    }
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
    let field = |cause: &StatusCause| Some(format!("{}{}", cause.field.as_deref()?, fault(cause)));
    let place = match Vec::from_iter(causes.iter().filter_map(field)).as_slice() {
        [] => String::new(),
        fields => format!(" at {}", fields.join(", ")),
    };
    format!(
        "the server refused it with code {code}{place}; its message may quote a Secret and is withheld"
    )
}
