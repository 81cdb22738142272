//! One API server's connection: deadlines on every request, and one log line for each outage.

use std::error::Error;
use std::future::ready;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH, RETRY_AFTER,
};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::identity::{Doubts, Expected};
use super::plugin::{Plugin, PluginError};
use super::{discover, transport};
use crate::{Catalog, Cause, Failure, Fence, Site, Subject, supervise};

/// Above the 30 s that a server allows an admission webhook.
const DEADLINE: Duration = Duration::from_secs(35);
const PROBE_DEADLINE: Duration = Duration::from_secs(4);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// A server that answers but stays unready for this many probes is used anyway.
const UNREADY_PROBES: u32 = 40;
/// A page of the largest objects that etcd stores fits in this.
const MAX_RESPONSE_BYTES: usize = 512 << 20;
/// A server allows 100 streams on a connection, and requests must never wait behind watches.
const WATCHES_PER_POOL: usize = 48;
const REAUTHENTICATE_AFTER: Duration = Duration::from_secs(10);
/// How often a busy server is asked again, as by kubectl.
const WAITS: usize = 10;
/// For a `Retry-After` of 0, which must differ from none.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
/// Discovery learns of a CRD's coming or going a moment apart from the handler of its objects.
const DISCOVERY_LAG: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_millis(1500),
];

#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    pub(super) fence: Fence,
    pub(super) expected: Option<Arc<Expected>>,
    /// A request waits for as long as `Retry-After` asks, and is sent again.
    waits: bool,
}

struct Shared {
    site: Site,
    config: Config,
    proxy_headers: HeaderMap,
    pools: Mutex<Pools>,
    /// Lets one request go ahead, and closes at its answer. Requests that find no connection open
    /// each make their own, and handshakes are most of the start of a large fleet.
    first_request: Semaphore,
    /// Why the server is away, while it is.
    outage: watch::Sender<Option<Failure>>,
    probing: AtomicBool,
    doubts: Doubts,
}

struct Pools {
    first: Arc<Client>,
    further: Vec<Arc<Client>>,
    built: Instant,
}

/// How an answer is read. One that is read whole may be compressed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    Whole,
    Streamed,
}

/// A request that can be sent again.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) url: String,
    pub(super) accept: &'static str,
    pub(super) content_type: &'static str,
    pub(super) body: Bytes,
    pub(super) subject: Subject<'a>,
    /// The entity tag of an answer that the caller has already.
    pub(super) unless: Option<&'a HeaderValue>,
}

