//! Reads and writes, as HTTP.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::connection::Call;
use crate::failure::Status;
use crate::kind::escape;
use crate::{
    Action, Answer, Cause, Connection, FIELD_MANAGER, Failure, Feed, Kind, Object, Propagation,
    Read, Site, Subject, Target, Typed, Write,
};

pub(super) const PAGE_SIZE: usize = 250;
/// How many objects of a list are read before other tasks get their turn.
const BETWEEN_YIELDS: usize = 32;
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    /// Null for none, but never left out: that would be some other document.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Intent<'a> {
    Store,
    Rehearse { manager: &'a str },
}

impl Connection {
    /// The body at a path that is no object's, such as `/version`.
    pub async fn get(&self, path: &str) -> Result<Bytes, Failure> {
        self.call(&Call::get(path.to_owned(), Subject::Server))
            .await
    }

    pub async fn read(&self, read: &Read) -> Answer {
        match read {
            Read::Get(target) => {
                let body = self
                    .call(&Call::get(target.path()?, Subject::Object(target)))
                    .await?;
                Ok(vec![object(target, &body)?])
            }
            Read::Select(selection) => {
                let kind = &selection.kind;
                let extent = match selection.limit {
                    Some(limit) => format!("limit={limit}"),
                    None => "resourceVersion=0".to_owned(),
                };
                let url = format!(
                    "{}?labelSelector={}&fieldSelector={}&{extent}",
                    kind.path(&selection.namespace)?,
                    escape(&selection.labels),
                    escape(&selection.fields),
                );
                let body = self.call(&Call::get(url, Subject::Kind(kind))).await?;
                let page: Page = serde_json::from_slice(&body).map_err(|_| garbled())?;
                let items = page.items.iter().flatten();
                items
                    .map(|item| Object::whole(kind, item.get()).map(Arc::new))
                    .collect()
            }
            Read::List {
                kind, namespace, ..
            } => {
                self.metadata(format!("{}?", kind.path(namespace)?), kind)
                    .await
            }
        }
    }

