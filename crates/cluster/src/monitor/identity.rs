//! Keeps to one member for each Cluster, and one Cluster for each member.

use std::sync::Arc;

use flotilla_api::{Cluster, Uid};
use flotilla_client::Connection;
use flotilla_runtime::{Cause, Failure};
use kube::ResourceExt;

/// `None` if a member that has no `spec.id` does not show one. Where there is one, the connection
/// fails unless it is that.
pub(super) async fn ask(member: &Connection) -> Result<Option<Uid>, Failure> {
    match member.identify().await {
        Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::NotFound) => Ok(None),
        id => id.map(Some),
    }
}

/// The Cluster that has a better right to the member: it has the ID already, and if both do, it
/// is the older.
pub(super) fn other_owner<'a>(
    own: &Cluster,
    id: &Uid,
    all: &'a [Arc<Cluster>],
) -> Option<&'a Cluster> {
    let rank = |cluster: &Cluster| {
        let (lacks_id, created) = (cluster.spec.id.is_empty(), cluster.creation_timestamp());
        // Within one second, the one that is in use came first.
        (lacks_id, created, !cluster.is_ready(), cluster.name_any())
    };
    let mut all = all.iter().map(Arc::as_ref);
    all.find(|other| other.spec.id == id.as_str() && rank(other) < rank(own))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_member_belongs_to_the_oldest_cluster_that_has_its_id() {
        let cluster = |(name, year, id): (&str, u32, &str)| {
            let metadata =
                json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
            let cluster = json!({"metadata": metadata, "spec": {"syncMode": "Push", "id": id}});
            Arc::new(serde_json::from_value::<Cluster>(cluster).unwrap())
        };
        let all = [("z", 2020, "m"), ("copy", 2021, "m"), ("bare", 2019, "")].map(cluster);
        let owners =
            (all.each_ref()).map(|own| other_owner(own, &"m".into(), &all).map(Cluster::name));
        assert_eq!(owners, [None, Some("z"), Some("z")]);
        assert!(other_owner(&all[2], &"free".into(), &all).is_none());
    }
}