impl<'a> Call<'a> {
    pub(super) fn get(url: String, subject: Subject<'a>) -> Self {
        let json = "application/json";
        Self {
            method: Method::GET,
            url,
            accept: json,
            content_type: json,
            body: Bytes::new(),
            subject,
            unless: None,
        }
    }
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
        let doubts = Doubts::default();
        let first = build(&site, &config, &proxy_headers, &doubts)?;
        if let Some(plugin) = Plugin::of(&config.auth_info) {
            plugin.log_in().map_err(|error| unusable(&site, &error))?;
        }
        let pools = Mutex::new(Pools {
            first,
            further: Vec::new(),
            built: Instant::now(),
        });
        let (outage, probing) = Default::default();
        let shared = Shared {
            site,
            config,
            proxy_headers,
            pools,
            first_request: Semaphore::new(1),
            outage,
            probing,
            doubts,
        };
        Ok(Self {
            shared: Arc::new(shared),
            fence: Fence::open(),
            expected: None,
            waits: true,
        })
    }

    /// The same connection, which writes only while the fence is open.
    pub(crate) fn fenced(&self, fence: &Fence) -> Self {
        Self {
            fence: fence.clone(),
            ..self.without_waiting()
        }
    }

    /// The same connection, for a caller that has its own deadlines or its own queue: a busy
    /// server's refusal is passed on at once.
    #[must_use]
    pub fn without_waiting(&self) -> Self {
        Self {
            waits: false,
            ..self.clone()
        }
    }

    pub fn site(&self) -> &Site {
        &self.shared.site
    }

    /// For `kube::Api`. Its requests have no deadline, and pass no fence or check of identity.
    pub fn client(&self) -> Client {
        Client::clone(&self.shared.pools.lock().first)
    }

    /// Completes when an outage, present or to come, has ended.
    pub async fn recovered(&self) {
        let mut outage = self.shared.outage.subscribe();
        let _ = outage.wait_for(Option::is_some).await.map(drop);
        let _ = outage.wait_for(Option::is_none).await.map(drop);
    }

    pub(super) fn is_away(&self) -> bool {
        self.shared.outage.borrow().is_some()
    }

    pub(super) fn outage(&self) -> Option<Failure> {
        self.shared.outage.borrow().clone()
    }

    pub(super) fn doubts(&self) -> &Doubts {
        &self.shared.doubts
    }

    /// Posts a question that stores nothing, such as an access review.
    pub async fn ask(&self, path: &str, json: Vec<u8>) -> Result<Bytes, Failure> {
        let call = Call {
            method: Method::POST,
            body: json.into(),
            ..Call::get(path.to_owned(), Subject::Server)
        };
        self.call(&call).await
    }

    pub(super) async fn call(&self, call: &Call<'_>) -> Result<Bytes, Failure> {
        let answer = self.unless_kind_is_missing(call, || self.exchange(call));
        answer.await.map(Response::into_body)
    }

    pub(super) async fn exchange(&self, call: &Call<'_>) -> Result<Response<Bytes>, Failure> {
        let client = self.client();
        self.guarded(|| async {
            let response = self.open_checked(&client, call, Delivery::Whole).await?;
            self.collect(response).await
        })
        .await
    }

    /// Opens a watch. The pool counts it for as long as the second value lives.
    pub(super) async fn stream(&self, call: &Call<'_>) -> Result<(Body, Arc<Client>), Failure> {
        let pool = self.pool_with_room()?;
        let open = || self.guarded(|| self.open_checked(&pool, call, Delivery::Streamed));
        let response = self.unless_kind_is_missing(call, open).await?;
        Ok((response.into_body(), pool))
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
            let discovered = Box::pin(discover(self, &Catalog::default())).await;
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

    /// The identity is confirmed afterwards too, since the request may have opened a new socket.
    async fn open_checked(
        &self,
        client: &Client,
        call: &Call<'_>,
        delivery: Delivery,
    ) -> Result<Response<Body>, Failure> {
        let confirm = || Box::pin(self.confirm_identity());
        let answer = self.open(client, call, delivery, confirm).await;
        let is_unanswered = |failure: &Failure| failure.cause == Cause::Unreachable;
        if !answer.as_ref().is_err_and(is_unanswered) {
            confirm().await?;
        }
        answer
    }

    fn pool_with_room(&self) -> Result<Arc<Client>, Failure> {
        let mut pools = self.shared.pools.lock();
        let mut all = std::iter::once(&pools.first).chain(&pools.further);
        if let Some(pool) = all.find(|pool| Arc::strong_count(pool) <= WATCHES_PER_POOL) {
            return Ok(pool.clone());
        }
        let pool = self.shared.build()?;
        pools.further.push(pool.clone());
        Ok(pool)
    }

    /// Each attempt has the whole deadline.
    pub(super) async fn guarded<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let mut waits_left = if self.waits { WAITS } else { 0 };
        loop {
            let asked = match self.attempt(request()).await {
                Err(Failure {
                    cause: Cause::Busy(asked),
                    ..
                }) if waits_left > 0 && (SHORTEST_WAIT..=Self::LONGEST_WAIT).contains(&asked) => {
                    asked
                }
                answer => return answer,
            };
            waits_left -= 1;
            sleep(asked).await;
        }
    }

    async fn attempt<T>(
        &self,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        if let Some(failure) = self.outage() {
            return Err(failure);
        }
        let result = timeout(DEADLINE, request)
            .await
            .unwrap_or_else(|_| Err(self.unreachable("no answer in time")));
        match &result {
            Err(failure) if failure.cause == Cause::Unreachable => self.suspect(),
            Err(failure) if failure.cause == Cause::Unauthorized => self.shared.reauthenticate(),
            Err(failure) if matches!(failure.cause, Cause::Unclear(_)) => self.doubts().note(),
            _ => {}
        }
        result
    }

    /// A request that meets a connection as it closes (GOAWAY) is sent again, on a new one. Every
    /// write has a precondition or is an apply, so one that did arrive does no harm.
    pub(super) async fn open<F: Future<Output = Result<(), Failure>>>(
        &self,
        client: &Client,
        call: &Call<'_>,
        delivery: Delivery,
        before_sending: impl Fn() -> F,
    ) -> Result<Response<Body>, Failure> {
        let takes_gzip = delivery == Delivery::Whole && !self.shared.config.disable_compression;
        before_sending().await?;
        let turn = timeout(PROBE_DEADLINE, self.shared.first_request.acquire()).await;
        let mut sent = client.send(request(call, takes_gzip)?).await;
        self.shared.first_request.close();
        drop(turn);
        for _ in 0..2 {
            if let Err(kube::Error::Service(error)) = &sent
                && error.is::<PluginError>()
            {
                let message = format!("cannot log in to {}: {error}", self.site());
                return Err(Failure::new(Cause::Unauthorized, message));
            }
            if sent.is_err() {
                self.doubts().note();
                before_sending().await?;
                sent = client.send(request(call, takes_gzip)?).await;
            }
        }
        let response = sent.map_err(|error| self.unreachable(&root_cause(&error)))?;
        let code = response.status();
        if code.is_success() || (code == StatusCode::NOT_MODIFIED && call.unless.is_some()) {
            return Ok(response);
        }
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.collect(response).await?.into_body();
        Err(Failure::from_response(
            code.as_u16(),
            seconds.map(|seconds| Duration::from_secs(seconds).max(SHORTEST_WAIT)),
            &body,
            call.subject,
        ))
    }

    pub(super) async fn collect(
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

    pub(super) fn unreachable(&self, why: &str) -> Failure {
        Failure::new(
            Cause::Unreachable,
            format!("cannot reach {}: {why}", self.site()),
        )
    }

    /// One failed request is no outage. A probe decides, and then waits for the server's return.
    pub(super) fn suspect(&self) {
        self.doubts().note();
        if !self.shared.probing.swap(true, Ordering::AcqRel) {
            let (what, shared) = (
                format!("the probe of {}", self.site()),
                Arc::downgrade(&self.shared),
            );
            tokio::spawn(supervise(what, move || probe_until_back(shared.clone())));
        }
    }

    async fn probe(&self) -> Result<Bytes, Failure> {
        let call = Call::get("/readyz".to_owned(), Subject::Server);
        let answer = timeout(PROBE_DEADLINE, async {
            let answer = self
                .open(&self.client(), &call, Delivery::Whole, || ready(Ok(())))
                .await?;
            Ok(self.collect(answer).await?.into_body())
        });
        answer
            .await
            .unwrap_or_else(|_| Err(self.unreachable("no answer in time")))
    }
}

