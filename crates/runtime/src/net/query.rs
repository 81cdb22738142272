//! The reads that a person asks for: by selector, as the server's own table, and line by line.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use serde::Deserialize;

use super::connection::Call;
use super::requests::{PAGE_SIZE, garbled};
use super::watch::MAX_EVENT_BYTES;
use crate::failure::Status;
use crate::kind::escape;
use crate::{Answer, Connection, Failure, Kind, Object, Subject, Target};

/// Some objects of one kind. An empty namespace or selector leaves none out.
#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Objects,
    /// The columns that kubectl prints.
    Table,
}

/// The pages of a list as the server sent them, and the version to watch from.
pub struct Listing {
    pub pages: Vec<Bytes>,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Query {
    pub fn new(kind: &Kind, namespace: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            labels: String::new(),
            fields: String::new(),
        }
    }

    pub fn labelled(mut self, selector: &str) -> Self {
        selector.clone_into(&mut self.labels);
        self
    }

    /// Only the objects whose field, such as `metadata.name`, has this value.
    pub fn with_field(mut self, field: &str, value: &str) -> Self {
        if !self.fields.is_empty() {
            self.fields.push(',');
        }
        self.fields.push_str(field);
        self.fields.push('=');
        for c in value.chars() {
            if matches!(c, '\\' | ',' | '=') {
                self.fields.push('\\');
            }
            self.fields.push(c);
        }
        self
    }

    fn call(&self, form: Form, more: &str) -> Result<Call<'_>, Failure> {
        let url = format!(
            "{}?labelSelector={}&fieldSelector={}&{more}",
            self.kind.path(&self.namespace)?,
            escape(&self.labels),
            escape(&self.fields)
        );
        let accept = match form {
            Form::Objects => "application/json",
            Form::Table => "application/json;as=Table;g=meta.k8s.io;v=v1",
        };
        Ok(Call {
            accept,
            ..Call::get(url, Subject::Kind(&self.kind))
        })
    }
}

impl Connection {
    /// The objects that a query selects, whole.
    pub async fn select(&self, query: &Query) -> Answer {
        let mut found = Vec::new();
        self.list(&query.call(Form::Objects, "")?, |json| {
            found.push(Object::whole(&query.kind, json).map(Arc::new))
        })
        .await?;
        found.into_iter().collect()
    }

    pub async fn listing(&self, query: &Query, form: Form) -> Result<Listing, Failure> {
        let (mut pages, mut token) = (Vec::new(), String::new());
        loop {
            let more = format!("limit={PAGE_SIZE}&continue={}", escape(&token));
            let body = self.call(&query.call(form, &more)?).await?;
            let Page { metadata } = serde_json::from_slice(&body).map_err(|_| garbled())?;
            if Status::parse(&body).is_some() {
                return Err(garbled());
            }
            pages.push(body);
            if metadata.r#continue.is_empty() {
                return Ok(Listing {
                    pages,
                    resource_version: metadata.resource_version,
                });
            }
            token = metadata.r#continue;
        }
    }

    /// One watch event to a line, until the server ends the watch.
    pub async fn changes(&self, query: &Query, form: Form, since: &str) -> Result<Lines, Failure> {
        let more = format!("watch=true&resourceVersion={}", escape(since));
        self.lines(&query.call(form, &more)?).await
    }

    /// A container's log. The options are those of the API's PodLogOptions.
    pub async fn log(&self, pod: &Target, options: &[(&str, String)]) -> Result<Lines, Failure> {
        let mut url = format!("{}/log?", pod.path()?);
        for (name, value) in options {
            url.push_str(&format!("{name}={}&", escape(value)));
        }
        let call = Call {
            accept: "application/json, */*",
            ..Call::get(url, Subject::Object(pod))
        };
        self.lines(&call).await
    }

    async fn lines(&self, call: &Call<'_>) -> Result<Lines, Failure> {
        let (body, pool) = self.stream(call).await?;
        Ok(Lines {
            connection: self.clone(),
            body: Some(body),
            unread: Bytes::new(),
            line: Vec::new(),
            _pool: pool,
        })
    }
}

/// An answer that is read as it arrives.
pub struct Lines {
    connection: Connection,
    /// `None` once it has ended.
    body: Option<Body>,
    unread: Bytes,
    line: Vec<u8>,
    _pool: Arc<Client>,
}

impl Lines {
    /// The next line without its end. One of over 16 MiB comes in pieces.
    pub async fn next_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                self.line.extend(&self.unread.split_to(end + 1)[..end]);
                return Ok(Some(std::mem::take(&mut self.line)));
            }
            self.line.extend(std::mem::take(&mut self.unread));
            let has_room = self.line.len() < MAX_EVENT_BYTES;
            let Some(body) = self.body.as_mut().filter(|_| has_room) else {
                return Ok(Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty()));
            };
            match body.frame().await {
                Some(Ok(frame)) => self.unread = frame.into_data().unwrap_or_default(),
                Some(Err(_)) => return Err(self.connection.unreachable("its answer broke off")),
                None => self.body = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_term_of_one_selector() {
        let query = Query::new(&Kind::new("v1", "Pod", "pods", true), "shop")
            .labelled("a=b&watch=1")
            .with_field("metadata.name", "x,y=z");
        assert_eq!(query.fields, r"metadata.name=x\,y\=z");
        let url = query.call(Form::Objects, "").unwrap().url;
        assert!(url.contains("?labelSelector=a%3Db%26watch%3D1&"), "{url}");
    }
}
