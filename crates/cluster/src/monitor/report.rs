//! Puts a member's APIs and capacity into its status, and leaves the rest of that alone.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::conditions::{self, COMPLETE_API_ENABLEMENTS, READY};
use flotilla_api::{ApiEnablement, ApiResource, Cluster, ClusterStatus, Reason};
use flotilla_runtime::Catalog;
use jiff::Timestamp;

use super::capacity::Capacity;

pub(super) fn apis(status: &mut ClusterStatus, catalog: &Catalog, now: Timestamp) {
    let gaps: Vec<&str> = catalog.gaps().collect();
    status.api_enablements = enablements(catalog, &gaps, &status.api_enablements);
    let (reason, message) = match gaps.join(", ") {
        _ if gaps.is_empty() => (Reason::Complete, "Every API was discovered.".to_owned()),
        gaps => (
            Reason::Partial,
            format!("These cannot be discovered, and are listed as last seen: {gaps}."),
        ),
    };
    let mut writer = conditions::Writer::new(&mut status.conditions, None, now);
    writer.set(COMPLETE_API_ENABLEMENTS, gaps.is_empty(), reason, &message);
}

/// After a restart, only the published list still knows what is in a gap.
fn enablements(
    catalog: &Catalog,
    gaps: &[&str],
    published: &[ApiEnablement],
) -> Vec<ApiEnablement> {
    let mut served: BTreeMap<&str, BTreeSet<(&str, &str)>> = BTreeMap::new();
    for kind in catalog.all() {
        let kinds = served.entry(kind.api_version()).or_default();
        kinds.insert((kind.plural(), kind.name()));
    }
    for api in published {
        if gaps.contains(&api.group_version.as_str()) {
            let known = api.resources.iter().map(|it| (&*it.name, &*it.kind));
            served.entry(&api.group_version).or_default().extend(known);
        }
    }
    let resource = |(name, kind): (&str, &str)| ApiResource {
        name: name.into(),
        kind: kind.into(),
    };
    let enablement = |(version, kinds): (&str, BTreeSet<_>)| ApiEnablement {
        group_version: version.into(),
        resources: kinds.into_iter().map(resource).collect(),
    };
    served.into_iter().map(enablement).collect()
}

pub(super) fn capacity(status: &mut ClusterStatus, capacity: &Capacity) {
    let record = status.flotilla.get_or_insert_default();
    let is_published = record.free_room_at.is_some()
        && record.free_room == capacity.free_room
        && status.resource_summary.as_ref() == Some(&capacity.resources);
    if !is_published {
        record.free_room.clone_from(&capacity.free_room);
        record.free_room_at = Some(conditions::whole_seconds(capacity.at));
        status.resource_summary = Some(capacity.resources.clone());
    }
    status.node_summary = Some(capacity.nodes.clone());
}

/// For the log.
pub(super) fn change_of_readiness(before: &Cluster, after: &Cluster) -> Option<String> {
    let [before, after] =
        [before, after].map(|cluster| conditions::find(cluster.conditions(), READY));
    let after = after.filter(|after| before.is_none_or(|before| before.status != after.status))?;
    Some(if after.status == "True" {
        "is Ready".into()
    } else {
        format!("is not Ready. {}", after.message)
    })
}

#[cfg(test)]
mod tests {
    use flotilla_api::NodeRoom;
    use flotilla_runtime::Kind;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_api_that_cannot_be_discovered_stays_listed_and_one_that_is_gone_does_not() {
        let api = |version, name, kind| json!({"groupVersion": version, "resources": [{"name": name, "kind": kind}]});
        let published: Vec<_> = serde_json::from_value(json!([
            api("down/v1", "as", "A"),
            api("gone/v1", "bs", "B")
        ]))
        .unwrap();
        let catalog = Catalog::from_iter([Kind::new("v1", "Pod", "pods", true)]);
        let expected = json!([api("down/v1", "as", "A"), api("v1", "pods", "Pod")]);
        assert_eq!(
            json!(enablements(&catalog, &["down/v1"], &published)),
            expected
        );
    }

    #[test]
    fn the_time_of_the_figures_moves_only_with_them() {
        let mut status = ClusterStatus::default();
        let mut publish = |second, count| {
            let free_room = vec![NodeRoom {
                count,
                ..NodeRoom::default()
            }];
            capacity(
                &mut status,
                &Capacity {
                    at: Timestamp::constant(second, 0),
                    free_room,
                    ..Capacity::default()
                },
            );
            status
                .flotilla
                .clone()
                .unwrap()
                .free_room_at
                .unwrap()
                .0
                .as_second()
        };
        assert_eq!(
            [publish(10, 1), publish(20, 1), publish(30, 2)],
            [10, 10, 30]
        );
    }
}
