//! TLS for the servers that tests run on loopback: gateways, webhooks and kubelets.

use std::sync::Arc;

use anyhow::Result;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

/// A self-signed certificate for 127.0.0.1.
#[derive(Clone)]
pub(crate) struct Tls {
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) certificate_pem: String,
}

impl Tls {
    pub(crate) const HTTP1: &str = "http/1.1";
    pub(crate) const HTTP2: &str = "h2";

    pub(crate) fn offering(protocol: &str) -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[expect(deprecated, reason = "ring is the one provider that Flotilla builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)?;
        config.alpn_protocols = vec![protocol.into()];
        Ok(Self {
            config: Arc::new(config),
            certificate_pem: identity.cert.pem(),
        })
    }

    /// Answers the requests of one connection until it ends.
    pub(crate) async fn serve_http2<F>(
        self,
        stream: TcpStream,
        respond: impl Fn(Request<Incoming>) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<Response<Body>>> + Send + 'static,
    {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(TlsAcceptor::from(self.config).accept(stream).await?);
        let builder = http2::Builder::new(TokioExecutor::new());
        Ok(builder
            .serve_connection(stream, service_fn(respond))
            .await?)
    }
}
