//! Members that are no more than an API endpoint: one TLS listener, which tells them apart by token.

mod objects;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use self::objects::{Objects, Place};
use super::load::{self, STALL};
use super::rig::Rig;
use crate::wait::poll;
use crate::{block_on, condition};

pub(super) const GROUP_LABEL: &str = "group";
pub(super) const GROUPS: u32 = 10;
const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
/// Of the documents, which never change.
const ENTITY_TAG: HeaderValue = HeaderValue::from_static("\"1\"");

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub(super) struct Members {
    server: Arc<Server>,
    address: SocketAddr,
    certificate: String,
    listener: JoinHandle<()>,
}

struct Server {
    members: Vec<Mutex<Objects>>,
    /// The hub's own answers for `/api`, `/apis` and `/version`, so that they have a real size.
    documents: Vec<(&'static str, Bytes)>,
    writes: AtomicU64,
    deployments: watch::Sender<u32>,
}

impl Members {
    /// Named `simulated0` and so on, each with this many pods.
    pub(super) fn start(rig: &Rig, count: u32, pods: u32) -> Result<Self> {
        let document = |path| {
            let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
            let request = Request::get(path)
                .header(header::ACCEPT, aggregated)
                .body(Vec::new())?;
            Ok((path, block_on(rig.hub.request_text(request))?.into()))
        };
        let server = Arc::new(Server {
            members: (0..count)
                .map(|_| Mutex::new(Objects::with_pods(pods)))
                .collect(),
            documents: ["/api", "/apis", "/version"]
                .map(document)
                .into_iter()
                .collect::<Result<_>>()?,
            writes: AtomicU64::default(),
            deployments: watch::Sender::default(),
        });
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate =
            rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&key)?;
        #[expect(deprecated, reason = "ring is the one provider that Flotilla builds")]
        let provider = rustls::crypto::ring::default_provider();
        let mut tls = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        block_on(async {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            Ok(Self {
                address: socket.local_addr()?,
                certificate: certificate.pem(),
                listener: tokio::spawn(listen(socket, Arc::new(tls).into(), server.clone())),
                server,
            })
        })
    }

    /// Creates their Secrets and Clusters, and waits until all are Ready.
    pub(super) fn join(&self, rig: &Rig) -> Result<()> {
        let count = u32::try_from(self.server.members.len())?;
        block_on(load::for_each(0..count, |number| async move {
            let name = format!("simulated{number}");
            let secret = json!({"metadata": {"name": name}, "stringData": {"token": number.to_string(), "caBundle": self.certificate}});
            load::create(
                &rig.hub,
                "/api/v1/namespaces/karmada-cluster/secrets",
                secret,
            )
            .await?;
            let cluster = json!({
                "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
                "metadata": {"name": name, "labels": {GROUP_LABEL: (number % GROUPS).to_string()}},
                "spec": {
                    "syncMode": "Push", "apiEndpoint": format!("https://{}", self.address),
                    "secretRef": {"namespace": "karmada-cluster", "name": name},
                },
            });
            load::create(&rig.hub, CLUSTERS, cluster).await
        }))?;
        poll(STALL + Duration::from_secs(count.into()), || {
            std::thread::sleep(Duration::from_millis(u64::from(count) * 5));
            let request = Request::get(CLUSTERS).body(Vec::new())?;
            let list: Value = block_on(rig.hub.request(request))?;
            let clusters = list["items"].as_array().context("no items")?.iter();
            let unready = clusters.filter(|it| condition(it, "Ready")["status"] != "True");
            let unready = unready.count();
            ensure!(unready == 0, "{unready} members are not Ready");
            Ok(())
        })
    }

    /// Until they hold this many between them.
    pub(super) async fn await_deployments(&self, count: u32) -> Result<()> {
        let mut held = self.server.deployments.subscribe();
        while *held.borrow_and_update() < count {
            let changed = tokio::time::timeout(STALL, held.changed()).await;
            changed.context("copies have stopped arriving")??;
        }
        Ok(())
    }

    /// Leases are left out, as they are for real members.
    pub(super) fn writes(&self) -> u64 {
        self.server.writes.load(Ordering::Relaxed)
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn listen(socket: TcpListener, tls: TlsAcceptor, server: Arc<Server>) {
    while let Ok((stream, _)) = socket.accept().await {
        let (tls, server) = (tls.clone(), server.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = service_fn(|request| server.clone().answer(request));
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(stream, service)
                .await?;
            anyhow::Ok(())
        });
    }
}

impl Server {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let token = head
            .headers
            .get(header::AUTHORIZATION)
            .context("no token")?
            .to_str()?;
        let number: usize = token.trim_start_matches("Bearer ").parse()?;
        let member = self.members.get(number).context("no such member")?;
        let path = head.uri.path();
        if let Some((_, document)) = self.documents.iter().find(|(at, _)| *at == path) {
            if head.headers.get(header::IF_NONE_MATCH) == Some(&ENTITY_TAG) {
                let mut response = whole("");
                *response.status_mut() = StatusCode::NOT_MODIFIED;
                return Ok(response);
            }
            let mut response = whole(document.clone());
            response.headers_mut().insert(header::ETAG, ENTITY_TAG);
            return Ok(response);
        }
        let Some(place) = Place::of(path) else {
            return Ok(whole("ok"));
        };
        let parameter = |name: &str| {
            let mut pairs = head.uri.query()?.split('&');
            pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let number = |name| parameter(name).and_then(|text| text.parse().ok());
        if head.method != Method::GET {
            let object = serde_json::from_slice(&body.collect().await?.to_bytes())?;
            let (stored, is_new) = member.lock().apply(&place, object);
            self.writes
                .fetch_add(u64::from(place.plural != "leases"), Ordering::Relaxed);
            if is_new && place.plural == "deployments" {
                self.deployments.send_modify(|count| *count += 1);
            }
            return Ok(whole(stored));
        }
        Ok(if !place.name.is_empty() {
            member
                .lock()
                .get(&place)
                .map_or_else(|| not_found(path, &place), whole)
        } else if parameter("watch").is_some() {
            let mut events = member
                .lock()
                .watch(&place, number("resourceVersion").unwrap_or(0));
            let frames = futures::stream::poll_fn(move |context| {
                events
                    .poll_recv(context)
                    .map(|event| event.map(|line| Ok(Frame::data(line))))
            });
            Response::new(StreamBody::new(frames).boxed_unsync())
        } else {
            let (from, limit) = (number("continue"), number("limit"));
            whole(
                member
                    .lock()
                    .list(&place, from.unwrap_or(0), limit.unwrap_or(usize::MAX)),
            )
        })
    }
}

fn whole(bytes: impl Into<Bytes>) -> Response<Body> {
    Response::new(Full::new(bytes.into()).boxed_unsync())
}

fn not_found(path: &str, place: &Place<'_>) -> Response<Body> {
    let group = (path.strip_prefix("/apis/")).and_then(|rest| rest.split('/').next());
    let details = json!({"name": place.name, "group": group, "kind": place.plural});
    let status = json!({"kind": "Status", "code": 404, "reason": "NotFound", "message": "not found", "details": details});
    let mut response = whole(status.to_string());
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}
