//! What all requests to one server share: its sockets, its deadline, and whether it is away.

use std::error::Error;
use std::future::ready;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, RETRY_AFTER};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::call::{Call, Encoding};
use crate::transport::{self, Doubts, Plugin, PluginError};
use crate::{Cause, FIRST_RETRY, Failure, Site, Subject, supervise};

/// Above the 30 s that a server allows an admission webhook.
const DEADLINE: Duration = Duration::from_secs(35);
/// A server that works answers `/readyz` from memory, and so well within this.
const PROBE_DEADLINE: Duration = Duration::from_secs(4);
/// Every key that failed waits for the probe, so this is how late a server's return is noticed.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// A server that answers but stays unready for this many probes is used anyway.
const UNREADY_PROBES: u32 = 40;
/// A page of the largest objects that etcd stores fits in this.
const MAX_RESPONSE_BYTES: usize = 512 << 20;
/// A server allows 100 streams on a connection, and requests must never wait behind watches.
const WATCHES_PER_POOL: usize = 48;
/// Reading the certificates again costs new handshakes, so a run of refusals does it only so often.
const REAUTHENTICATE_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    pub(crate) site: Site,
    pub(crate) doubts: Doubts,
    config: Config,
    proxy_headers: HeaderMap,
    pools: Mutex<Pools>,
    /// Lets one request go ahead, and closes at its answer. Requests that find no connection open
    /// each make their own, and handshakes are most of the start of a large fleet.
    first_request: Semaphore,
    /// Why the server is away, while it is.
    outage: watch::Sender<Option<Failure>>,
    is_probing: AtomicBool,
}

struct Pools {
    first: Arc<Client>,
    /// For the watches that the first has no room for.
    further: Vec<Arc<Client>>,
    built: Instant,
}

impl Pools {
    fn new(first: Arc<Client>) -> Self {
        Self {
            first,
            further: Vec::new(),
            built: Instant::now(),
        }
    }
}

impl Server {
    pub(crate) fn new(site: Site, config: Config, headers: HeaderMap) -> Result<Self, Failure> {
        let doubts = Doubts::default();
        let first = transport::client(&config, &headers, &doubts);
        let first = first.map_err(|error| unusable(&site, &*error))?;
        if let Some(plugin) = Plugin::of(&config.auth_info) {
            plugin.log_in().map_err(|error| unusable(&site, &error))?;
        }
        Ok(Self {
            site,
            doubts,
            config,
            proxy_headers: headers,
            pools: Mutex::new(Pools::new(first.into())),
            first_request: Semaphore::new(1),
            outage: watch::Sender::default(),
            is_probing: AtomicBool::default(),
        })
    }

    /// A pool counts one watch for each holder of the result.
    pub(crate) fn pool_for_a_watch(&self) -> Result<Arc<Client>, Failure> {
        let mut pools = self.pools.lock();
        let mut all = std::iter::once(&pools.first).chain(&pools.further);
        if let Some(pool) = all.find(|pool| Arc::strong_count(pool) <= WATCHES_PER_POOL) {
            return Ok(pool.clone());
        }
        let pool = self.new_pool()?;
        pools.further.push(pool.clone());
        Ok(pool)
    }

    /// For requests that end soon, which a pool need not count.
    pub(crate) fn client(&self) -> Client {
        Client::clone(&self.pools.lock().first)
    }

    fn new_pool(&self) -> Result<Arc<Client>, Failure> {
        transport::client(&self.config, &self.proxy_headers, &self.doubts)
            .map(Arc::new)
            .map_err(|error| unusable(&self.site, &*error))
    }

    /// Reads certificate files again.
    fn reauthenticate(&self) {
        let mut pools = self.pools.lock();
        if pools.built.elapsed() >= REAUTHENTICATE_AFTER {
            *pools = Pools::new(self.new_pool().unwrap_or_else(|_| pools.first.clone()));
        }
    }

    /// Fails while the server is away.
    pub(crate) fn is_there(&self) -> Result<(), Failure> {
        self.outage.borrow().clone().map_or(Ok(()), Err)
    }

    pub(crate) async fn recovered(&self) {
        let mut outage = self.outage.subscribe();
        let _ = outage.wait_for(Option::is_some).await.map(drop);
        let _ = outage.wait_for(Option::is_none).await.map(drop);
    }

    /// Gives a request its deadline, and learns from its failure.
    pub(crate) async fn attempt<T>(
        self: &Arc<Self>,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.is_there()?;
        let result = self.within(DEADLINE, request).await;
        match result.as_ref().map_err(|failure| failure.cause) {
            Err(Cause::Unreachable) => self.suspect_an_outage(),
            Err(Cause::Unauthorized) => self.reauthenticate(),
            Err(Cause::Unclear(_)) => self.doubts.note(),
            _ => {}
        }
        result
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let answer = timeout(deadline, request).await;
        answer.unwrap_or_else(|_| Err(self.unreachable("no answer in time")))
    }