/// A server that is starting refuses requests in many ways, so it counts as away until it is ready.
async fn probe_until_back(shared: Weak<Shared>) {
    let mut unready = 0;
    while let Some(shared) = shared.upgrade() {
        let connection = Connection {
            shared,
            fence: Fence::open(),
            expected: None,
            waits: false,
        };
        let Shared {
            site,
            outage,
            probing,
            ..
        } = &*connection.shared;
        match connection.probe().await {
            Err(failure) if failure.cause == Cause::Unreachable => {
                unready = 0;
                if !connection.is_away() {
                    tracing::warn!("{failure}; waiting for it");
                    outage.send_replace(Some(failure));
                }
            }
            Err(_) if connection.is_away() && unready < UNREADY_PROBES => unready += 1,
            _ => {
                if connection.is_away() {
                    tracing::info!("{site} is back");
                    outage.send_replace(None);
                }
                return probing.store(false, Ordering::Release);
            }
        }
        drop(connection);
        sleep(PROBE_INTERVAL).await;
    }
}

impl Shared {
    fn build(&self) -> Result<Arc<Client>, Failure> {
        build(&self.site, &self.config, &self.proxy_headers, &self.doubts)
    }

    /// Reads certificate files again.
    fn reauthenticate(&self) {
        let mut pools = self.pools.lock();
        if pools.built.elapsed() >= REAUTHENTICATE_AFTER {
            let first = self.build().unwrap_or_else(|_| pools.first.clone());
            *pools = Pools {
                first,
                further: Vec::new(),
                built: Instant::now(),
            };
        }
    }
}

fn build(
    site: &Site,
    config: &Config,
    proxy_headers: &HeaderMap,
    doubts: &Doubts,
) -> Result<Arc<Client>, Failure> {
    transport::client(config, proxy_headers, doubts)
        .map(Arc::new)
        .map_err(|error| unusable(site, &*error))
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

fn request(call: &Call<'_>, takes_gzip: bool) -> Result<Request<Body>, Failure> {
    let request = Request::builder().method(&call.method).uri(&call.url);
    let mut request = request
        .header(ACCEPT, HeaderValue::from_static(call.accept))
        .header(CONTENT_TYPE, HeaderValue::from_static(call.content_type));
    if takes_gzip {
        request = request.header(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
    if let Some(tag) = call.unless {
        request = request.header(IF_NONE_MATCH, tag);
    }
    request
        .body(call.body.clone().into())
        .map_err(|error| Failure::new(Cause::Invalid, error.to_string()))
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
