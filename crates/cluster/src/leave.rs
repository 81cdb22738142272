//! Takes the hub's service account out of a Push member that has left.

use std::sync::Arc;

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, SyncMode};
use flotilla_runtime::{Action, Connection, Failure, Object, Write};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::join::account::{self, Holder};

/// What a member holds of one hub's access to it.
pub struct Account {
    /// Any ClusterRole comes last.
    objects: Vec<Arc<Object>>,
    /// Another hub, or Karmada, joined the member under the same name, so only this hub's tokens go.
    pub is_shared: bool,
}

impl Account {
    /// `stored` is the hub's Secret for the cluster.
    pub async fn find(
        member: &Connection,
        cluster: &Cluster,
        stored: Option<&Secret>,
        hub_id: &str,
    ) -> Result<Self, Failure> {
        let (name, spec) = (cluster.name(), &cluster.spec);
        let namespace = spec
            .secret_ref
            .as_ref()
            .map_or(CLUSTER_NAMESPACE, |it| &it.namespace);
        let tokens = account::tokens(member, (namespace, name), hub_id, stored).await?;
        let holders: Vec<Holder> = tokens.iter().map(|(_, holder)| *holder).collect();
        let is_shared = is_shared(
            &holders,
            stored.is_some() || spec.sync_mode == SyncMode::Pull,
        );
        let mut objects = Vec::new();
        for (secret, holder) in tokens {
            if !is_shared || holder == Holder::ThisHub {
                objects.push(secret);
            }
        }
        if !is_shared {
            let [account, role, binding] = account::objects(member.site(), namespace, name);
            for (target, _) in [account, binding, role] {
                objects.extend(member.find(&target).await?);
            }
        }
        Ok(Self { objects, is_shared })
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        &self.objects
    }

    /// Deletes it as an administrator.
    pub async fn delete(&self, member: &Connection) -> Result<(), Failure> {
        for object in &self.objects {
            member.delete(object).await?;
        }
        Ok(())
    }

    /// Deletes it with its own token, which the first deletion ends. So the role is made the owner
    /// of the rest, and the member's garbage collector does the others.
    pub async fn delete_itself(&self, member: &Connection) -> Result<(), Failure> {
        let parts = self.objects.split_last();
        let Some((role, rest)) = parts.filter(|(last, _)| last.kind().name() == "ClusterRole")
        else {
            return self.delete(member).await;
        };
        let kind = role.kind();
        let owner = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": role.name(), "uid": role.uid()});
        for object in rest {
            let patch = json!({"metadata": {"uid": object.uid(), "ownerReferences": [owner]}});
            let write = Write::new(object.target(member.site()), Action::Patch(patch));
            member.perform(&write).await?;
        }
        member.delete(role).await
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
