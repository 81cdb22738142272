//! How the hub reaches a Push member, from its Cluster and its Secret.

use std::collections::BTreeMap;

use flotilla_api::{ClusterSpec, SecretRef, SyncMode};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Cause, Connection, Failure, Site};

/// Only plain values are taken from a Secret: a kubeconfig there could run commands.
#[derive(Hash)]
pub struct MemberAccess {
    id: String,
    endpoint: String,
    proxy: String,
    proxy_headers: BTreeMap<String, String>,
    insecure: bool,
    token: String,
    authority: Vec<u8>,
    server_name: String,
}

impl MemberAccess {
    /// The Secret's key for the name to expect in the member's certificate.
    pub const SERVER_NAME_KEY: &str = "tlsServerName";
    /// The Secret's key for the proxy's `user:password`, escaped as in a URL.
    pub const PROXY_LOGIN_KEY: &str = "proxyLogin";

    /// The Secret that [`MemberAccess::new`] needs.
    pub fn secret(spec: &ClusterSpec) -> Result<&SecretRef, Failure> {
        if spec.sync_mode == SyncMode::Pull {
            return Err(unusable("the hub does not connect to a Pull cluster"));
        }
        spec.secret_ref
            .as_ref()
            .ok_or_else(|| unusable("the Cluster has no spec.secretRef"))
    }

    pub fn new(spec: &ClusterSpec, secret: Option<&Secret>) -> Result<Self, Failure> {
        let at = Self::secret(spec)?;
        let name = format!("Secret {}/{}", at.namespace, at.name);
        let secret = secret.ok_or_else(|| unusable(format!("{name} does not exist")))?;
        let bytes = |key| Some(secret.data.as_ref()?.get(key)?.0.clone());
        let text = |key| {
            let bytes = bytes(key).unwrap_or_default();
            String::from_utf8_lossy(&bytes).trim().to_owned()
        };
        let (token, login) = (text("token"), text(Self::PROXY_LOGIN_KEY));
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(unusable(format!("{name} has no usable key \"token\"")));
        }
        Ok(Self {
            id: spec.id.clone(),
            endpoint: spec.api_endpoint.clone(),
            proxy: match spec.proxy_url.split_once("://") {
                Some((scheme, rest)) if !login.is_empty() && !rest.contains('@') => {
                    format!("{scheme}://{login}@{rest}")
                }
                _ => spec.proxy_url.clone(),
            },
            proxy_headers: spec.proxy_header.clone(),
            insecure: spec.insecure_skip_tls_verification,
            token,
            authority: bytes("caBundle").unwrap_or_default(),
            server_name: text(Self::SERVER_NAME_KEY),
        })
    }

    pub fn connect(self, site: &Site) -> Result<Connection, Failure> {
        let endpoint = (self.endpoint.parse::<Uri>().ok()).filter(|url| url.scheme().is_some());
        let endpoint = endpoint.ok_or_else(|| unusable("spec.apiEndpoint is not a URL"))?;
        let mut config = Config::new(endpoint);
        config.auth_info.token = Some(self.token.into());
        config.accept_invalid_certs = self.insecure;
        config.tls_server_name = Some(self.server_name).filter(|name| !name.is_empty());
        let found =
            CertificateDer::pem_slice_iter(&self.authority).map(|der| Some(der.ok()?.to_vec()));
        let found: Option<Vec<_>> = found.collect();
        config.root_cert = found.filter(|it| !it.is_empty());
        if config.root_cert.is_none() && !self.authority.is_empty() && !self.insecure {
            let message = "the Secret's key \"caBundle\" holds no PEM certificate";
            return Err(unusable(message));
        }
        let proxy = (!self.proxy.is_empty()).then(|| self.proxy.parse::<Uri>());
        config.proxy_url =
            (proxy.transpose()).map_err(|_| unusable("spec.proxyURL is not a URL"))?;
        let header = |(name, value)| {
            (HeaderName::try_from(name).ok()).zip(HeaderValue::try_from(value).ok())
        };
        let headers: Option<HeaderMap> = self.proxy_headers.iter().map(header).collect();
        let headers =
            headers.ok_or_else(|| unusable("spec.proxyHeader holds an invalid header"))?;
        Ok(Connection::with_proxy_headers(site.clone(), config, headers)?.expecting(&self.id))
    }
}

fn unusable(message: impl AsRef<str>) -> Failure {
    Failure::new(Cause::Unauthorized, message)
}