    /// The body of a GET, with no deadline and no check of who answers.
    pub(crate) async fn fetch(&self, url: &str, subject: Subject<'_>) -> Result<Bytes, Failure> {
        let (client, call) = (self.client(), Call::get(url, subject));
        let answer = self.send(&client, &call, Encoding::MayBeGzip, || ready(Ok(())));
        Ok(self.collect(answer.await?).await?.into_body())
    }

    /// A request that meets a connection as it closes (GOAWAY) is sent again, on a new one. Every
    /// write has a precondition or is an apply, so one that did arrive does no harm.
    pub(crate) async fn send<F: Future<Output = Result<(), Failure>>>(
        &self,
        client: &Client,
        call: &Call<'_>,
        mut encoding: Encoding,
        before_sending: impl Fn() -> F,
    ) -> Result<Response<Body>, Failure> {
        if self.config.disable_compression {
            encoding = Encoding::Plain;
        }
        before_sending().await?;
        let turn = timeout(PROBE_DEADLINE, self.first_request.acquire()).await;
        let mut sent = client.send(call.request(encoding)?).await;
        self.first_request.close();
        drop(turn);
        for _ in 0..2 {
            if let Err(kube::Error::Service(error)) = &sent
                && error.is::<PluginError>()
            {
                let message = format!("cannot log in to {}: {error}", self.site);
                return Err(Failure::new(Cause::Unauthorized, message));
            }
            if sent.is_err() {
                self.doubts.note();
                before_sending().await?;
                sent = client.send(call.request(encoding)?).await;
            }
        }
        let response = sent.map_err(|error| self.unreachable(&root_cause(&error)))?;
        let code = response.status();
        if code.is_success() || (code == StatusCode::NOT_MODIFIED && call.etag.is_some()) {
            return Ok(response);
        }
        let asked = response.headers().get(RETRY_AFTER);
        let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
        // A `Retry-After` of 0 must differ from none.
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).max(FIRST_RETRY));
        let body = self.collect(response).await?.into_body();
        Err(Failure::from_response(
            code.as_u16(),
            retry_after,
            &body,
            call.subject,
        ))
    }

    pub(crate) async fn collect(
        &self,
        response: Response<Body>,
    ) -> Result<Response<Bytes>, Failure> {
        let (head, body) = response.into_parts();
        let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
        let mut body = collected
            .map(|body| body.to_bytes())
            .map_err(|error| self.unreachable(&root_cause(&*error)))?;
        let encoding = head.headers.get(CONTENT_ENCODING);
        if encoding.is_some_and(|it| it == "gzip") && !body.is_empty() {
            body = inflate(&body).ok_or_else(|| Failure::unclear(head.status.as_u16()))?;
        }
        Ok(Response::from_parts(head, body))
    }

    pub(crate) fn unreachable(&self, why: &str) -> Failure {
        let message = format!("cannot reach {}: {why}", self.site);
        Failure::new(Cause::Unreachable, message)
    }

    /// One failed request is no outage. A probe decides, and then waits for the server's return.
    pub(crate) fn suspect_an_outage(self: &Arc<Self>) {
        self.doubts.note();
        if !self.is_probing.swap(true, Ordering::AcqRel) {
            let (what, server) = (format!("the probe of {}", self.site), Arc::downgrade(self));
            tokio::spawn(supervise(what, move || probe_until_back(server.clone())));
        }
    }
}

/// A server that is starting refuses requests in many ways, so it counts as away until it is ready.
async fn probe_until_back(weak: Weak<Server>) {
    let mut unready = 0;
    while let Some(server) = weak.upgrade() {
        let probe = server.fetch("/readyz", Subject::Server);
        let answer = server.within(PROBE_DEADLINE, probe).await;
        let was_away = server.is_there().is_err();
        match answer {
            Err(failure) if failure.cause == Cause::Unreachable => {
                unready = 0;
                if !was_away {
                    tracing::warn!("{failure}; waiting for it");
                    server.outage.send_replace(Some(failure));
                }
            }
            Err(_) if was_away && unready < UNREADY_PROBES => unready += 1,
            _ => {
                if was_away {
                    tracing::info!("{} is back", server.site);
                    server.outage.send_replace(None);
                }
                return server.is_probing.store(false, Ordering::Release);
            }
        }
        drop(server);
        sleep(PROBE_INTERVAL).await;
    }
}

fn unusable(site: &Site, error: &(dyn Error + 'static)) -> Failure {
    let message = format!("cannot set up a client for {site}: {}", root_cause(error));
    Failure::new(Cause::Other, message)
}

fn inflate(compressed: &[u8]) -> Option<Bytes> {
    let mut plain = Vec::new();
    let mut limited = MultiGzDecoder::new(compressed).take(MAX_RESPONSE_BYTES as u64);
    let length = limited.read_to_end(&mut plain).ok()?;
    (length < MAX_RESPONSE_BYTES).then(|| plain.into())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
