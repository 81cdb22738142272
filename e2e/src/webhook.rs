//! A webhook on loopback, for admission or for conversion.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::block_on;
use crate::tls::Tls;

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
        let tls = Tls::offering(Tls::HTTP2)?;
        let authority = BASE64_STANDARD.encode(&tls.certificate_pem);
        block_on(async {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            let url = format!("https://{}", socket.local_addr()?);
            let mut listener = JoinSet::new();
            listener.spawn(listen(socket, tls, answer));
            Ok(Self {
                client_config: json!({"url": url, "caBundle": authority}),
                _listener: listener,
            })
        })
    }
}

async fn listen(socket: TcpListener, tls: Tls, answer: Answer) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = socket.accept().await {
        let answer = answer.clone();
        let respond = move |request| respond(request, answer.clone());
        connections.spawn(tls.clone().serve_http2(stream, respond));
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
