//! Copies a Cluster's counts to a Lease, the [`KeptRecord`], and puts them back if another writer
//! erases them from its status.
//!
//! The counts are its epoch and the brake's recent removals. Those who count write only to the
//! status, since that is all that an agent may write.

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, KeptRecord, RecentRemovals, SyncMode, conditions};
use flotilla_runtime::{Memo, Plan, Unknown, View, Write};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Resource;

pub(crate) fn plan(cluster: &Cluster, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    let name = KeptRecord::lease_name(cluster.name());
    let lease = view.get_within::<Lease>(CLUSTER_NAMESPACE, &name)?;
    if next_write(cluster, lease.as_deref(), view.now()).is_none() {
        return Ok(Plan::idle());
    }
    // Just after a restore, a cache may still hold the later count, and would bring it back.
    let cluster = view.live_get::<Cluster>("", cluster.name());
    let lease = view.live_get::<Lease>(CLUSTER_NAMESPACE, &name)?;
    let write = cluster?.and_then(|it| next_write(&it, lease.as_deref(), view.now()));
    Ok(Plan::of(write))
}

/// Counts only rise, so whichever of the two has the higher one is right.
fn next_write(cluster: &Cluster, lease: Option<&Lease>, now: Timestamp) -> Option<Write> {
    if cluster.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let kept = KeptRecord::read(lease.map(|it| &it.metadata), cluster);
    let shown = cluster.record();
    let mut latest = kept.clone();
    let epoch = shown.and_then(|it| it.epoch.as_ref());
    if let Some(epoch) = epoch.filter(|it| it.number >= kept.number()) {
        latest.epoch = Some(epoch.clone());
    }
    latest.removals = merged(shown.map_or(&[], |it| &it.removals), &kept.removals, now);
    if latest.epoch != kept.epoch || lacks(&kept.removals, &latest.removals) {
        write_lease(cluster, lease, &latest)
    } else {
        write_status(cluster, &latest)
    }
}

fn merged(a: &[RecentRemovals], b: &[RecentRemovals], now: Timestamp) -> Vec<RecentRemovals> {
    let mut all: Vec<RecentRemovals> = Vec::new();
    for entry in a.iter().chain(b).filter(|it| it.still_counts(now)) {
        match all.iter_mut().find(|known| known.at == entry.at) {
            Some(known) => {
                known.count = known.count.max(entry.count);
                known.with_data = known.with_data.max(entry.with_data);
            }
            None => all.push(entry.clone()),
        }
    }
    all.sort_by_key(|entry| entry.at.0);
    all
}

/// Entries that have expired go with the next change, and cause no write of their own.
fn lacks(stored: &[RecentRemovals], latest: &[RecentRemovals]) -> bool {
    latest.iter().any(|entry| !stored.contains(entry))
}

fn write_lease(cluster: &Cluster, lease: Option<&Lease>, record: &KeptRecord) -> Option<Write> {
    let mut after = lease.cloned().unwrap_or_default();
    after.metadata.namespace = Some(CLUSTER_NAMESPACE.to_owned());
    after.metadata.name = Some(KeptRecord::lease_name(cluster.name()));
    after.metadata.owner_references = Some(Vec::from_iter(cluster.owner_ref(&())));
    record.write(&mut after.metadata);
    match lease {
        Some(before) => Write::update(before, &after),
        None => Some(Write::create(&after)),
    }
}

