//! One HTTP request, kept as a value so that it can be sent again.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH};
use http::{HeaderValue, Method, Request};
use kube::client::Body;

use crate::{Cause, Failure, Subject};

pub(crate) const JSON: &str = "application/json";

pub(crate) struct Call<'a> {
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) accept: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) body: Bytes,
    pub(crate) subject: Subject<'a>,
    /// The entity tag of an answer that the caller has already.
    pub(crate) etag: Option<&'a HeaderValue>,
}

/// How an answer travels. One that is read as it arrives must be plain.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Encoding {
    Plain,
    MayBeGzip,
}

impl<'a> Call<'a> {
    pub(crate) fn get(url: impl Into<String>, subject: Subject<'a>) -> Self {
        Self {
            method: Method::GET,
            url: url.into(),
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            subject,
            etag: None,
        }
    }

    pub(crate) fn request(&self, encoding: Encoding) -> Result<Request<Body>, Failure> {
        let request = Request::builder().method(&self.method).uri(&self.url);
        let mut request = request
            .header(ACCEPT, HeaderValue::from_static(self.accept))
            .header(CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        if encoding == Encoding::MayBeGzip {
            request = request.header(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        if let Some(etag) = self.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        request
            .body(self.body.clone().into())
            .map_err(|error| Failure::new(Cause::Invalid, error.to_string()))
    }
}
