//! How the hub is to reach a member, which may not be how its administrator does.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, ClusterSpec, SecretRef};
use flotilla_client::{Connection, Failure, MemberAccess, Site};
use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Config, ResourceExt};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::options::RouteOptions;
use crate::tokens::{self, Token};

/// On a Cluster: the fields that were given for the hub, which a later join keeps.
const PINNED: &str = "flotilla.dev/pinned-fields";
const ENDPOINT: &str = "apiEndpoint";
const PROXY: &str = "proxyURL";
const BAD_ENDPOINT: &str =
    "the member's address must be a URL such as https://host:6443, with no user or query";
const BAD_PROXY: &str = "the proxy must be a URL such as http://host:3128, https://host or socks5://user:password@host:1080";

/// The address, the proxy and the trust that the hub connects with.
pub(super) struct Route {
    pub(super) endpoint: String,
    /// Without its login, since anyone who may list Clusters reads it.
    proxy: String,
    login: String,
    server_name: String,
    authority: String,
    insecure: bool,
    pinned: Vec<&'static str>,
    has_another_address: bool,
    /// It is not the way that this process has taken, and may not be open to it.
    pub(super) is_for_the_hub_alone: bool,
}

impl Route {
    /// `existing` and `stored` are the Cluster and its Secret from an earlier join.
    pub(super) fn new(
        member: &Config,
        route: &RouteOptions,
        existing: Option<&Cluster>,
        stored: Option<&Secret>,
    ) -> Result<Self> {
        let choose = |field: &str, given: &Option<String>, stored: fn(&ClusterSpec) -> &String| {
            let has_it = |fields: &String| fields.split(',').any(|it| it == field);
            let kept = existing.filter(|it| it.annotations().get(PINNED).is_some_and(has_it));
            match given {
                Some(given) => Some(given.clone()).filter(|given| !given.is_empty()),
                None => kept.map(|cluster| stored(&cluster.spec).clone()),
            }
        };
        let endpoint = choose(ENDPOINT, &route.endpoint, |spec| &spec.api_endpoint);
        let proxy = choose(PROXY, &route.proxy, |spec| &spec.proxy_url);
        let pinned = [
            endpoint.as_ref().and(Some(ENDPOINT)),
            proxy.as_ref().and(Some(PROXY)),
        ];
        let keeps_the_proxy = proxy.is_some() && route.proxy.is_none();

        let own = member.cluster_url.to_string();
        let endpoint = endpoint.as_deref().unwrap_or(&own);
        let endpoint = tokens::server_address(endpoint).context(BAD_ENDPOINT)?;
        let has_another_address = endpoint != own.trim_end_matches('/');
        let through = match proxy.as_deref() {
            None => route.kubeconfig_proxy.clone(),
            Some("" | "none") => None,
            Some(url) => Some(url.parse().ok().context(BAD_PROXY)?),
        };
        let (proxy, mut login) = through.as_ref().map(split).transpose()?.unwrap_or_default();
        let stored = stored.and_then(|it| it.data.as_ref()?.get(MemberAccess::PROXY_LOGIN_KEY));
        if let Some(stored) = stored.filter(|_| keeps_the_proxy) {
            login = String::from_utf8_lossy(&stored.0).into_owned();
        }
        Ok(Self {
            endpoint,
            proxy,
            login,
            server_name: member.tls_server_name.clone().unwrap_or_default(),
            authority: tokens::trusted_authorities(member),
            insecure: member.accept_invalid_certs,
            pinned: pinned.into_iter().flatten().collect(),
            has_another_address,
            is_for_the_hub_alone: has_another_address || through != member.proxy_url,
        })
    }

    /// Its part of the Cluster, as a merge patch.
    pub(super) fn patch(&self) -> Value {
        let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        json!({
            "metadata": {"annotations": {PINNED: unless_empty(self.pinned.join(","))}},
            "spec": {
                ENDPOINT: self.endpoint,
                PROXY: unless_empty(self.proxy.clone()),
                "insecureSkipTLSVerification": self.insecure.then_some(true),
            },
        })
    }

