//! Lists objects. Every list goes page by page through one loop, [`Connection::walk`].

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::path::escape;
use crate::{Answer, Connection, Failure, Form, Object, Query, Typed};

/// Half of kubectl's, since two pages are held at a time.
const PAGE_SIZE: usize = 250;
/// How many objects of a list are read before other tasks get their turn.
const BETWEEN_YIELDS: usize = 32;

/// The pages of a list as the server sent them, and the version to watch from.
pub struct Listing {
    pub pages: Vec<Bytes>,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    /// Null for none, but never left out: that would be some other document. A table has rows.
    #[serde(borrow, alias = "rows", deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl<'a> Page<'a> {
    fn parse(body: &'a [u8]) -> Result<Self, Failure> {
        let text = str::from_utf8(body).map_err(|_| Failure::garbled())?;
        serde_json::from_str(text).map_err(|_| Failure::garbled())
    }
}

impl Connection {
    /// The objects that a query selects, whole.
    pub async fn list(&self, query: &Query) -> Answer {
        self.list_as(query, Form::Objects).await
    }

    /// The same with nothing but their metadata, which is far less to send.
    pub async fn list_metadata(&self, query: &Query) -> Answer {
        self.list_as(query, Form::Metadata).await
    }

    async fn list_as(&self, query: &Query, form: Form) -> Answer {
        let mut found = Vec::new();
        let add = |json: &str| found.push(Object::whole(&query.kind, json).map(Arc::new));
        self.walk(query, form, |_| {}, add).await?;
        found.into_iter().collect()
    }

    /// The objects of a type that pass `keep`, in every namespace and both scopes. One that does
    /// not decode is left out.
    pub async fn all<T: Typed>(&self, keep: impl Fn(&T) -> bool) -> Result<Vec<T>, Failure> {
        let mut found = Vec::new();
        for kind in T::kinds() {
            let add = |json: &str| found.extend(serde_json::from_str(json).ok().filter(&keep));
            let query = Query::new(kind, "");
            self.walk(&query, Form::Objects, |_| {}, add).await?;
        }
        Ok(found)
    }

    /// A list for printing, and for watching from.
    pub async fn listing(&self, query: &Query, form: Form) -> Result<Listing, Failure> {
        let mut pages = Vec::new();
        let add = |page: &Bytes| pages.push(page.clone());
        let resource_version = self.walk(query, form, add, |_| {}).await?;
        Ok(Listing {
            pages,
            resource_version,
        })
    }

    /// The answer to a [`Read::Select`](crate::Read::Select).
    pub(crate) async fn sample(&self, query: &Query, limit: Option<usize>) -> Answer {
        let extent = limit.map_or("resourceVersion=0".to_owned(), |it| format!("limit={it}"));
        let body = self.call(&query.call(Form::Objects, &extent)?).await?;
        let items = Page::parse(&body)?.items.into_iter().flatten();
        items
            .map(|item| Object::whole(&query.kind, item.get()).map(Arc::new))
            .collect()
    }

    /// Shows every page and every item of a list, and returns the list's resource version.
    pub(crate) async fn walk(
        &self,
        query: &Query,
        form: Form,
        mut on_page: impl FnMut(&Bytes),
        mut on_item: impl FnMut(&str),
    ) -> Result<String, Failure> {
        let fetch = async |token: &str| {
            let more = format!("limit={PAGE_SIZE}&continue={}", escape(token));
            self.call(&query.call(form, &more)?).await
        };
        let mut body = fetch("").await?;
        loop {
            let Page { metadata, items } = Page::parse(&body)?;
            on_page(&body);
            let hand_over = async {
                for some in items.unwrap_or_default().chunks(BETWEEN_YIELDS) {
                    tokio::task::yield_now().await;
                    some.iter().for_each(|item| on_item(item.get()));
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
