//! Makes requests, and finds out what a 404 that names nothing means.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response};
use tokio::time::sleep;

use crate::call::Call;
use crate::path::{self, escape};
use crate::{Catalog, Cause, Connection, Failure, Lines, Subject, Target};

/// Discovery learns of a CRD's coming or going a moment apart from the handler of its objects.
const DISCOVERY_LAG: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_millis(1500),
];

impl Connection {
    /// The body at a path that is no object's, such as `/version`.
    pub async fn get(&self, path: &str) -> Result<Bytes, Failure> {
        self.call(&Call::get(path, Subject::Server)).await
    }

    /// Posts a question that stores nothing, such as an access review.
    pub async fn ask(&self, path: &str, json: Vec<u8>) -> Result<Bytes, Failure> {
        let call = Call {
            method: Method::POST,
            body: json.into(),
            ..Call::get(path, Subject::Server)
        };
        self.call(&call).await
    }

    /// A container's log. The options are those of the API's PodLogOptions.
    pub async fn log(&self, pod: &Target, options: &[(&str, String)]) -> Result<Lines, Failure> {
        let mut url = format!("{}/log?", path::object(pod)?);
        for (name, value) in options {
            url.push_str(&format!("{name}={}&", escape(value)));
        }
        let call = Call {
            accept: "application/json, */*",
            ..Call::get(url, Subject::Object(pod))
        };
        self.lines(&call).await
    }

    pub(crate) async fn call(&self, call: &Call<'_>) -> Result<Bytes, Failure> {
        let answer = self.unless_kind_is_missing(call, || self.exchange(call));
        answer.await.map(Response::into_body)
    }

    pub(crate) async fn lines(&self, call: &Call<'_>) -> Result<Lines, Failure> {
        let pool = self.server.pool_for_a_watch()?;
        let body = self.unless_kind_is_missing(call, || self.open(&pool, call));
        Ok(Lines::new(&self.server, body.await?, pool))
    }

    /// A server's 404 for a kind that it does not serve looks like any gateway's, so discovery
    /// has to say which it was.
    async fn unless_kind_is_missing<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        call: &Call<'_>,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let mut pauses = DISCOVERY_LAG.into_iter();
        loop {
            let (failure, kind) = match (attempt().await, call.subject.kind()) {
                (Err(failure), Some(kind)) if failure.cause == Cause::Unclear(404) => {
                    (failure, kind)
                }
                (answer, _) => return answer,
            };
            // Boxed, or every request would carry the size of this rare path.
            let discovered = Box::pin(self.discover(&Catalog::default())).await;
            match (discovered, pauses.next()) {
                (Ok(catalog), _) if catalog.lacks(kind) => {
                    let (site, version) = (self.site(), kind.api_version());
                    let message = format!("{site} does not serve {} in {version}", kind.name());
                    return Err(Failure::new(Cause::KindMissing, message));
                }
                (Ok(_), Some(pause)) => sleep(pause).await,
                _ => return Err(failure),
            }
        }
    }
}
