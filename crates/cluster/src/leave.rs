//! Takes the hub's service account out of a Push member that has left.

use std::sync::Arc;

use flotilla_runtime::{Action, Connection, Failure, Object, Write};
use serde_json::json;

use crate::join::account;

/// What a member holds of one hub's access to it.
pub struct Account {
    /// Any ClusterRole comes last.
    objects: Vec<Arc<Object>>,
    /// Another hub joined the member under the same name, so only this hub's tokens go.
    pub is_shared: bool,
}

impl Account {
    pub async fn find(
        member: &Connection,
        namespace: &str,
        cluster: &str,
        hub_id: &str,
    ) -> Result<Self, Failure> {
        let tokens = account::tokens(member, namespace, cluster).await?;
        let is_shared = tokens
            .iter()
            .any(|(_, hub)| hub.as_ref().is_some_and(|id| id != hub_id));
        let mut objects = Vec::new();
        for (secret, hub) in tokens {
            if !is_shared || hub.as_deref() == Some(hub_id) {
                objects.push(secret);
            }
        }
        if !is_shared {
            let [account, role, binding] = account::objects(member.site(), namespace, cluster);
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
