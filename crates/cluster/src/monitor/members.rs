//! Keeps the list of the clusters that this process reaches: Push clusters on the hub, and its own
//! cluster in an agent.

use std::collections::BTreeMap;

use flotilla_api::{Cluster, ObjectId, SyncMode};
use flotilla_runtime::{Controller, Feed, Memo, Plan, Unknown, View};
use tokio::sync::watch;

/// The UID of each cluster that is observed, by name.
pub(super) type Members = BTreeMap<String, Option<String>>;

/// A controller only for its wake-ups: it writes to no server.
pub(super) struct MemberList(pub(super) watch::Sender<Members>);

impl Controller for MemberList {
    fn name(&self) -> &'static str {
        "monitor"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let cluster = view.spec().get::<Cluster>("", &key.name)?;
        let mode = view.agent().map_or(SyncMode::Push, |_| SyncMode::Pull);
        let reached = cluster.as_ref().filter(|it| it.spec.sync_mode == mode);
        let uid = reached.map(|cluster| &cluster.metadata.uid);
        self.0.send_if_modified(|members| match uid {
            Some(uid) => members.insert(key.name.clone(), uid.clone()).as_ref() != Some(uid),
            None => members.remove(&key.name).is_some(),
        });
        Ok(cluster.map_or_else(Plan::gone, |_| Plan::idle()))
    }

    fn reaches_members(&self) -> bool {
        true
    }
}
