//! One API server's connection: deadlines on every request, and one log line for each outage.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, IF_NONE_MATCH, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::transport;
use crate::{Cause, Failure, Fence, Kind, Site};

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

#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    pub(super) fence: Fence,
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
}

struct Pools {
    first: Arc<Client>,
    further: Vec<Arc<Client>>,
    built: Instant,
}

/// A request that can be sent again.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) url: String,
    pub(super) accept: &'static str,
    pub(super) content_type: &'static str,
    pub(super) body: Bytes,
    pub(super) kind: Option<&'a Kind>,
    /// The entity tag of an answer that the caller has already.
    pub(super) unless: Option<&'a HeaderValue>,
}

impl<'a> Call<'a> {
    pub(super) fn get(url: String, kind: Option<&'a Kind>) -> Self {
        let json = "application/json";
        Self {
            method: Method::GET,
            url,
            accept: json,
            content_type: json,
            body: Bytes::new(),
            kind,
            unless: None,
        }
    }
}

impl Connection {
    pub fn new(site: Site, config: Config) -> Result<Self, Failure> {
        Self::with_proxy_headers(site, config, HeaderMap::new())
    }

    pub(crate) fn with_proxy_headers(
        site: Site,
        config: Config,
        proxy_headers: HeaderMap,
    ) -> Result<Self, Failure> {
        let first = build(&site, &config, &proxy_headers)?;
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
        };
        Ok(Self {
            shared: Arc::new(shared),
            fence: Fence::open(),
        })
    }

    /// The same connection, which writes only while the fence is open.
    pub(crate) fn fenced(&self, fence: &Fence) -> Self {
        Self {
            shared: self.shared.clone(),
            fence: fence.clone(),
        }
    }

    pub fn site(&self) -> &Site {
        &self.shared.site
    }

    /// For `kube::Api`. Its requests have no deadline and pass no fence.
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

    pub(super) async fn call(&self, call: &Call<'_>) -> Result<Bytes, Failure> {
        self.exchange(call).await.map(Response::into_body)
    }

    pub(super) async fn exchange(&self, call: &Call<'_>) -> Result<Response<Bytes>, Failure> {
        let client = self.client();
        self.guarded(async {
            let (head, body) = self.open(&client, call).await?.into_parts();
            Ok(Response::from_parts(head, self.collect(body).await?))
        })
        .await
    }

    /// Opens a watch. The pool counts it for as long as the second value lives.
    pub(super) async fn stream(&self, call: &Call<'_>) -> Result<(Body, Arc<Client>), Failure> {
        let pool = self.pool_with_room()?;
        let response = self.guarded(self.open(&pool, call)).await?;
        Ok((response.into_body(), pool))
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

    async fn guarded<T>(
        &self,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        if let Some(failure) = self.shared.outage.borrow().clone() {
            return Err(failure);
        }
        let result = timeout(DEADLINE, request)
            .await
            .unwrap_or_else(|_| Err(self.unreachable("no answer in time")));
        match &result {
            Err(failure) if failure.cause == Cause::Unreachable => self.suspect(),
            Err(failure) if failure.cause == Cause::Unauthorized => self.shared.reauthenticate(),
            _ => {}
        }
        result
    }

    /// A request that meets a connection as it closes (GOAWAY) is sent again, on a new one. Every
    /// write has a precondition or is an apply, so one that did arrive does no harm.
    async fn open(&self, client: &Client, call: &Call<'_>) -> Result<Response<Body>, Failure> {
        let _turn = timeout(PROBE_DEADLINE, self.shared.first_request.acquire()).await;
        let mut sent = client.send(request(call)?).await;
        self.shared.first_request.close();
        for _ in 0..2 {
            if sent.is_err() {
                sent = client.send(request(call)?).await;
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
        let body = self.collect(response.into_body()).await?;
        Err(Failure::from_response(
            code.as_u16(),
            seconds.map(Duration::from_secs),
            &body,
            call.kind,
        ))
    }

    async fn collect(&self, body: Body) -> Result<Bytes, Failure> {
        let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
        collected
            .map(|body| body.to_bytes())
            .map_err(|error| self.unreachable(&root_cause(&*error)))
    }

    pub(super) fn unreachable(&self, why: &str) -> Failure {
        Failure::new(
            Cause::Unreachable,
            format!("cannot reach {}: {why}", self.site()),
        )
    }

    /// One failed request is no outage. A probe decides, and then waits for the server's return.
    pub(super) fn suspect(&self) {
        if !self.shared.probing.swap(true, Ordering::AcqRel) {
            tokio::spawn(probe_until_back(Arc::downgrade(&self.shared)));
        }
    }

    async fn probe(&self) -> Result<Bytes, Failure> {
        let call = Call::get("/readyz".to_owned(), None);
        let answer = timeout(PROBE_DEADLINE, async {
            self.collect(self.open(&self.client(), &call).await?.into_body())
                .await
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
        build(&self.site, &self.config, &self.proxy_headers)
    }

    /// Reads certificate files and runs the kubeconfig's credential plugin again.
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

fn build(site: &Site, config: &Config, proxy_headers: &HeaderMap) -> Result<Arc<Client>, Failure> {
    transport::client(config, proxy_headers)
        .map(Arc::new)
        .map_err(|error| {
            let why = match error.downcast_ref() {
                Some(kube::Error::Auth(error)) => super::kubeconfig::explain(error, config),
                _ => root_cause(&*error),
            };
            Failure::new(
                Cause::Other,
                format!("cannot set up a client for {site}: {why}"),
            )
        })
}

fn request(call: &Call<'_>) -> Result<Request<Body>, Failure> {
    let request = Request::builder().method(&call.method).uri(&call.url);
    let mut request = request
        .header(ACCEPT, HeaderValue::from_static(call.accept))
        .header(CONTENT_TYPE, HeaderValue::from_static(call.content_type));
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
