//! The service account that the hub acts as in a member, under the names that Karmada gives it.

use std::time::Duration;

use flotilla_api::keys;
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_runtime::{Connection, Kind, Object, Read, Target, Typed};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::JoinError;
use super::changes::{Changes, find};

const RBAC: &str = "rbac.authorization.k8s.io";
const TOKEN_OF: &str = "kubernetes.io/service-account.name";
const TOKEN_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Token {
    /// The name of its Secret in the member.
    secret: String,
    pub(super) value: SecretString,
}

impl Token {
    pub(super) fn bytes(&self) -> ByteString {
        ByteString(self.value.expose_secret().into())
    }
}

fn account_name(cluster: &str) -> String {
    format!("karmada-{cluster}")
}

/// Sets up the account, and gets a new token for it. Earlier tokens stay valid.
pub(super) async fn issue(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    changes: &mut Changes,
) -> Result<Token, JoinError> {
    let account = account_name(cluster);
    let role = format!("karmada-controller-manager:{account}");
    let at =
        |kind: Kind, name: &str| Target::new(member.site().clone(), &kind, CLUSTER_NAMESPACE, name);
    let rbac = |kind, plural| at(Kind::new(&format!("{RBAC}/v1"), kind, plural, false), &role);
    let metadata = json!({"labels": {keys::SYSTEM: "true"}});
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": CLUSTER_NAMESPACE, "name": account}],
    });

    changes.ensure_namespace(member).await?;
    let accounts = Kind::new("v1", "ServiceAccount", "serviceaccounts", true);
    changes
        .ensure(
            member,
            at(accounts, &account),
            json!({"metadata": metadata}),
        )
        .await?;
    changes
        .ensure(
            member,
            rbac("ClusterRole", "clusterroles"),
            json!({"metadata": metadata, "rules": rules}),
        )
        .await?;
    changes
        .ensure(
            member,
            rbac("ClusterRoleBinding", "clusterrolebindings"),
            binding,
        )
        .await?;

    let secret = at(
        Secret::kind_in(CLUSTER_NAMESPACE).clone(),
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
        if let Some(value) = find(member, &secret).await?.as_deref().and_then(token_in) {
            return Ok(Token {
                secret: secret.name,
                value,
            });
        }
        sleep(Duration::from_millis(50)).await;
    }
    Err(JoinError::NoToken)
}

fn token_in(secret: &Object) -> Option<SecretString> {
    let bytes = secret.decode::<Secret>().ok()?.data?.remove("token")?.0;
    String::from_utf8(bytes)
        .ok()
        .filter(|token| !token.is_empty())
        .map(Into::into)
}

/// Revokes this hub's earlier tokens. Those of another hub, or of Karmada, are not its to revoke.
pub(super) async fn revoke_others(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    kept: &Token,
) -> Result<(), JoinError> {
    let failed = || JoinError::during("revoke the earlier token, though the cluster has joined");
    let kind = Secret::kind_in(CLUSTER_NAMESPACE).clone();
    let list = Read::List {
        site: member.site().clone(),
        kind,
        namespace: CLUSTER_NAMESPACE.into(),
    };
    for secret in member.read(&list).await.map_err(failed())? {
        let notes = secret.meta().annotations.unwrap_or_default();
        let is_ours = notes.get(TOKEN_OF) == Some(&account_name(cluster))
            && notes.get(keys::HUB).is_some_and(|id| id == hub_id);
        if is_ours && secret.name() != kept.secret {
            member.delete(&secret).await.map_err(failed())?;
        }
    }
    Ok(())
}