    /// The Secret's data, as a merge patch.
    pub(super) fn secret_data(&self, token: &Token) -> BTreeMap<&'static str, Option<ByteString>> {
        let mut authority = self.authority.clone();
        // The kubeconfig may trust only a gateway, which the other address passes by.
        if self.has_another_address && !authority.contains(token.authority.trim()) {
            authority.push_str(&token.authority);
        }
        let bytes = |text: &str| Some(ByteString(text.into()));
        let optional = |text: &str| bytes(text).filter(|_| !text.is_empty());
        BTreeMap::from([
            ("token", bytes(token.value.expose_secret())),
            ("caBundle", bytes(&authority)),
            (MemberAccess::SERVER_NAME_KEY, optional(&self.server_name)),
            (MemberAccess::PROXY_LOGIN_KEY, optional(&self.login)),
        ])
    }

    /// The very connection that the controller will build.
    pub(super) fn connect(
        &self,
        site: &Site,
        token: &Token,
        existing: Option<&Cluster>,
    ) -> Result<Connection, Failure> {
        let proxy_header = existing.map(|it| it.spec.proxy_header.clone());
        let spec = ClusterSpec {
            api_endpoint: self.endpoint.clone(),
            proxy_url: self.proxy.clone(),
            proxy_header: proxy_header.unwrap_or_default(),
            insecure_skip_tls_verification: self.insecure,
            secret_ref: Some(SecretRef::default()),
            ..ClusterSpec::default()
        };
        let data = self.secret_data(token).into_iter();
        let data = data.filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let secret = Secret {
            data: Some(data.collect()),
            ..Secret::default()
        };
        MemberAccess::new(&spec, Some(&secret))?.connect(site)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.proxy.rsplit('@').next().unwrap_or_default() {
            "" => f.write_str(&self.endpoint),
            proxy => write!(f, "{} through {proxy}", self.endpoint),
        }
    }
}

/// A proxy's URL as a Cluster takes it, and its login. Under socks5 too the proxy resolves names.
fn split(proxy: &Uri) -> Result<(String, String)> {
    let scheme = match proxy.scheme_str().map(str::to_ascii_lowercase).as_deref() {
        Some("http") => "http",
        Some("https") => "https",
        Some("socks5" | "socks5h") => "socks5",
        _ => bail!(BAD_PROXY),
    };
    let whole = proxy.authority().context(BAD_PROXY)?.as_str();
    let (login, host) = whole.rsplit_once('@').unwrap_or(("", whole));
    // A '/' in a password ends the authority early, and would put the password in the Cluster.
    ensure!(proxy.path() == "/" && proxy.query().is_none(), BAD_PROXY);
    Ok((format!("{scheme}://{host}"), login.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Joins with a kubeconfig for `https://own` through `http://gate`, and returns the Cluster.
    fn check(existing: Option<&Cluster>, given: [Option<&str>; 2], expected: &str) -> Cluster {
        let [endpoint, proxy] = given.map(|it| it.map(String::from));
        let kubeconfig_proxy = "http://gate".parse().ok();
        let route = RouteOptions {
            endpoint,
            proxy,
            kubeconfig_proxy,
        };
        let member = Config::new("https://own/".parse().unwrap());
        let route = Route::new(&member, &route, existing, None).unwrap();
        assert_eq!(route.to_string(), expected);
        let mut cluster = route.patch();
        flotilla_api::drop_nulls(&mut cluster);
        assert!(!cluster.to_string().contains("hunter2"));
        cluster["spec"]["syncMode"] = "Push".into();
        cluster["apiVersion"] = "cluster.karmada.io/v1alpha1".into();
        cluster["kind"] = "Cluster".into();
        serde_json::from_value(cluster).unwrap()
    }

    #[test]
    fn what_was_given_for_the_hub_outlasts_a_rotation_until_it_is_given_again() {
        let (plain, inner) = (
            "https://own through http://gate",
            "https://inner through socks5://hop:1",
        );
        let given = [Some("https://inner/"), Some("socks5h://u:hunter2@hop:1")];
        let cluster = check(Some(&check(None, [None; 2], plain)), given, inner);
        let cluster = check(Some(&cluster), [None; 2], inner);
        let cluster = check(Some(&cluster), [Some(""), Some("none")], "https://own");
        let cluster = check(Some(&cluster), [None; 2], "https://own");
        check(Some(&cluster), [None, Some("")], plain);
    }

    #[test]
    fn a_proxy_from_the_environment_stays_with_this_process() {
        let mut member = Config::new("https://own".parse().unwrap());
        member.proxy_url = "http://office".parse().ok();
        let route = Route::new(&member, &RouteOptions::default(), None, None).unwrap();
        assert_eq!(route.to_string(), "https://own");
        assert!(route.is_for_the_hub_alone);
    }
}
