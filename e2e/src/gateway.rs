//! A TLS gateway on loopback before a real API server, which can be made to answer by itself.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::tls::Tls;
use crate::{Kubectl, block_on};

/// Given a request's method and path, the code and body to answer with, or `None` to pass it on.
type Rule = Box<dyn Fn(&Method, &str) -> Option<(u16, String)> + Send>;

/// It passes requests on as the server's administrator, under a certificate that nobody trusts.
pub struct Gateway {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _listener: JoinSet<()>,
}

struct State {
    server: Client,
    rule: Option<Rule>,
    connections: JoinSet<Result<()>>,
}

impl Gateway {
    pub fn before(server: &Kubectl<'_>) -> Result<Self> {
        let tls = Tls::offering(Tls::HTTP2)?;
        let state = Arc::new(Mutex::new(State {
            server: server.client()?,
            rule: None,
            connections: JoinSet::new(),
        }));
        block_on(async {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            let (address, mut listener) = (socket.local_addr()?, JoinSet::new());
            listener.spawn(listen(socket, tls, state.clone()));
            Ok(Self {
                address,
                state,
                _listener: listener,
            })
        })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// It ends the open connections, so that watches meet the rule too.
    pub fn answer(&self, rule: impl Fn(&Method, &str) -> Option<(u16, String)> + Send + 'static) {
        let mut state = self.state.lock();
        state.rule = Some(Box::new(rule));
        state.connections.abort_all();
    }

    pub fn pass_everything(&self) {
        self.state.lock().rule = None;
    }

    /// Puts another server behind the same address, and ends the open connections.
    pub fn lead_to(&self, server: &Kubectl<'_>) -> Result<()> {
        let server = server.client()?;
        let mut state = self.state.lock();
        state.server = server;
        state.connections.abort_all();
        Ok(())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.state.lock().connections.abort_all();
    }
}

async fn listen(socket: TcpListener, tls: Tls, shared: Arc<Mutex<State>>) {
    while let Ok((stream, _)) = socket.accept().await {
        let mut state = shared.lock();
        let (server, shared) = (state.server.clone(), shared.clone());
        let respond = move |request| respond(request, server.clone(), shared.clone());
        (state.connections).spawn(tls.clone().serve_http2(stream, respond));
    }
}

async fn respond(
    request: Request<Incoming>,
    server: Client,
    state: Arc<Mutex<State>>,
) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let own = (state.lock().rule.as_ref()).and_then(|rule| rule(&head.method, head.uri.path()));
    if let Some((code, body)) = own {
        let mut response = Response::builder().status(code);
        if code == 429 {
            response = response.header(header::RETRY_AFTER, 0);
        }
        return Ok(response.body(body.into_bytes().into())?);
    }
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut onward = Request::builder().method(&head.method).uri(path);
    for name in [header::ACCEPT, header::CONTENT_TYPE] {
        if let Some(value) = head.headers.get(&name) {
            onward = onward.header(name, value);
        }
    }
    Ok(server.send(onward.body(body.into())?).await?)
}
