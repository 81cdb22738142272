//! Keeps a Cluster and its credentials past its deletion, so that an unjoin can be resumed.

use anyhow::Result;
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, ClusterSpec, SyncMode, keys};
use flotilla_client::{Connection, Target};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::{members, objects};

const CLUSTER_KEY: &str = "cluster";

pub(super) struct Record {
    pub(super) cluster: Cluster,
    pub(super) credentials: Option<Secret>,
}

/// No cluster has a dot in its name, so this is never a Secret of `join`'s.
fn place(cluster: &str) -> Target {
    Target::hub::<Secret>(CLUSTER_NAMESPACE, &format!("{cluster}.unjoin"))
}

impl Record {
    /// Of the Cluster if it exists, and otherwise what an earlier run saved.
    pub(super) async fn load(
        hub: &Connection,
        name: &str,
        cluster: Option<&Cluster>,
    ) -> Result<Option<Self>> {
        if let Some(cluster) = cluster {
            let spec = &cluster.spec;
            let has_secret = spec.sync_mode == SyncMode::Push && spec.secret_ref.is_some();
            let credentials = match has_secret {
                true => members::secret(hub, cluster).await?,
                false => None,
            };
            let mut record = Self::blank(name);
            record.cluster.spec = spec.clone();
            record.cluster.metadata.uid = cluster.metadata.uid.clone();
            record.credentials = credentials;
            return Ok(Some(record));
        }
        let at = place(name);
        let saved = objects::get::<Secret>(hub, &at.namespace, &at.name).await?;
        Ok(saved.and_then(|secret| {
            let cluster = objects::secret_value(Some(&secret), CLUSTER_KEY)?;
            Some(Self {
                cluster: serde_json::from_slice(cluster).ok()?,
                credentials: Some(secret),
            })
        }))
    }

    /// For a member of which the hub knows nothing any more.
    pub(super) fn blank(name: &str) -> Self {
        Self {
            cluster: Cluster::new(name, ClusterSpec::default()),
            credentials: None,
        }
    }

    pub(super) async fn save(&self, hub: &Connection) -> Result<()> {
        let at = place(self.cluster.name());
        let stored = self.credentials.as_ref().and_then(|it| it.data.clone());
        let mut data = stored.unwrap_or_default();
        let cluster = ByteString(serde_json::to_vec(&self.cluster)?);
        data.insert(CLUSTER_KEY.to_owned(), cluster);
        let secret = json!({"metadata": {"labels": {keys::SYSTEM: "true"}}, "data": data});
        objects::apply(hub, &at, secret).await.map(drop)
    }

    /// A Cluster that the hub holds no credentials for is, or was, in Pull mode.
    pub(super) fn may_have_an_agent(&self) -> bool {
        self.cluster.spec.secret_ref.is_none()
    }

    /// Deletes the Secrets that the Cluster owned, and then itself.
    pub(super) async fn discard(&self, hub: &Connection) -> Result<()> {
        let Cluster { metadata, spec, .. } = &self.cluster;
        for at in spec.secret_ref.iter().chain(&spec.impersonator_secret_ref) {
            let secret =
                objects::find(hub, &Target::hub::<Secret>(&at.namespace, &at.name)).await?;
            let owners = secret.as_ref().and_then(|it| it.meta().owner_references);
            if matches!(owners.as_deref(), Some([only]) if Some(&only.uid) == metadata.uid.as_ref())
            {
                objects::delete(hub, secret.as_slice()).await?;
            }
        }
        objects::delete_if_present(hub, &place(self.cluster.name())).await
    }
}
