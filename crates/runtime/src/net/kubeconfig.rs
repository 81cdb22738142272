//! Reads a user's kubeconfig the way kubectl does, with errors that never quote it.

#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::Uri;
use kube::Config;
use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::{ExposeSecret, SecretString};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read kubeconfig {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("{0:?} is not a valid kubeconfig: check it with `kubectl config view`")]
    Malformed(PathBuf),
    #[error("no kubeconfig found: pass --kubeconfig or set KUBECONFIG")]
    Missing,
    #[error("the kubeconfig has no current context: name one of [{0}]")]
    NoContext(String),
    #[error("the kubeconfig has no context {0:?}: it has [{1}]")]
    UnknownContext(String, String),
    #[error("the kubeconfig's context {0:?} cannot be used: {1}")]
    Unusable(String, String),
}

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
        let next = read(&file)?;
        merged = merged
            .merge(next)
            .map_err(|_| ConfigError::Malformed(file))?;
    }
    let names = merged
        .contexts
        .iter()
        .map(|named| format!("{:?}", named.name))
        .collect::<Vec<_>>()
        .join(", ");
    let chosen = context
        .or(merged.current_context.as_deref())
        .filter(|name| !name.is_empty());
    let chosen = chosen
        .ok_or_else(|| ConfigError::NoContext(names.clone()))?
        .to_owned();
    let Some(named) = merged.contexts.iter().find(|named| named.name == chosen) else {
        return Err(ConfigError::UnknownContext(chosen, names));
    };
    let unusable = |why: &str| ConfigError::Unusable(chosen.clone(), why.to_owned());
    let cluster = named.context.as_ref().map(|context| &context.cluster);
    let cluster = merged.clusters.iter().find(|it| Some(&it.name) == cluster);
    let proxy = cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_deref());
    let proxy: Option<Uri> = proxy
        .map(str::parse)
        .transpose()
        .map_err(|_| unusable("its proxy-url is not a URL"))?;

    let options = KubeConfigOptions {
        context: Some(chosen.clone()),
        ..KubeConfigOptions::default()
    };
    let loaded = Config::from_custom_kubeconfig(merged, &options).await;
    let mut config = loaded.map_err(|error| unusable(&error.to_string()))?;
    // kube panics on a token that is no header value.
    let token = config.auth_info.token.as_ref();
    if token.is_some_and(|token| token.expose_secret().chars().any(char::is_control)) {
        return Err(unusable(
            "its token has a line break or a control character in it",
        ));
    }
    // As in kubectl, NO_PROXY does not cancel proxy-url, and HTTPS_PROXY does not cover loopback.
    if proxy.is_some() || is_loopback(&config.cluster_url) {
        config.proxy_url.clone_from(&proxy);
    }
    Ok((config, proxy))
}

fn read(file: &Path) -> Result<Kubeconfig, ConfigError> {
    // kube panics on half a UTF-16 character. A pipe can be read only once, so it is not checked.
    let is_cut = |bytes: Vec<u8>| {
        matches!(bytes[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) && !bytes.len().is_multiple_of(2)
    };
    if file.is_file() && std::fs::read(file).is_ok_and(is_cut) {
        return Err(ConfigError::Malformed(file.to_owned()));
    }
    match Kubeconfig::read_from(file) {
        Ok(kubeconfig) => Ok(tidy(kubeconfig)),
        Err(KubeconfigError::ReadConfig(error, _)) => {
            Err(ConfigError::Unreadable(file.to_owned(), error))
        }
        Err(_) => Err(ConfigError::Malformed(file.to_owned())),
    }
}

/// Allows what kubectl does: an empty value for none, wrapped base64, and a server with no scheme.
fn tidy(mut kubeconfig: Kubeconfig) -> Kubeconfig {
    fn clean<T: From<String>>(text: Option<&str>, by: fn(&str) -> String) -> Option<T> {
        text.map(by).filter(|text| !text.is_empty()).map(T::from)
    }
    fn exposed(secret: &Option<SecretString>) -> Option<&str> {
        secret.as_ref().map(|secret| secret.expose_secret())
    }
    let trimmed = |text: &str| text.trim().to_owned();
    let joined = |text: &str| text.split_whitespace().collect::<String>();

    kubeconfig.current_context.take_if(|name| name.is_empty());
    for it in kubeconfig
        .clusters
        .iter_mut()
        .flat_map(|it| &mut it.cluster)
    {
        it.server = clean(it.server.as_deref(), trimmed);
        it.proxy_url = clean(it.proxy_url.as_deref(), trimmed);
        it.tls_server_name = clean(it.tls_server_name.as_deref(), trimmed);
        it.certificate_authority_data = clean(it.certificate_authority_data.as_deref(), joined);
        if let Some(server) = it.server.as_mut().filter(|server| !server.contains("://")) {
            server.insert_str(0, "https://");
        }
    }
    for it in kubeconfig
        .auth_infos
        .iter_mut()
        .flat_map(|it| &mut it.auth_info)
    {
        it.token = clean(exposed(&it.token), trimmed);
        it.client_key_data = clean(exposed(&it.client_key_data), joined);
        it.client_certificate_data = clean(it.client_certificate_data.as_deref(), joined);
    }
    kubeconfig
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// A credential plugin's own error quotes its output, which may hold a token.
pub(super) fn explain(error: &AuthError, config: &Config) -> String {
    let exec = config.auth_info.exec.as_ref();
    let Some(command) = exec.and_then(|exec| exec.command.as_ref()) else {
        return "its credentials cannot be loaded".to_owned();
    };
    let problem = match error {
        AuthError::AuthExecStart(cause) => {
            let hint = exec.and_then(|exec| exec.install_hint.as_deref());
            format!("cannot be run: {cause}; {}", hint.unwrap_or("install it"))
        }
        AuthError::AuthExecRun { out, .. } => format!("ended with {}: log in again", out.status),
        _ => "printed no usable ExecCredential".to_owned(),
    };
    format!("its credential plugin {command:?} {problem}")
}

/// Like kubectl, passes over listed files that do not exist, unless none does.
fn default_files() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<PathBuf> = std::env::split_paths(&listed)
        .filter(|path| path != Path::new(""))
        .collect();
    if listed.is_empty() {
        let home = std::env::home_dir().map(|home| home.join(".kube/config"));
        return home.into_iter().filter(|path| path.exists()).collect();
    }
    let existing: Vec<PathBuf> = listed
        .iter()
        .filter(|path| path.exists())
        .cloned()
        .collect();
    if existing.is_empty() {
        listed
    } else {
        existing
    }
}
