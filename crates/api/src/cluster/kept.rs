//! The part of a Cluster's status that cannot be measured again, and so is kept outside it too.
//!
//! A client that does not know `status.flotilla`, such as Karmada's, drops it with every update.

use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Epoch, RecentRemovals, json_annotation};

const ANNOTATION: &str = "flotilla.dev/record";

/// Stored on a Lease in [`crate::names::CLUSTER_NAMESPACE`]. A change to the Cluster's own metadata
/// would wake every binding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeptRecord {
    /// A Cluster that is created again starts afresh.
    pub cluster_uid: String,
    pub epoch: Option<Epoch>,
    pub removals: Vec<RecentRemovals>,
}

impl KeptRecord {
    /// No cluster has a dot in its name, so this is never an agent's Lease.
    pub fn lease_name(cluster: &str) -> String {
        format!("{cluster}.record")
    }

    /// What a Lease holds for this incarnation of a Cluster, which may be nothing.
    pub fn read(lease: Option<&ObjectMeta>, cluster: &Cluster) -> Self {
        let cluster_uid = cluster.metadata.uid.clone().unwrap_or_default();
        let stored = lease.and_then(|lease| json_annotation::read::<Self>(lease, ANNOTATION));
        let stored = stored.filter(|it| it.cluster_uid == cluster_uid);
        stored.unwrap_or(Self {
            cluster_uid,
            ..Self::default()
        })
    }

    pub fn write(&self, lease: &mut ObjectMeta) {
        json_annotation::write(lease, ANNOTATION, Some(self));
    }

    /// 0 if none is kept.
    pub fn number(&self) -> i64 {
        self.epoch.as_ref().map_or(0, |epoch| epoch.number)
    }
}

impl RecentRemovals {
    /// How long a removal that was carried out goes on counting.
    pub const MEMORY: SignedDuration = SignedDuration::from_mins(10);

    pub fn still_counts(&self, now: Timestamp) -> bool {
        now.duration_since(self.at.0) < Self::MEMORY
    }
}
