//! The service account that the hub acts as in a Push member, under the names that Karmada gives it.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, SyncMode, keys};
use flotilla_client::{Connection, Object, Site, Target};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use serde_json::json;

use crate::builtin::{self, Manifest};
use crate::objects;
use crate::tokens::{self, Token};

fn account(site: &Site, namespace: &str, cluster: &str) -> Target {
    builtin::target::<ServiceAccount>(site, namespace, &format!("karmada-{cluster}"))
}

/// The ServiceAccount, its ClusterRole and their binding.
pub(crate) fn manifests(site: &Site, namespace: &str, cluster: &str) -> [Manifest; 3] {
    let account = account(site, namespace, cluster);
    let role = format!("karmada-controller-manager:{}", account.name);
    builtin::administrator(account, &role, &json!({"labels": {keys::SYSTEM: "true"}}))
}

/// Who acts with one of the account's tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Holder {
    ThisHub,
    AnotherHub,
    /// `karmadactl join` made it, and it is not the token that this hub has stored.
    Karmada,
    Unknown,
}

/// The account's token Secrets. `stored` is the hub's Secret for the cluster.
async fn tokens(
    member: &Connection,
    account: &Target,
    hub_id: &str,
    stored: Option<&Secret>,
) -> Result<Vec<(Arc<Object>, Holder)>> {
    let mut all = Vec::new();
    for secret in tokens::secrets_of(member, account).await? {
        let holder = match objects::hub_id_of(&secret) {
            Some(id) if id == hub_id => Holder::ThisHub,
            Some(_) => Holder::AnotherHub,
            None if secret.name() == account.name => {
                // A list has no data.
                let whole = objects::get(member, &account.namespace, secret.name()).await?;
                match [whole.as_ref(), stored].map(|it| objects::secret_value(it, "token")) {
                    [Some(value), Some(ours)] if value == ours => Holder::ThisHub,
                    _ => Holder::Karmada,
                }
            }
            None => Holder::Unknown,
        };
        all.push((secret, holder));
    }
    Ok(all)
}

/// Revokes this hub's tokens but for `kept`. Those of another hub, or of Karmada, are not its to revoke.
pub(crate) async fn revoke(
    member: &Connection,
    cluster: &str,
    hub_id: &str,
    stored: Option<&Secret>,
    kept: Option<&Token>,
) -> Result<()> {
    let what = "cannot revoke the earlier token, though the cluster has joined";
    let account = account(member.site(), CLUSTER_NAMESPACE, cluster);
    let all = tokens(member, &account, hub_id, stored).await;
    for (secret, holder) in all.context(what)? {
        if holder == Holder::ThisHub && kept.is_none_or(|kept| kept.secret != secret.name()) {
            member.delete(&secret).await.context(what)?;
        }
    }
    Ok(())
}

/// What a member holds of one hub's access to it, and loses when it leaves.
pub struct Account {
    /// Any ClusterRole comes last.
    pub objects: Vec<Arc<Object>>,
    /// Another hub, or Karmada, joined the member under the same name, so only this hub's tokens go.
    pub is_shared: bool,
}

impl Account {
    /// `stored` is the hub's Secret for the cluster.
    pub(crate) async fn find(
        member: &Connection,
        cluster: &Cluster,
        stored: Option<&Secret>,
        hub_id: &str,
    ) -> Result<Self> {
        let spec = &cluster.spec;
        let namespace = (spec.secret_ref.as_ref()).map_or(CLUSTER_NAMESPACE, |it| &it.namespace);
        let [account, role, binding] = manifests(member.site(), namespace, cluster.name());
        let mut tokens = tokens(member, &account.0, hub_id, stored).await?;
        let holders: Vec<Holder> = tokens.iter().map(|(_, holder)| *holder).collect();
        let knows_its_credentials = stored.is_some() || spec.sync_mode == SyncMode::Pull;
        let is_shared = is_shared(&holders, knows_its_credentials);
        tokens.retain(|(_, holder)| !is_shared || *holder == Holder::ThisHub);
        let mut objects: Vec<_> = tokens.into_iter().map(|(secret, _)| secret).collect();
        if !is_shared {
            for (target, _) in [account, binding, role] {
                objects.extend(objects::find(member, &target).await?);
            }
        }
        Ok(Self { objects, is_shared })
    }

    /// Deletes it with its own token, which the first deletion ends. So the role is made the owner
    /// of the rest, and the member's garbage collector deletes those.
    pub(crate) async fn delete_itself(&self, member: &Connection) -> Result<()> {
        let parts = self.objects.split_last();
        let Some((role, rest)) = parts.filter(|(last, _)| last.kind().name() == "ClusterRole")
        else {
            return objects::delete(member, &self.objects).await;
        };
        let owner = builtin::owner_reference(role);
        for object in rest {
            let patch = json!({"metadata": {"uid": object.uid(), "ownerReferences": [owner]}});
            objects::patch(member, &object.target(member.site()), patch).await?;
        }
        Ok(member.delete(role).await?)
    }
}

/// Once a hub has forgotten its credentials, a token of `karmadactl`'s with none of the hub's
/// beside it is taken for the hub's own.
fn is_shared(holders: &[Holder], knows_its_credentials: bool) -> bool {
    let has = |holder| holders.contains(&holder);
    has(Holder::AnotherHub)
        || (has(Holder::Karmada) && (knows_its_credentials || has(Holder::ThisHub)))
}

#[cfg(test)]
mod tests {
    use super::Holder::{AnotherHub, Karmada, ThisHub, Unknown};
    use super::is_shared;

    #[test]
    fn an_account_stays_while_another_hub_or_karmada_uses_it() {
        assert!(is_shared(&[ThisHub, AnotherHub], true));
        assert!(is_shared(&[AnotherHub], false));
        assert!(is_shared(&[ThisHub, Karmada], false));
        assert!(is_shared(&[Karmada], true));
        assert!(!is_shared(&[Karmada], false));
        assert!(!is_shared(&[ThisHub, Unknown], true));
        assert!(!is_shared(&[], true));
    }
}
