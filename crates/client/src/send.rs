//! Sends a [`Write`] to its server.

use std::sync::Arc;

use http::Method;
use serde_json::json;

use crate::call::{Call, JSON};
use crate::path::{self, escape};
use crate::status::Status;
use crate::{Action, Cause, Connection, FIELD_MANAGER, Failure, Object, Site, Subject, Write};

const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// The object as a write has left it. One that is gone gives `None`.
type Written = Result<Option<Arc<Object>>, Failure>;

#[derive(Clone, Copy, PartialEq)]
enum Intent<'a> {
    Store,
    DryRun { manager: &'a str },
}

impl Connection {
    pub async fn perform(&self, write: &Write) -> Written {
        self.send(write, Intent::Store).await
    }

    /// What the server would answer to a write by `manager`. It stores nothing, and refuses
    /// fields that it does not know.
    pub async fn rehearse(&self, write: &Write, manager: &str) -> Written {
        self.send(write, Intent::DryRun { manager }).await
    }

    /// Deletes this incarnation of an object. One that is gone already is no failure.
    pub async fn delete(&self, object: &Object) -> Result<(), Failure> {
        let action = Action::delete(object.uid().clone(), None);
        let write = Write::new(object.target(self.site()), action);
        match self.perform(&write).await {
            Err(failure) if !matches!(failure.cause, Cause::NotFound | Cause::Conflict) => {
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    async fn send(&self, write: &Write, intent: Intent<'_>) -> Written {
        if !self.fence.is_open() {
            let message = "the Lease has not been renewed";
            return Err(Failure::new(Cause::Unreachable, message));
        }
        let target = &write.target;
        match (&write.action, self.call(&call(write, intent)?).await) {
            // The name is the last thing that a server checks, after admission and validation.
            (Action::DryRunCreate(_), Err(failure)) if failure.cause == Cause::Conflict => Ok(None),
            (_, Err(failure)) => Err(failure),
            (Action::Delete { .. }, Ok(body)) => match Status::parse(&body) {
                Some(status) if status.is_success_for(target) => Ok(None),
                _ => Ok(Some(Object::answering(target, &body)?).filter(|it| it.is_terminating())),
            },
            (_, Ok(body)) => Object::answering(target, &body).map(Some),
        }
    }
}

fn call<'a>(write: &'a Write, intent: Intent<'_>) -> Result<Call<'a>, Failure> {
    let Write { target, action, .. } = write;
    let object = path::object(target)?;
    let collection = || path::collection(&target.kind, &target.namespace);
    let deletion;
    let (method, path, content_type, body) = match action {
        Action::Create(body) | Action::DryRunCreate(body) => {
            (Method::POST, collection()?, JSON, body)
        }
        Action::Replace(body) => (Method::PUT, object, JSON, body),
        Action::Patch(body) => (Method::PATCH, object, MERGE, body),
        Action::PatchStatus(body) => (Method::PATCH, object + "/status", MERGE, body),
        Action::Apply(body) | Action::DryRun(body) => (Method::PATCH, object, APPLY, body),
        Action::Delete {
            uid,
            resource_version,
            propagation,
        } => {
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            let mut options =
                json!({"preconditions": preconditions, "propagationPolicy": propagation});
            if intent != Intent::Store {
                options["dryRun"] = json!(["All"]);
            }
            deletion = options;
            (Method::DELETE, object, JSON, &deletion)
        }
    };
    let mut body = serde_json::to_string(body).expect("loose JSON can be written");
    if content_type == APPLY && (!body.is_ascii() || body.contains('\u{7f}')) {
        body = readable_as_yaml(&body);
    }
    Ok(Call {
        method,
        content_type,
        body: body.into(),
        ..Call::get(path + &parameters(write, intent), Subject::Object(target))
    })
}

fn parameters(Write { target, action, .. }: &Write, intent: Intent<'_>) -> String {
    let manager = match intent {
        // As for kubectl and for an apply, a field that a member does not know is an error.
        Intent::Store if target.site != Site::Hub && action.is_whole() => {
            format!("fieldValidation=Strict&fieldManager={FIELD_MANAGER}")
        }
        Intent::Store => format!("fieldManager={FIELD_MANAGER}"),
        Intent::DryRun { manager } => format!(
            "dryRun=All&fieldValidation=Strict&fieldManager={}",
            escape(manager)
        ),
    };
    match action {
        // A server ignores the parameters of a deletion that has a body.
        Action::Delete { .. } => String::new(),
        Action::Apply(_) => format!("?{manager}&force=true"),
        Action::DryRun(_) => format!("?{manager}&force=true&dryRun=All"),
        Action::DryRunCreate(_) => format!("?{manager}&dryRun=All"),
        _ => format!("?{manager}"),
    }
}

/// A server parses an apply as YAML, which refuses or folds these characters unless escaped.
fn readable_as_yaml(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                safe.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => safe.push(c),
        }
    }
    safe
}
