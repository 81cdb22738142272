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

/// The account's token Secrets, each with the ID of the hub that asked for it, if one did.
pub(crate) async fn tokens(
    member: &Connection,
    namespace: &str,
    cluster: &str,
) -> Result<Vec<(Arc<Object>, Option<String>)>, Failure> {
    let list = Read::List {
        site: member.site().clone(),
        kind: Secret::kind_in(namespace).clone(),
        namespace: namespace.into(),
    };
    let with_hub = |secret: Arc<Object>| {
        let mut notes = secret.meta().annotations?;
        (notes.remove(TOKEN_OF)? == account_name(cluster))
            .then(|| (secret, notes.remove(keys::HUB)))
    };
    let secrets = member.read(&list).await?;
    Ok(secrets.into_iter().filter_map(with_hub).collect())
}

/// Revokes this hub's earlier tokens. Those of another hub, or of Karmada, are not its to revoke.
pub(super) async fn revoke_others(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    kept: &Token,
) -> Result<(), JoinError> {
    let failed = || JoinError::during("revoke the earlier token, though the cluster has joined");
    let all = tokens(member, CLUSTER_NAMESPACE, cluster).await;
    for (secret, hub) in all.map_err(failed())? {
        if hub.as_deref() == Some(hub_id) && secret.name() != kept.secret {
            member.delete(&secret).await.map_err(failed())?;
        }
    }
    Ok(())
}
