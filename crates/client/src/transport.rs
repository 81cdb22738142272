//! The HTTP stack under a `kube::Client`: HTTP/2 with pings, proxies, and no retries of its own.

mod doubts;
mod plugin;
mod tls;
mod token;

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::legacy::{self, Builder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

pub(crate) use self::doubts::Doubts;
pub(crate) use self::plugin::{Plugin, PluginError};
use self::tls::Identity;
use self::token::TokenFile;

/// Time for a lost first packet to be sent twice more.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A half-open connection is noticed within twice this.
const PING: Duration = Duration::from_secs(10);
const SOCKS_PORT: u16 = 1080;
const AGENT: &str = concat!("flotilla/", env!("CARGO_PKG_VERSION"));

/// A client with a connection pool of its own.
pub(crate) fn client(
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
            let identity = tls::identity_of(&config.auth_info)?;
            let tls = HttpsConnectorBuilder::new()
                .with_tls_config(tls::showing(&tls::trusting(config)?, identity.as_ref()))
                .https_only()
                .enable_http1()
                .wrap_connector(tcp);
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
    let user = &config.auth_info;
    let sender = Arc::new(Sender {
        connector,
        trusting: tls::trusting(config)?,
        server_name: (config.tls_server_name.clone().map(ServerName::try_from))
            .transpose()
            .map_err(|_| "its tls-server-name is neither a DNS name nor an IP address")?,
        identity: tls::identity_of(user)?,
        token_file: TokenFile::of(user)?,
        plugin: Plugin::of(user),
        pool: Mutex::default(),
    });
    // The other ways to authenticate are kube's.
    let mut config = config.clone();
    (config.auth_info.token_file, config.auth_info.exec) = (None, None);
    let authentication = config.auth_layer().map_err(
        |_| "its auth-provider has no token that can be used: replace it by a credential plugin",
    )?;
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authentication)
        .layer(config.extra_headers_layer()?)
        .service(service_fn(move |request| sender.clone().send(request)));
    Ok(Client::new(stack, config.default_namespace))
}

type Http<C> = legacy::Client<HttpsConnector<C>, Body>;

/// Sends each request with the credentials of the moment.
struct Sender<C> {
    connector: C,
    trusting: ClientConfig,
    server_name: Option<ServerName<'static>>,
    identity: Option<Identity>,
    token_file: Option<TokenFile>,
    plugin: Option<Arc<Plugin>>,
    /// The connections, and the certificate that they were opened with.
    pool: Mutex<Option<(Option<Identity>, Http<C>)>>,
}

impl<C> Sender<C>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    async fn send(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, BoxError> {
        let issued = match &self.plugin {
            Some(plugin) => Some((plugin, plugin.credential().await?)),
            None => None,
        };
        let (token, identity) = match &issued {
            Some((_, credential)) => (credential.token.clone(), &credential.identity),
            None => (
                self.token_file.as_ref().map(TokenFile::token),
                &self.identity,
            ),
        };
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token);
        }
        let response = self.pool_for(identity.as_ref()).request(request).await?;
        if let Some((plugin, credential)) = &issued
            && response.status() == StatusCode::UNAUTHORIZED
        {
            plugin.discard(credential);
        }
        Ok(response)
    }

    /// A certificate is shown once for each connection, so a new one needs new connections.
    fn pool_for(&self, identity: Option<&Identity>) -> Http<C> {
        let mut pool = self.pool.lock();
        pool.take_if(|(shown, _)| shown.as_ref().map(|it| &it.cert) != identity.map(|it| &it.cert));
        let (_, http) = pool.get_or_insert_with(|| (identity.cloned(), self.new_pool(identity)));
        http.clone()
    }

    fn new_pool(&self, identity: Option<&Identity>) -> Http<C> {
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(tls::showing(&self.trusting, identity))
            .https_or_http();
        if let Some(name) = self.server_name.clone() {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let tls = tls.enable_all_versions();
        Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_keep_alive_while_idle(true)
            .build(tls.wrap_connector(self.connector.clone()))
    }
}

fn basic(user: &str, password: &str) -> Result<HeaderValue, BoxError> {
    let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {login}"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}
