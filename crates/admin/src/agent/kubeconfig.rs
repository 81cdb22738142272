//! The kubeconfig that carries an agent's token, and the file that it may be written to.

use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use flotilla_api::names::AGENT_ACCOUNT;
use http::Uri;
use k8s_openapi::ByteString;
use kube::Config;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::error::{Error, Result, error};
use crate::tokens::{self, Token};

pub(crate) struct Credential {
    /// The name of its token's Secret on the hub.
    pub(crate) secret: String,
    kubeconfig: SecretString,
}

impl Credential {
    pub(crate) fn new(hub: &Config, address: &str, token: Token) -> Self {
        let kubeconfig = kubeconfig(hub, address, &token.authority, token.value.expose_secret());
        let (secret, kubeconfig) = (token.secret, kubeconfig.into());
        Self { secret, kubeconfig }
    }

    pub(super) fn kubeconfig(&self) -> &[u8] {
        self.kubeconfig.expose_secret().as_bytes()
    }
}

/// The hub's address for the agent. A token is never sent in the clear.
pub(crate) fn hub_address(hub: &Config, given: Option<&str>) -> Result<String> {
    let url = given.map_or(Some(hub.cluster_url.clone()), |text| text.parse().ok());
    let is_plain_https = |url: &Uri| {
        let has_no_user = url.authority().is_some_and(|it| !it.as_str().contains('@'));
        url.scheme_str() == Some("https") && has_no_user && url.query().is_none()
    };
    let url = url.filter(is_plain_https).ok_or_else(|| {
        error!(Invalid, "the agent needs the hub's address as a URL such as https://host:6443, with no user or query: pass --hub-server")
    })?;
    Ok(url.to_string().trim_end_matches('/').to_owned())
}

/// The server of a kubeconfig, if it is an agent's.
pub(super) fn address_in(kubeconfig: &[u8]) -> Option<String> {
    let file: Value = serde_json::from_slice(kubeconfig).ok()?;
    let server = file["clusters"][0]["cluster"]["server"].as_str()?;
    (file["current-context"] == AGENT_ACCOUNT).then(|| server.to_owned())
}

/// Trusts what the administrator's kubeconfig does. At another address, which may pass by a
/// gateway, it trusts the hub's own authority too.
fn kubeconfig(hub: &Config, server: &str, own_authority: &str, token: &str) -> String {
    let mut authority = tokens::trusted_authorities(hub);
    let is_elsewhere = server != hub.cluster_url.to_string().trim_end_matches('/');
    if is_elsewhere && !authority.is_empty() && !authority.contains(own_authority.trim()) {
        authority.push_str(own_authority);
    }
    let mut cluster = json!({"server": server});
    if hub.accept_invalid_certs {
        cluster["insecure-skip-tls-verify"] = true.into();
    } else if !authority.is_empty() {
        cluster["certificate-authority-data"] = json!(ByteString(authority.into_bytes()));
    }
    if let Some(name) = &hub.tls_server_name {
        cluster["tls-server-name"] = json!(name);
    }
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": AGENT_ACCOUNT,
        "contexts": [{"name": AGENT_ACCOUNT, "context": {"cluster": "hub", "user": AGENT_ACCOUNT}}],
        "clusters": [{"name": "hub", "cluster": cluster}],
        "users": [{"name": AGENT_ACCOUNT, "user": {"token": token}}],
    });
    format!("{file:#}\n")
}

/// A file for the kubeconfig, which only its owner may read, and which is replaced in one step.
pub(crate) struct File {
    path: PathBuf,
    temporary: NamedTempFile,
    /// That of the kubeconfig that is there.
    pub(crate) hub_address: Option<String>,
}

impl File {
    /// Replaces only an empty file or an agent's kubeconfig, never an administrator's.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let failed = |cause| cannot_write(path, cause);
        let occupied = || {
            error!(
                Refused,
                "{path:?} exists and is not an agent's kubeconfig: name another file"
            )
        };
        let hub_address = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
            Ok(found) if !found.is_file() => return Err(occupied()),
            Ok(found) if found.len() == 0 => None,
            Ok(_) => Some(address_in(&std::fs::read(path).map_err(failed)?).ok_or_else(occupied)?),
        };
        let whole = std::path::absolute(path).map_err(failed)?;
        let temporary = NamedTempFile::new_in(whole.parent().unwrap_or(&whole)).map_err(failed)?;
        let path = path.to_owned();
        Ok(Self {
            path,
            temporary,
            hub_address,
        })
    }

    pub(crate) fn write(mut self, credential: &Credential) -> Result<()> {
        let failed = |cause| cannot_write(&self.path, cause);
        (self.temporary.write_all(credential.kubeconfig())).map_err(failed)?;
        let persisted = self.temporary.persist(&self.path);
        persisted.map(drop).map_err(|it| failed(it.error))
    }
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    error!(Local, "cannot write {path:?}: {cause}")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn hub() -> Config {
        Config::new("https://hub:6443/".parse().unwrap())
    }

    #[test]
    fn the_agent_is_given_only_a_plain_https_address() {
        assert_eq!(hub_address(&hub(), None).unwrap(), "https://hub:6443");
        for bad in [
            "",
            "hub:6443",
            "http://hub",
            "https://me:hunter2@hub",
            "https://hub?a=b",
        ] {
            assert!(hub_address(&hub(), Some(bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_file_is_private_and_replaces_only_its_like() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("agent");
        let credential = Credential {
            secret: String::new(),
            kubeconfig: kubeconfig(&hub(), "https://outside", "", "token").into(),
        };
        File::open(&path).unwrap().write(&credential).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let again = File::open(&path).unwrap();
        assert_eq!(again.hub_address.as_deref(), Some("https://outside"));

        std::fs::write(&path, "current-context: admin").unwrap();
        for taken in [path.as_path(), directory.path()] {
            let kind = File::open(taken).err().map(|error| error.kind);
            assert_eq!(kind, Some(crate::error::ErrorKind::Refused));
        }
    }
}
