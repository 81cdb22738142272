//! A caller's way to one server: whether it may write, whom it expects, and whether it waits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flotilla_api::Uid;
use http::{HeaderMap, Response};
use kube::client::Body;
use kube::{Client, Config};
use tokio::time::sleep;

use crate::call::{Call, Encoding};
use crate::identity::{self, Expected};
use crate::server::Server;
use crate::{Cause, Failure, Fence, Site};

/// How often a busy server is asked again, as by kubectl.
const WAITS: usize = 10;

/// Its clones share their sockets.
#[derive(Clone)]
pub struct Connection {
    pub(crate) server: Arc<Server>,
    pub(crate) fence: Fence,
    expected: Option<Arc<Expected>>,
    /// How often a request waits for as long as `Retry-After` asks, and is sent again.
    waits: usize,
}

impl Connection {
    /// A server that asks for more time than this is not waited for.
    pub const LONGEST_WAIT: Duration = Duration::from_mins(5);

    pub fn new(site: Site, config: Config) -> Result<Self, Failure> {
        Self::with_proxy_headers(site, config, HeaderMap::new())
    }

    pub(crate) fn with_proxy_headers(
        site: Site,
        config: Config,
        proxy_headers: HeaderMap,
    ) -> Result<Self, Failure> {
        Ok(Self {
            server: Arc::new(Server::new(site, config, proxy_headers)?),
            fence: Fence::open(),
            expected: None,
            waits: WAITS,
        })
    }

    /// The same connection, which writes only while the fence is open.
    #[must_use]
    pub fn fenced(&self, fence: &Fence) -> Self {
        Self {
            fence: fence.clone(),
            ..self.clone()
        }
    }

    /// The same connection, for a caller that has its own deadlines or its own queue: a busy
    /// server's refusal is passed on at once.
    #[must_use]
    pub fn without_waiting(&self) -> Self {
        Self {
            waits: 0,
            ..self.clone()
        }
    }

    /// The same connection, which sends no request and passes on no answer unless the server has
    /// shown this ID since the connection last changed. An empty one is not checked.
    #[must_use]
    pub fn expecting(&self, id: &str) -> Self {
        Self {
            expected: (!id.is_empty()).then(|| Arc::new(Expected::new(id))),
            ..self.clone()
        }
    }

    pub fn site(&self) -> &Site {
        &self.server.site
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> String {
        self.client().default_namespace().to_owned()
    }

    /// For `kube::Api`. Its requests have no deadline, and pass no fence or check of identity.
    pub fn client(&self) -> Client {
        self.server.client()
    }

    /// Completes when an outage, present or to come, has ended.
    pub async fn recovered(&self) {
        self.server.recovered().await;
    }

    /// Asks the server for the UID of its `kube-system`, which is a Cluster's `spec.id`.
    pub async fn identify(&self) -> Result<Uid, Failure> {
        self.with_retries(|| async {
            match &self.expected {
                Some(expected) => expected.check_anew(&self.server).await,
                None => identity::read(&self.server).await,
            }
        })
        .await
    }

    /// Sends a request, and reads its whole answer.
    pub(crate) async fn exchange(&self, call: &Call<'_>) -> Result<Response<Bytes>, Failure> {
        let client = self.client();
        self.with_retries(|| async {
            let response = self.checked(&client, call, Encoding::MayBeGzip).await?;
            self.server.collect(response).await
        })
        .await
    }

    /// Sends a request, and leaves its answer to be read as it arrives.
    pub(crate) async fn open(&self, pool: &Client, call: &Call<'_>) -> Result<Body, Failure> {
        let response = self.with_retries(|| self.checked(pool, call, Encoding::Plain));
        response.await.map(Response::into_body)
    }

    /// The identity is confirmed afterwards too, since the request may have opened a new socket.
    async fn checked(
        &self,
        client: &Client,
        call: &Call<'_>,
        encoding: Encoding,
    ) -> Result<Response<Body>, Failure> {
        let confirm = || async {
            match &self.expected {
                // Boxed, or every request would carry the size of this rare path.
                Some(expected) => Box::pin(expected.confirm(&self.server)).await,
                None => Ok(()),
            }
        };
        let answer = self.server.send(client, call, encoding, confirm).await;
        let is_unanswered = |failure: &Failure| failure.cause == Cause::Unreachable;
        if !answer.as_ref().is_err_and(is_unanswered) {
            confirm().await?;
        }
        answer
    }

    /// Each attempt has the whole deadline.
    async fn with_retries<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let mut waits_left = self.waits;
        loop {
            let asked = match self.server.attempt(request()).await {
                Err(Failure {
                    cause: Cause::Busy(asked),
                    ..
                }) if waits_left > 0 && !asked.is_zero() && asked <= Self::LONGEST_WAIT => asked,
                answer => return answer,
            };
            waits_left -= 1;
            sleep(asked).await;
        }
    }
}