fn write_status(cluster: &Cluster, kept: &KeptRecord) -> Option<Write> {
    let before = cluster.record().cloned().unwrap_or_default();
    let mut record = before.clone();
    record.epoch.clone_from(&kept.epoch);
    if lacks(&record.removals, &kept.removals) {
        record.removals.clone_from(&kept.removals);
    }
    let was_erased = record != before;
    record.kept_epoch = (cluster.spec.sync_mode == SyncMode::Pull).then(|| kept.number());
    // An agent that is older than the hub takes an erased count for a restore.
    let false_alarm = record.member_epoch.take_if(|it| *it <= kept.number());
    if record == before {
        return None;
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    status.flotilla = Some(record);
    if false_alarm.is_some() {
        conditions::remove(&mut status.conditions, conditions::HUB_BEHIND);
    }
    let write = Write::status(cluster, &after)?;
    Some(match was_erased {
        true => write.because("put back what another writer erased from status.flotilla"),
        false => write,
    })
}

#[cfg(test)]
mod tests {
    use flotilla_runtime::Action;
    use serde_json::{Value, json};

    use super::*;

    const RECENT: &str = "2020-01-01T00:59:00Z";

    /// What is written to the Lease or to the status, given what each holds.
    fn check(mode: &str, status: Value, mut kept: Value) -> Value {
        let metadata = json!({"name": "a", "uid": "u"});
        let cluster = json!({"metadata": metadata, "spec": {"syncMode": mode}, "status": status});
        if kept["clusterUid"].is_null() {
            kept["clusterUid"] = "u".into();
        }
        let mut lease = Lease::default();
        let kept: KeptRecord = serde_json::from_value(kept).unwrap();
        kept.write(&mut lease.metadata);
        let cluster: Cluster = serde_json::from_value(cluster).unwrap();
        let now = "2020-01-01T01:00:00Z".parse().unwrap();
        match next_write(&cluster, Some(&lease), now).map(|write| write.action) {
            Some(Action::PatchStatus(patch)) => patch["status"].clone(),
            Some(Action::Patch(patch)) => {
                let metadata = serde_json::from_value(patch["metadata"].clone()).unwrap();
                let kept = KeptRecord::read(Some(&metadata), &cluster);
                json!({"kept": kept.number(), "removals": kept.removals})
            }
            _ => Value::Null,
        }
    }

    fn epoch(number: i64) -> Value {
        json!({"epoch": {"number": number, "works": "w"}})
    }

    #[test]
    fn a_count_is_kept_and_comes_back_when_it_is_erased_or_lowered() {
        let shown = |number| json!({"flotilla": epoch(number)});
        let kept = json!({"kept": 7, "removals": []});
        assert_eq!(check("Push", shown(7), json!({})), kept);
        assert_eq!(check("Push", shown(7), epoch(6)), kept);
        assert_eq!(check("Push", shown(7), epoch(7)), Value::Null);
        assert_eq!(check("Push", json!({}), epoch(7)), shown(7));
        let raised = check("Push", shown(3), epoch(7));
        assert_eq!(raised, json!({"flotilla": {"epoch": {"number": 7}}}));
        let mut anothers = epoch(7);
        anothers["clusterUid"] = "earlier".into();
        assert_eq!(check("Push", json!({}), anothers), Value::Null);
    }

    #[test]
    fn an_agent_is_told_what_is_kept_and_only_its_false_alarm_is_taken_back() {
        let told = |number| json!({"flotilla": {"keptEpoch": number}});
        assert_eq!(check("Pull", json!({}), json!({})), told(0));
        assert_eq!(
            check("Pull", json!({"flotilla": epoch(7)}), epoch(7)),
            told(7)
        );
        let behind = json!({"type": "HubBehind", "status": "True", "reason": "R", "message": "", "lastTransitionTime": RECENT});
        for (in_member, is_taken_back) in [(7, true), (8, false)] {
            let status = json!({"conditions": [behind], "flotilla": {"memberEpoch": in_member}});
            let patch = check("Pull", status, epoch(7));
            assert_eq!(patch.get("conditions").is_some(), is_taken_back, "{patch}");
        }
    }

    #[test]
    fn the_brakes_removals_are_kept_and_come_back_until_they_expire() {
        let removals = |at, count| json!({"removals": [{"at": at, "count": count, "withData": 2}]});
        let shown = |at, count| json!({"flotilla": removals(at, count)});
        let kept = check("Push", shown(RECENT, 20), removals(RECENT, 9));
        assert_eq!(kept["removals"], removals(RECENT, 20)["removals"]);
        assert_eq!(
            check("Push", json!({}), removals(RECENT, 20)),
            shown(RECENT, 20)
        );
        let expired = "2020-01-01T00:50:00Z";
        assert_eq!(check("Push", json!({}), removals(expired, 20)), Value::Null);
        assert_eq!(check("Push", shown(expired, 20), json!({})), Value::Null);
    }
}
