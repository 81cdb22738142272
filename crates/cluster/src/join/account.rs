//! The service account that the hub acts as in a member, under the names that Karmada gives it.

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::keys;
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_runtime::{Connection, Failure, Kind, Object, Read, Site, Target, Typed};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::JoinError;
use super::changes::{Changes, find};

const RBAC: &str = "rbac.authorization.k8s.io";
const TOKEN_OF: &str = "kubernetes.io/service-account.name";
const TOKEN_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Token {
    /// The name of its Secret in the member.
    secret: String,
    value: SecretString,
    /// The member's own certificate authority, as PEM.
    pub(super) authority: String,
}

impl Token {
    pub(super) fn bytes(&self) -> ByteString {
        ByteString(self.value.expose_secret().into())
    }
}

fn account_name(cluster: &str) -> String {
    format!("karmada-{cluster}")
}

/// The ServiceAccount, its ClusterRole and their binding, each with its content.
pub(crate) fn objects(site: &Site, namespace: &str, cluster: &str) -> [(Target, Value); 3] {
    let account = account_name(cluster);
    let role = format!("karmada-controller-manager:{account}");
    let at = |kind: Kind, name: &str| Target::new(site.clone(), &kind, namespace, name);
    let rbac = |kind, plural| at(Kind::new(&format!("{RBAC}/v1"), kind, plural, false), &role);
    let metadata = json!({"labels": {keys::SYSTEM: "true"}});
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    });
    let accounts = Kind::new("v1", "ServiceAccount", "serviceaccounts", true);
    [
        (at(accounts, &account), json!({"metadata": metadata})),
        (
            rbac("ClusterRole", "clusterroles"),
            json!({"metadata": metadata, "rules": rules}),
        ),
        (rbac("ClusterRoleBinding", "clusterrolebindings"), binding),
    ]
}

/// Sets up the account, and gets a new token for it. Earlier tokens stay valid.
pub(super) async fn issue(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    changes: &mut Changes,
) -> Result<Token, JoinError> {
    changes.ensure_namespace(member).await?;
    for (target, body) in objects(member.site(), CLUSTER_NAMESPACE, cluster) {
        changes.ensure(member, target, body).await?;
    }
    let account = account_name(cluster);
    let secret = Target::new(
        member.site().clone(),
        Secret::kind_in(CLUSTER_NAMESPACE),
        CLUSTER_NAMESPACE,
        &format!("{account}-token-{:08x}", fastrand::u32(..)),
    );
    let request = json!({
        "metadata": {"labels": {keys::SYSTEM: "true"}, "annotations": {TOKEN_OF: account, keys::HUB: hub_id}},
        "type": "kubernetes.io/service-account-token",
    });
    changes.create(member, secret.clone(), request).await?;
    wait_for_token(member, secret).await
}

async fn wait_for_token(member: &Connection, secret: Target) -> Result<Token, JoinError> {
    let deadline = Instant::now() + TOKEN_DEADLINE;
    while Instant::now() < deadline {
        if let Some(token) = find(member, &secret).await?.as_deref().and_then(token_in) {
            return Ok(token);
        }
        sleep(Duration::from_millis(50)).await;
    }
    Err(JoinError::NoToken)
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

/// Who acts with one of the account's tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holder {
    ThisHub,
    AnotherHub,
    /// `karmadactl join` made it, and it is not the token that this hub has stored.
    Karmada,
    Unknown,
}

/// The account's token Secrets. `stored` is the hub's Secret for the cluster.
pub(crate) async fn tokens(
    member: &Connection,
    (namespace, cluster): (&str, &str),
    hub_id: &str,
    stored: Option<&Secret>,
) -> Result<Vec<(Arc<Object>, Holder)>, Failure> {
    let list = Read::List {
        site: member.site().clone(),
        kind: Secret::kind_in(namespace).clone(),
        namespace: namespace.into(),
    };
    let account = account_name(cluster);
    let mut tokens = Vec::new();
    for secret in member.read(&list).await? {
        let notes = secret.meta().annotations.unwrap_or_default();
        if notes.get(TOKEN_OF) != Some(&account) {
            continue;
        }
        let holder = match notes.get(keys::HUB) {
            Some(id) if id == hub_id => Holder::ThisHub,
            Some(_) => Holder::AnotherHub,
            None if secret.name() == account => {
                // A list has no data.
                let whole = member.find(&secret.target(member.site())).await?;
                let whole = whole.and_then(|it| it.decode::<Secret>().ok());
                match (whole.as_ref().and_then(value_in), stored.and_then(value_in)) {
                    (Some(value), Some(ours)) if value == ours => Holder::ThisHub,
                    _ => Holder::Karmada,
                }
            }
            None => Holder::Unknown,
        };
        tokens.push((secret, holder));
    }
    Ok(tokens)
}

fn value_in(secret: &Secret) -> Option<&ByteString> {
    secret.data.as_ref()?.get("token")
}

/// Revokes this hub's earlier tokens. Those of another hub, or of Karmada, are not its to revoke.
pub(super) async fn revoke_others(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    replaced: Option<&Secret>,
    kept: Option<&Token>,
) -> Result<(), JoinError> {
    let failed = || JoinError::during("revoke the earlier token, though the cluster has joined");
    let all = tokens(member, (CLUSTER_NAMESPACE, cluster), hub_id, replaced).await;
    for (secret, holder) in all.map_err(failed())? {
        if holder == Holder::ThisHub && kept.is_none_or(|kept| kept.secret != secret.name()) {
            member.delete(&secret).await.map_err(failed())?;
        }
    }
    Ok(())
}
