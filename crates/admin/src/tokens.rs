//! Long-lived tokens of a service account, which Kubernetes puts into Secrets that name it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_client::{Connection, Kind, Object, Target};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use secrecy::SecretString;
use serde_json::json;

use crate::builtin::{self, Manifest};
use crate::{objects, wait};

const TOKEN_OF: &str = "kubernetes.io/service-account.name";
/// A token controller answers at once, so one that has not by now is not running.
const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Token {
    /// The name of its Secret.
    pub(crate) secret: String,
    pub(crate) value: SecretString,
    /// The server's own certificate authority, as PEM.
    pub(crate) authority: String,
}

/// The Secret that asks for a new token. Earlier ones stay valid.
pub(crate) fn request(account: &Target) -> Manifest {
    let name = format!("{}-token-{:08x}", account.name, fastrand::u32(..));
    let body = json!({"metadata": {"annotations": {TOKEN_OF: account.name}}, "type": "kubernetes.io/service-account-token"});
    let target = builtin::target::<Secret>(&account.site, &account.namespace, &name);
    (target, body)
}

/// Waits for the answer to a [`request`].
pub(crate) async fn issued(server: &Connection, secret: &Target) -> Result<Token> {
    let look = || async {
        let found = objects::find(server, secret).await?;
        Ok(found.as_deref().and_then(token_in))
    };
    let site = server.site();
    wait::up_to(DEADLINE, look).await?.with_context(|| {
        format!("{site} issued no token for a service account: its kube-controller-manager must run the serviceaccount-token controller")
    })
}

fn token_in(secret: &Object) -> Option<Token> {
    let mut data = secret.decode::<Secret>().ok()?.data?;
    let mut text = |key: &str| String::from_utf8(data.remove(key)?.0).ok();
    Some(Token {
        secret: secret.name().to_owned(),
        value: text("token").filter(|token| !token.is_empty())?.into(),
        authority: text("ca.crt").unwrap_or_default(),
    })
}

/// The metadata of the Secrets that hold an account's tokens.
pub(crate) async fn secrets_of(server: &Connection, account: &Target) -> Result<Vec<Arc<Object>>> {
    let kind = Kind::of::<Secret>();
    let mut secrets = objects::metadata(server, &kind, &account.namespace).await?;
    secrets.retain(|it| objects::annotation(it, TOKEN_OF).as_ref() == Some(&account.name));
    Ok(secrets)
}

/// The authorities that a kubeconfig trusts, as PEM. Empty if it trusts the system's.
pub(crate) fn trusted_authorities(config: &Config) -> String {
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let certificates = config.root_cert.iter().flatten();
    let blocks = certificates.map(|der| pem::Pem::new("CERTIFICATE", der.as_slice()));
    pem::encode_many_config(&blocks.collect::<Vec<_>>(), style)
}

/// A server's URL as it is stored beside a token. `None` unless it is HTTP or HTTPS, with no user
/// and no query.
pub(crate) fn server_address(text: &str) -> Option<String> {
    let url: http::Uri = text.parse().ok()?;
    let is_plain = url.query().is_none() && !url.authority()?.as_str().contains('@');
    (is_plain && matches!(url.scheme_str()?, "https" | "http"))
        .then(|| url.to_string().trim_end_matches('/').to_owned())
}
