//! The agent's token, and the kubeconfig that carries it.

use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flotilla_api::names::AGENT_ACCOUNT;
use flotilla_runtime::{Connection, Read, Site, Target, Typed};
use http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::time::{Instant, sleep};

use super::{PullError, apply, delete, grants};
use crate::join::JoinError;
use crate::join::changes::find;

const TOKEN_OF: &str = "kubernetes.io/service-account.name";
const TOKEN_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Credential {
    /// The name of its Secret on the hub.
    pub(super) name: String,
    kubeconfig: SecretString,
}

impl Credential {
    pub(super) fn kubeconfig(&self) -> &[u8] {
        self.kubeconfig.expose_secret().as_bytes()
    }
}

/// The hub's address for the agent. A token is never sent in the clear.
pub(super) fn server(hub: &Config, given: Option<&str>) -> Result<String, PullError> {
    let url: Uri = match given {
        Some(text) => text.parse().map_err(|_| PullError::HubServer)?,
        None => hub.cluster_url.clone(),
    };
    let has_no_user = url.authority().is_some_and(|it| !it.as_str().contains('@'));
    (url.scheme_str() == Some("https") && has_no_user && url.query().is_none())
        .then(|| url.to_string().trim_end_matches('/').to_owned())
        .ok_or(PullError::HubServer)
}

/// The server of a kubeconfig that [`issue`] made.
pub(super) fn server_in(kubeconfig: &[u8]) -> Option<String> {
    let file: Value = serde_json::from_slice(kubeconfig).ok()?;
    let server = file["clusters"][0]["cluster"]["server"].as_str()?;
    (file["current-context"] == AGENT_ACCOUNT).then(|| server.to_owned())
}

/// Gets a new token. Earlier ones stay valid.
pub(super) async fn issue(
    hub: &Connection,
    cluster: &str,
    config: &Config,
    server: &str,
) -> Result<Credential, PullError> {
    let name = format!("{AGENT_ACCOUNT}-token-{:08x}", fastrand::u32(..));
    let target = Target::hub::<Secret>(&grants::account(cluster).namespace, &name);
    let request = json!({
        "metadata": {"annotations": {TOKEN_OF: AGENT_ACCOUNT}},
        "type": "kubernetes.io/service-account-token",
    });
    let created = apply(hub, (target.clone(), request)).await?;
    let deadline = Instant::now() + TOKEN_DEADLINE;
    while Instant::now() < deadline {
        let found = find(hub, &target).await?;
        let data = found.and_then(|found| found.decode::<Secret>().ok()?.data);
        let text = |key: &str| String::from_utf8(data.as_ref()?.get(key)?.0.clone()).ok();
        if let Some(token) = text("token").filter(|token| !token.is_empty()) {
            let own = text("ca.crt").unwrap_or_default();
            let kubeconfig = kubeconfig(config, server, &own, &token).into();
            return Ok(Credential { name, kubeconfig });
        }
        sleep(Duration::from_millis(50)).await;
    }
    delete(hub, &created).await?;
    Err(PullError::NoToken)
}

/// Trusts what the administrator's kubeconfig does. At another address, which may pass by a
/// gateway, it trusts the hub's own authority too.
fn kubeconfig(hub: &Config, server: &str, own_authority: &str, token: &str) -> String {
    let encode = |der: &Vec<u8>| {
        let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", der.as_slice()), style)
    };
    let mut authority: String = hub.root_cert.iter().flatten().map(encode).collect();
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

pub(super) async fn revoke_all_but(
    hub: &Connection,
    cluster: &str,
    kept: Option<&Credential>,
) -> Result<(), JoinError> {
    let namespace = grants::account(cluster).namespace;
    let list = Read::List {
        site: Site::Hub,
        kind: Secret::kind_in(&namespace).clone(),
        namespace,
    };
    let secrets = hub.read(&list).await;
    for secret in secrets.map_err(JoinError::during("revoke the agent's earlier tokens"))? {
        let notes = secret.meta().annotations.unwrap_or_default();
        let is_the_agents = notes.get(TOKEN_OF).is_some_and(|it| it == AGENT_ACCOUNT);
        if is_the_agents && kept.is_none_or(|kept| kept.name != secret.name()) {
            delete(hub, &secret).await?;
        }
    }
    Ok(())
}

/// A file for the kubeconfig, which only its owner may read, and which is replaced in one step.
pub(super) struct Destination {
    path: PathBuf,
    draft: NamedTempFile,
    /// The hub's address in the kubeconfig that is there.
    pub(super) server: Option<String>,
}

impl Destination {
    /// Replaces only an empty file or an agent's kubeconfig, never an administrator's.
    pub(super) fn open(path: &Path) -> Result<Self, PullError> {
        let failed = |error| PullError::File(path.into(), error);
        let server = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
            Ok(found) if !found.is_file() => return Err(PullError::Occupied(path.into())),
            Ok(found) if found.len() == 0 => None,
            Ok(_) => {
                let server = server_in(&std::fs::read(path).map_err(failed)?);
                Some(server.ok_or_else(|| PullError::Occupied(path.into()))?)
            }
        };
        let whole = std::path::absolute(path).map_err(failed)?;
        let draft = NamedTempFile::new_in(whole.parent().unwrap_or(&whole)).map_err(failed)?;
        Ok(Self {
            path: path.into(),
            draft,
            server,
        })
    }

    pub(super) fn write(self, credential: &Credential) -> Result<(), PullError> {
        let Self {
            path, mut draft, ..
        } = self;
        let written = draft.write_all(credential.kubeconfig());
        written
            .and_then(|()| {
                draft
                    .persist(&path)
                    .map(drop)
                    .map_err(|failed| failed.error)
            })
            .map_err(|error| PullError::File(path, error))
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
        assert_eq!(server(&hub(), None).unwrap(), "https://hub:6443");
        for bad in [
            "",
            "hub:6443",
            "http://hub",
            "https://me:hunter2@hub",
            "https://hub?a=b",
        ] {
            assert!(server(&hub(), Some(bad)).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_file_is_private_and_replaces_only_its_like() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("agent");
        let credential = Credential {
            name: String::new(),
            kubeconfig: kubeconfig(&hub(), "https://outside", "", "token").into(),
        };
        Destination::open(&path)
            .unwrap()
            .write(&credential)
            .unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let again = Destination::open(&path).unwrap();
        assert_eq!(again.server.as_deref(), Some("https://outside"));

        std::fs::write(&path, "current-context: admin").unwrap();
        for taken in [path.as_path(), directory.path()] {
            assert!(matches!(
                Destination::open(taken),
                Err(PullError::Occupied(_))
            ));
        }
    }
}