    /// The object, or `None` if the server says that it does not exist.
    pub async fn find(&self, target: &Target) -> Result<Option<Arc<Object>>, Failure> {
        match self.read(&Read::Get(target.clone())).await {
            Ok(mut found) => Ok(found.pop()),
            Err(failure) if matches!(failure.cause, Cause::NotFound | Cause::NamespaceMissing) => {
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }

    /// The objects of a type that pass `keep`, in every namespace. One that does not decode is
    /// left out.
    pub async fn all<T: Typed>(&self, keep: impl Fn(&T) -> bool) -> Result<Vec<T>, Failure> {
        let mut found = Vec::new();
        for kind in T::kinds() {
            let call = Call::get(format!("{}?", kind.path("")?), Subject::Kind(kind));
            self.list(&call, |json| {
                found.extend(serde_json::from_str(json).ok().filter(&keep));
            })
            .await?;
        }
        Ok(found)
    }

    /// Deletes this incarnation of an object. One that is gone already is no failure.
    pub async fn delete(&self, object: &Object) -> Result<(), Failure> {
        let action = Action::Delete {
            uid: object.uid().clone(),
            resource_version: None,
            propagation: Propagation::Background,
        };
        let write = Write::new(object.target(self.site()), action);
        match self.perform(&write).await {
            Err(failure) if !matches!(failure.cause, Cause::NotFound | Cause::Conflict) => {
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    /// The metadata of the objects that a feed would hold.
    pub async fn glance(&self, feed: &Feed) -> Answer {
        self.metadata(feed.url()?, &feed.kind).await
    }

    async fn metadata(&self, url: String, kind: &Kind) -> Answer {
        let mut found = Vec::new();
        let call = Call {
            accept: METADATA_ONLY,
            ..Call::get(url, Subject::Kind(kind))
        };
        self.list(&call, |json| {
            found.push(Object::whole(kind, json).map(Arc::new))
        })
        .await?;
        found.into_iter().collect()
    }

    /// Makes a write, and returns the object as it then is. One that is gone gives `None`.
    pub async fn perform(&self, write: &Write) -> Result<Option<Arc<Object>>, Failure> {
        self.send(write, Intent::Store).await
    }

    /// What the server would answer to a write by `manager`. It stores nothing, and refuses
    /// fields that it does not know.
    pub async fn rehearse(
        &self,
        write: &Write,
        manager: &str,
    ) -> Result<Option<Arc<Object>>, Failure> {
        self.send(write, Intent::Rehearse { manager }).await
    }

    /// A kind's objects with all their fields, in one namespace or, given none, in all.
    pub async fn contents(&self, kind: &Kind, namespace: &str) -> Answer {
        let mut found = Vec::new();
        let call = Call::get(format!("{}?", kind.path(namespace)?), Subject::Kind(kind));
        self.list(&call, |json| {
            found.push(Object::whole(kind, json).map(Arc::new))
        })
        .await?;
        found.into_iter().collect()
    }

    async fn send(
        &self,
        Write { target, action, .. }: &Write,
        intent: Intent<'_>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        const JSON: &str = "application/json";
        const MERGE: &str = "application/merge-patch+json";
        const APPLY: &str = "application/apply-patch+yaml";
        if !self.fence.is_open() {
            return Err(Failure::new(
                Cause::Unreachable,
                "the Lease has not been renewed",
            ));
        }
        let path = target.path()?;
        let manager = match intent {
            // As for kubectl and for an apply, a field that a member does not know is an error.
            Intent::Store if target.site != Site::Hub && action.is_whole() => {
                format!("fieldValidation=Strict&fieldManager={FIELD_MANAGER}")
            }
            Intent::Store => format!("fieldManager={FIELD_MANAGER}"),
            Intent::Rehearse { manager } => format!(
                "dryRun=All&fieldValidation=Strict&fieldManager={}",
                escape(manager)
            ),
        };
        let (method, url, content_type, body) = match action {
            Action::Create(body) => {
                let collection = target.kind.path(&target.namespace)?;
                (Method::POST, format!("{collection}?{manager}"), JSON, body)
            }
            Action::DryRunCreate(body) => {
                let collection = target.kind.path(&target.namespace)?;
                let url = format!("{collection}?{manager}&dryRun=All");
                (Method::POST, url, JSON, body)
            }
            Action::Replace(body) => (Method::PUT, format!("{path}?{manager}"), JSON, body),
            Action::Patch(body) => (Method::PATCH, format!("{path}?{manager}"), MERGE, body),
            Action::PatchStatus(body) => (
                Method::PATCH,
                format!("{path}/status?{manager}"),
                MERGE,
                body,
            ),
            Action::Apply(body) => (
                Method::PATCH,
                format!("{path}?{manager}&force=true"),
                APPLY,
                body,
            ),
            Action::DryRun(body) => (
                Method::PATCH,
                format!("{path}?{manager}&force=true&dryRun=All"),
                APPLY,
                body,
            ),
            Action::Delete {
                uid,
                resource_version,
                propagation,
            } => {
                let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
                let mut options =
                    json!({"preconditions": preconditions, "propagationPolicy": propagation});
                // A server ignores the query of a deletion that has a body.
                if intent != Intent::Store {
                    options["dryRun"] = json!(["All"]);
                }
                (Method::DELETE, path, JSON, &options.clone())
            }
        };
        let mut body = serde_json::to_string(body).expect("loose JSON can be written");
        if content_type == APPLY && (!body.is_ascii() || body.contains('\u{7f}')) {
            body = readable_as_yaml(&body);
        }
        let call = Call {
            method,
            content_type,
            body: body.into(),
            ..Call::get(url, Subject::Object(target))
        };
        match (action, self.call(&call).await) {
            // The name is the last thing that a server checks, after admission and validation.
            (Action::DryRunCreate(_), Err(failure)) if failure.cause == Cause::Conflict => Ok(None),
            (_, Err(failure)) => Err(failure),
            (Action::Delete { .. }, Ok(body)) => match Status::parse(&body) {
                Some(status) if status.is_success_for(target) => Ok(None),
                _ => Ok(Some(object(target, &body)?).filter(|it| it.is_terminating())),
            },
            (_, Ok(body)) => object(target, &body).map(Some),
        }
    }

    /// Hands each object of a list to `each`, page by page, and returns the list's version.
    pub(super) async fn list(
        &self,
        first: &Call<'_>,
        mut each: impl FnMut(&str),
    ) -> Result<String, Failure> {
        let fetch = async |token: &str| {
            let url = format!("{}limit={PAGE_SIZE}&continue={}", first.url, escape(token));
            let call = Call {
                url,
                ..first.clone()
            };
            self.call(&call).await
        };
        let mut body = fetch("").await?;
        loop {
            let text = str::from_utf8(&body).map_err(|_| garbled())?;
            let Page { metadata, items } = serde_json::from_str(text).map_err(|_| garbled())?;
            let hand_over = async {
                for some in items.unwrap_or_default().chunks(BETWEEN_YIELDS) {
                    tokio::task::yield_now().await;
                    some.iter().for_each(|item| each(item.get()));
                }
            };
            if metadata.r#continue.is_empty() {
                hand_over.await;
                return Ok(metadata.resource_version);
            }
            // The server encodes the next page while this one is read.
            let (next, ()) = futures::join!(fetch(&metadata.r#continue), hand_over);
            body = next?;
        }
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

/// An answer that is not the object that was asked for is none.
pub(super) fn object(target: &Target, body: &[u8]) -> Result<Arc<Object>, Failure> {
    let text = str::from_utf8(body).map_err(|_| garbled())?;
    let object = Object::whole(&target.kind, text).map_err(|_| garbled())?;
    let is_it = object.name() == target.name && object.namespace() == target.namespace;
    is_it.then(|| Arc::new(object)).ok_or_else(garbled)
}

pub(super) fn garbled() -> Failure {
    Failure::unclear(200)
}
