//! Builds each Push member's connection from its Cluster and Secret, and again when they change.

use flotilla_api::{Cluster, ClusterSpec, ObjectId, SyncMode};
use http::{HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::cache::fingerprint;
use crate::{
    Cause, Connection, Controller, Failure, Feed, Lane, Memo, Object, Plan, Site, Sites, Unknown,
    View,
};

/// A controller only for its wake-ups: it writes to [`Sites`], and to no server.
pub(super) struct Credentials(pub(super) Sites);

/// Only a token and a CA are taken from a Secret: a kubeconfig there could run commands.
#[derive(Hash)]
struct Access {
    endpoint: String,
    proxy: String,
    proxy_headers: Vec<(String, String)>,
    insecure: bool,
    token: String,
    authority: Vec<u8>,
}

impl Controller for Credentials {
    fn name(&self) -> &'static str {
        "credentials"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        feed.kind
            .is::<Cluster>()
            .then(|| (object.id(), Lane::default()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let site = Site::member(&key.name);
        let Some(cluster) = view.spec().get::<Cluster>("", &key.name)? else {
            self.0.set(
                &site,
                Err(Failure::new(Cause::Unreachable, format!("{site} has left"))),
            );
            return Ok(Plan::gone());
        };
        let access = match access(&cluster.spec, view) {
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            Err(Unknown::Failed(failure)) => Err(failure),
            Ok(access) => Ok(access),
        };
        let print = fingerprint(&access);
        if memo.with(|built: &mut u64| std::mem::replace(built, print)) != print {
            self.0
                .set(&site, access.and_then(|access| connect(&site, access)));
        }
        Ok(Plan::idle())
    }

    fn needs_installation(&self) -> bool {
        false
    }
}

fn unusable(message: impl AsRef<str>) -> Failure {
    Failure::new(Cause::Unauthorized, message)
}

fn access(spec: &ClusterSpec, view: View<'_>) -> Result<Access, Unknown> {
    if spec.sync_mode == SyncMode::Pull {
        return Err(unusable("the hub does not connect to a Pull cluster").into());
    }
    let at = spec
        .secret_ref
        .as_ref()
        .ok_or_else(|| unusable("the Cluster has no spec.secretRef"))?;
    let name = format!("Secret {}/{}", at.namespace, at.name);
    let secret = view.object(
        &Feed::within::<Secret>(&at.namespace),
        &at.namespace,
        &at.name,
    )?;
    let secret = secret
        .ok_or_else(|| unusable(format!("{name} does not exist")))?
        .typed::<Secret>()?;
    let bytes = |key| {
        secret
            .data
            .as_ref()
            .and_then(|data| data.get(key))
            .map(|value| value.0.clone())
    };
    let token = String::from_utf8_lossy(&bytes("token").unwrap_or_default())
        .trim()
        .to_owned();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(unusable(format!("{name} has no usable key \"token\"")).into());
    }
    Ok(Access {
        endpoint: spec.api_endpoint.clone(),
        proxy: spec.proxy_url.clone(),
        proxy_headers: spec.proxy_header.clone().into_iter().collect(),
        insecure: spec.insecure_skip_tls_verification,
        token,
        authority: bytes("caBundle").unwrap_or_default(),
    })
}

fn connect(site: &Site, access: Access) -> Result<Connection, Failure> {
    let endpoint = access
        .endpoint
        .parse()
        .ok()
        .filter(|url: &http::Uri| url.scheme().is_some());
    let mut config =
        Config::new(endpoint.ok_or_else(|| unusable("spec.apiEndpoint is not a URL"))?);
    config.auth_info.token = Some(access.token.into());
    config.accept_invalid_certs = access.insecure;
    let certificates: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&access.authority).collect();
    match certificates {
        Ok(found) if !found.is_empty() => {
            config.root_cert = Some(found.iter().map(|der| der.to_vec()).collect())
        }
        _ if access.authority.is_empty() || access.insecure => {}
        _ => {
            return Err(unusable(
                "the Secret's key \"caBundle\" holds no PEM certificate",
            ));
        }
    }
    if !access.proxy.is_empty() {
        config.proxy_url = Some(
            access
                .proxy
                .parse()
                .map_err(|_| unusable("spec.proxyURL is not a URL"))?,
        );
    }
    let headers: Option<HeaderMap> = (access.proxy_headers.iter())
        .map(|(name, value)| {
            Some((
                HeaderName::try_from(name).ok()?,
                HeaderValue::try_from(value).ok()?,
            ))
        })
        .collect();
    let headers = headers.ok_or_else(|| unusable("spec.proxyHeader holds an invalid header"))?;
    Connection::with_proxy_headers(site.clone(), config, headers)
}
