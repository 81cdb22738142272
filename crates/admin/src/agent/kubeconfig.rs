//! The kubeconfig that carries an agent's token, and the file that it may be written to.

use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flotilla_api::names::AGENT_ACCOUNT;
use k8s_openapi::ByteString;
use kube::Config;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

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
    let own = hub.cluster_url.to_string();
    let address = tokens::server_address(given.unwrap_or(&own));
    address.filter(|it| it.starts_with("https://")).context(
        "the agent needs the hub's address as a URL such as https://host:6443, with no user or query: pass --hub-server",
    )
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
        let failed = || format!("cannot write {path:?}");
        let occupied =
            || format!("{path:?} exists and is not an agent's kubeconfig: name another file");
        let hub_address = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error).with_context(failed),
            Ok(found) if !found.is_file() => bail!(occupied()),
            Ok(found) if found.len() == 0 => None,
            Ok(_) => {
                let content = std::fs::read(path).with_context(failed)?;
                Some(address_in(&content).with_context(occupied)?)
            }
        };
        let whole = std::path::absolute(path).with_context(failed)?;
        let directory = whole.parent().unwrap_or(&whole);
        Ok(Self {
            path: path.to_owned(),
            temporary: NamedTempFile::new_in(directory).with_context(failed)?,
            hub_address,
        })
    }

    pub(crate) fn write(mut self, credential: &Credential) -> Result<()> {
        let failed = || format!("cannot write {:?}", self.path);
        (self.temporary.write_all(credential.kubeconfig())).with_context(failed)?;
        let persisted = self.temporary.persist(&self.path).map_err(|it| it.error);
        persisted.map(drop).with_context(failed)
    }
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
            let error = File::open(taken).err().unwrap().to_string();
            assert!(error.ends_with("name another file"), "{error}");
        }
    }
}
