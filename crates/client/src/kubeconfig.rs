//! Reads a user's kubeconfig the way kubectl does, with errors that never quote it.

mod error;
mod file;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use secrecy::ExposeSecret;

pub use self::error::ConfigError;

/// Loads `path`, else the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's own
/// service account.
pub async fn load_kubeconfig(
    path: Option<&Path>,
    context: Option<&str>,
) -> Result<Config, ConfigError> {
    Ok(load_kubeconfig_and_proxy(path, context).await?.0)
}

/// Also gives the kubeconfig's own `proxy-url`. The configuration may have another, from
/// `HTTPS_PROXY`, which holds for this process alone.
pub async fn load_kubeconfig_and_proxy(
    path: Option<&Path>,
    context: Option<&str>,
) -> Result<(Config, Option<Uri>), ConfigError> {
    let files = path.map_or_else(default_files, |path| vec![path.to_owned()]);
    if files.is_empty() {
        let config = Config::incluster().map_err(|_| ConfigError::Missing)?;
        return Ok((config, None));
    }
    load(files, context).await
}

async fn load(
    files: Vec<PathBuf>,
    context: Option<&str>,
) -> Result<(Config, Option<Uri>), ConfigError> {
    let mut merged = Kubeconfig::default();
    for file in files {
        let next = file::read(&file)?;
        merged = merged
            .merge(next)
            .map_err(|_| ConfigError::Malformed(file))?;
    }
    let names = merged.contexts.iter().map(|it| format!("{:?}", it.name));
    let names = Vec::from_iter(names).join(", ");
    let chosen = match context.or(merged.current_context.as_deref()) {
        None | Some("") => return Err(ConfigError::NoContext(names)),
        Some(name) => name.to_owned(),
    };
    let Some(named) = merged.contexts.iter().find(|named| named.name == chosen) else {
        return Err(ConfigError::UnknownContext(chosen, names));
    };
    let unusable = |why: &str| ConfigError::Unusable(chosen.clone(), why.to_owned());
    let cluster = named.context.as_ref().map(|context| &context.cluster);
    let cluster = merged.clusters.iter().find(|it| Some(&it.name) == cluster);
    let proxy = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_deref());
    let proxy = proxy.map(str::parse::<Uri>).transpose();
    let proxy = proxy.map_err(|_| unusable("its proxy-url is not a URL"))?;

    let options = KubeConfigOptions {
        context: Some(chosen.clone()),
        ..KubeConfigOptions::default()
    };
    let loaded = Config::from_custom_kubeconfig(merged, &options).await;
    let mut config = loaded.map_err(|error| unusable(&error.to_string()))?;
    // As in kubectl, credentials are never sent in clear.
    if config.cluster_url.scheme_str() == Some("http") {
        let user = std::mem::take(&mut config.auth_info);
        config.auth_info = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        };
    }
    // kube panics on a token that is no header value.
    let token = config.auth_info.token.as_ref();
    if token.is_some_and(|token| token.expose_secret().chars().any(char::is_control)) {
        let why = "its token has a line break or a control character in it";
        return Err(unusable(why));
    }
    // As in kubectl, NO_PROXY does not cancel proxy-url, and HTTPS_PROXY does not cover loopback.
    if proxy.is_some() || is_loopback(&config.cluster_url) {
        config.proxy_url.clone_from(&proxy);
    }
    Ok((config, proxy))
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Like kubectl, passes over listed files that do not exist, unless none does.
fn default_files() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files: Vec<PathBuf> = std::env::split_paths(&listed).collect();
    files.retain(|path| path != Path::new(""));
    if files.is_empty() {
        let home = std::env::home_dir().map(|home| home.join(".kube/config"));
        files.extend(home.filter(|path| path.exists()));
    } else if files.iter().any(|path| path.exists()) {
        files.retain(|path| path.exists());
    }
    files
}
