//! A webhook on loopback, for admission or for conversion.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::block_on;

/// Given the `request` of a review, its `response`.
type Answer = Arc<dyn Fn(&Value) -> Value + Send + Sync>;

pub struct Webhook {
    /// The `clientConfig` by which an API server reaches it.
    pub client_config: Value,
    _listener: JoinSet<()>,
}

impl Webhook {
    /// `patch` gives the JSON patch for an admission request.
    pub fn mutating(patch: fn(&Value) -> Value) -> Result<Self> {
        Self::start(Arc::new(move |request| {
            let patch = BASE64_STANDARD.encode(patch(request).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        }))
    }

    /// `convert` changes the fields of an object, whose `apiVersion` is the desired one already.
    pub fn converting(convert: fn(&mut Value)) -> Result<Self> {
        Self::start(Arc::new(move |request| {
            let mut objects = request["objects"].clone();
            for object in objects.as_array_mut().into_iter().flatten() {
                object["apiVersion"] = request["desiredAPIVersion"].clone();
                convert(object);
            }
            json!({"result": {"status": "Success"}, "convertedObjects": objects})
        }))
    }

    fn start(answer: Answer) -> Result<Self> {
        let identity =
            rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "ring is the one provider that Flotilla builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        block_on(async {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            let url = format!("https://{}", socket.local_addr()?);
            let mut listener = JoinSet::new();
            listener.spawn(listen(socket, Arc::new(config).into(), answer));
            Ok(Self {
                client_config: json!({"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())}),
                _listener: listener,
            })
        })
    }
}

async fn listen(socket: TcpListener, tls: TlsAcceptor, answer: Answer) {
    let mut connections = JoinSet::<Result<()>>::new();
    while let Ok((stream, _)) = socket.accept().await {
        let (tls, answer) = (tls.clone(), answer.clone());
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = service_fn(|request| respond(request, answer.clone()));
            let builder = http2::Builder::new(TokioExecutor::new());
            Ok(builder.serve_connection(stream, service).await?)
        });
    }
}

async fn respond(request: Request<Incoming>, answer: Answer) -> Result<Response<Body>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut response = answer(&review["request"]);
    response["uid"] = review["request"]["uid"].clone();
    let review =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    let answer = Response::builder().header("content-type", "application/json");
    Ok(answer.body(review.to_string().into_bytes().into())?)
}
