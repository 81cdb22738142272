//! The HTTP stack under a `kube::Client`: HTTP/2 with pings, proxies, and no retries of its own.

use std::path::Path;
use std::time::Duration;

use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::ByteString;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::identity::Doubts;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A half-open connection is noticed within twice this.
const PING: Duration = Duration::from_secs(10);
const SOCKS_PORT: u16 = 1080;
const AGENT: &str = concat!("flotilla/", env!("CARGO_PKG_VERSION"));

/// A client with a connection pool of its own.
pub(super) fn client(
    config: &Config,
    proxy_headers: &HeaderMap,
    doubts: &Doubts,
) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING));
    tcp.set_keepalive_interval(Some(PING));
    tcp.set_keepalive_retries(Some(2));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let doubts = doubts.clone();
    let tcp = tcp.map_response(move |socket| {
        doubts.note();
        socket
    });

    let Some(proxy) = config.proxy_url.clone() else {
        return over(tcp, config);
    };
    let login = login(&proxy);
    let mut headers = proxy_headers.clone();
    if let Some((user, password)) = &login {
        headers.insert(http::header::PROXY_AUTHORIZATION, basic(user, password)?);
    }
    let scheme = proxy.scheme_str().map(str::to_ascii_lowercase);
    match (scheme.as_deref(), login) {
        (Some("socks5" | "socks5h"), login) => {
            let host = proxy.host().unwrap_or_default();
            let port = proxy.port_u16().unwrap_or(SOCKS_PORT);
            let socks = SocksV5::new(format!("socks5://{host}:{port}").parse()?, tcp);
            match login {
                Some((user, password)) => over(socks.with_auth(user, password), config),
                None => over(socks, config),
            }
        }
        (Some("http"), _) => over(Tunnel::new(proxy, tcp).with_headers(headers), config),
        (Some("https"), _) => {
            // The proxy's certificate names the proxy, whatever the server's does.
            let mut to_proxy = config.clone();
            to_proxy.tls_server_name = None;
            let tls = to_proxy.rustls_https_connector_with_connector(tcp)?;
            over(Tunnel::new(proxy, tls).with_headers(headers), config)
        }
        _ => Err("the proxy's scheme must be http, https or socks5".into()),
    }
}

fn over<C>(connector: C, config: &Config) -> Result<Client, BoxError>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let http = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .http2_keep_alive_while_idle(true)
        .build::<_, Body>(with_tls(connector, config)?);

    // kube would send a token file's last newline, and go on with a rotated token for a minute.
    let mut config = config.clone();
    let token_file = config
        .auth_info
        .token_file
        .take()
        .filter(|_| config.auth_info.token.is_none());
    if let Some(path) = &token_file {
        bearer(path.as_ref())
            .map_err(|error| format!("cannot use the token file {path:?}: {error}"))?;
    }
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(move |mut request: Request<Body>| {
            request
                .headers_mut()
                .insert(USER_AGENT, HeaderValue::from_static(AGENT));
            if let Some(Ok(token)) = token_file.as_deref().map(|path| bearer(path.as_ref())) {
                request.headers_mut().insert(AUTHORIZATION, token);
            }
            request
        })
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(stack, config.default_namespace))
}

fn with_tls<C>(connector: C, config: &Config) -> Result<HttpsConnector<C>, BoxError> {
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    Ok(tls.enable_all_versions().wrap_connector(connector))
}

fn bearer(token_file: &Path) -> Result<HeaderValue, BoxError> {
    sensitive(&format!(
        "Bearer {}",
        std::fs::read_to_string(token_file)?.trim()
    ))
}

fn basic(user: &str, password: &str) -> Result<HeaderValue, BoxError> {
    let base64 = serde_json::to_value(ByteString(format!("{user}:{password}").into_bytes()))?;
    sensitive(&format!("Basic {}", base64.as_str().unwrap_or_default()))
}

fn sensitive(text: &str) -> Result<HeaderValue, BoxError> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

fn login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}
