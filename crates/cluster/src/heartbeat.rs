//! Sets `Ready=Unknown` on a Pull cluster whose agent no longer renews its Lease. The agent sets it back.

use flotilla_api::conditions::{self, READY};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, Reason, SyncMode};
use flotilla_runtime::{Memo, Plan, Unknown, View, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use crate::agent_lease::{LEASE_SECONDS, MEMBER_ID};

/// An agent cannot keep a dead cluster Ready by naming a long Lease.
const MOST_SECONDS: i32 = 300;

/// The Lease's version, and since when it has been that. The agent's clock plays no part.
#[derive(Default, PartialEq)]
struct LastRenewal(Option<(Option<String>, Timestamp)>);

pub(crate) fn plan(cluster: &Cluster, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
    let is_pull = cluster.spec.sync_mode == SyncMode::Pull;
    match conditions::find(cluster.conditions(), READY) {
        None if is_pull => {
            let message = "No agent has reported yet: check that `flotilla agent` runs in the cluster, and read its log.";
            let reason = Reason::ClusterStatusNeverUpdated;
            Ok(unknown(cluster, reason, message, view))
        }
        Some(ready) if is_pull && ready.status != "Unknown" => {
            memo.with(|last| check_lease(cluster, last, view))
        }
        _ => {
            *memo = Memo::default();
            Ok(Plan::idle())
        }
    }
}

fn check_lease(cluster: &Cluster, last: &mut LastRenewal, view: View<'_>) -> Result<Plan, Unknown> {
    let (name, now) = (cluster.name(), view.now());
    let lease = view.get_within::<Lease>(CLUSTER_NAMESPACE, name)?;
    if let Some(write) = record_id(cluster, lease.as_deref(), view)? {
        return Ok(Plan::of([write]));
    }
    let version = version_of(lease.as_deref());
    let seconds = lease
        .and_then(|lease| lease.spec.as_ref()?.lease_duration_seconds)
        .map_or(LEASE_SECONDS, |seconds| seconds.clamp(1, MOST_SECONDS));
    let allowed = SignedDuration::from_secs(seconds.into());
    last.0.take_if(|(seen, _)| *seen != version);
    let (_, since) = last.0.get_or_insert_with(|| (version.clone(), now));

    // No agent can renew while the hub is away. Asking it half way, and starting over if it does
    // not answer, leaves every agent half a Lease to be heard once the hub is back.
    if now >= *since + allowed / 2 {
        match view.live_get::<Lease>(CLUSTER_NAMESPACE, name) {
            Err(Unknown::Pending) => return Err(Unknown::Pending),
            Ok(live) if version_of(live.as_deref()) == version => {}
            _ => *since = now,
        }
    }
    let mut looks = [*since + allowed / 2, *since + allowed].into_iter();
    Ok(match looks.find(|at| *at > now) {
        Some(at) => Plan {
            recheck: Some(at),
            ..Plan::idle()
        },
        None => {
            let message = format!(
                "The agent has not renewed its Lease for {seconds} s: check that it runs, and that it can reach the hub."
            );
            unknown(cluster, Reason::ClusterStatusUnknown, &message, view)
        }
    })
}

/// A Cluster that joined without its member's kubeconfig gets the ID that its first agent reports,
/// unless that is another Cluster's.
fn record_id(
    cluster: &Cluster,
    lease: Option<&Lease>,
    view: View<'_>,
) -> Result<Option<Write>, Unknown> {
    let reported = lease.and_then(|lease| lease.annotations().get(MEMBER_ID));
    let Some(id) = reported.filter(|_| cluster.spec.id.is_empty()) else {
        return Ok(None);
    };
    if (view.spec().list::<Cluster>("")?.iter()).any(|other| other.spec.id == *id) {
        return Ok(None);
    }
    let mut after = cluster.clone();
    after.spec.id.clone_from(id);
    Ok(Write::update(cluster, &after))
}

fn version_of(lease: Option<&Lease>) -> Option<String> {
    lease?.metadata.resource_version.clone()
}

fn unknown(cluster: &Cluster, reason: Reason, message: &str, view: View<'_>) -> Plan {
    let mut after = cluster.clone();
    let all = &mut after.status.get_or_insert_default().conditions;
    conditions::Writer::new(all, None, view.now()).set(READY, None, reason, message);
    let write = Write::status(cluster, &after);
    Plan::of(write.map(|write| write.because(format!("it is not Ready. {message}"))))
}

#[cfg(test)]
mod tests {
    use flotilla_api::ObjectId;
    use flotilla_model::Model;
    use flotilla_runtime::{Action, Controller};
    use serde_json::{Value, json};

    use super::*;
    use flotilla_runtime::PerObject;

    /// Plans as if the Lease had last been seen to change so long ago, and at that version.
    fn remembering(seconds: i64, version: &'static str) -> impl Controller {
        let planner = move |cluster: &Cluster, view: View<'_>, memo: &mut Memo| {
            let lease = view.live_get::<Lease>(CLUSTER_NAMESPACE, "a")?;
            let version = version_of(lease.as_deref()).filter(|_| version == "same");
            let since = view.now() - SignedDuration::from_secs(seconds);
            memo.with(|last: &mut LastRenewal| last.0 = Some((version, since)));
            plan(cluster, view, memo)
        };
        PerObject::new("remembering", planner)
    }

    fn check(mode: &str, ready: Option<&str>, planner: impl Controller) -> String {
        let condition = |status| json!({"type": "Ready", "status": status, "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let conditions: Vec<Value> = ready.map(condition).into_iter().collect();
        let mut model = Model::default();
        model.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"},
            "spec": {"syncMode": mode}, "status": {"conditions": conditions},
        }));
        // Its time is far in the past, as that of an agent with a wrong clock would be.
        model.put(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"namespace": CLUSTER_NAMESPACE, "name": "a"},
            "spec": {"leaseDurationSeconds": 40, "renewTime": "2001-01-01T00:00:00.000000Z"},
        }));
        let key = ObjectId::new("cluster.karmada.io", "Cluster", "", "a");
        let plan = model.plan(planner, &key).unwrap();
        match (plan.writes.first().map(|write| &write.action), plan.recheck) {
            (Some(Action::PatchStatus(patch)), _) => {
                let reason = &patch["status"]["conditions"][0]["reason"];
                reason.as_str().unwrap().to_owned()
            }
            (_, Some(at)) => format!("again in {}", at.duration_since(model.now).as_secs()),
            _ => "idle".to_owned(),
        }
    }

    #[test]
    fn a_pull_cluster_is_unknown_once_its_lease_has_not_changed_for_its_duration() {
        let cases = [
            ("Pull", None, 0, "same", "ClusterStatusNeverUpdated"),
            ("Pull", Some("True"), 5, "same", "again in 15"),
            ("Pull", Some("True"), 25, "same", "again in 15"),
            ("Pull", Some("True"), 40, "same", "ClusterStatusUnknown"),
            ("Pull", Some("False"), 40, "same", "ClusterStatusUnknown"),
            ("Pull", Some("True"), 90, "renewed", "again in 20"),
            ("Pull", Some("Unknown"), 90, "same", "idle"),
            ("Push", Some("True"), 90, "same", "idle"),
            ("Push", None, 90, "same", "idle"),
        ];
        for (mode, ready, seconds, version, expected) in cases {
            let found = check(mode, ready, remembering(seconds, version));
            assert_eq!(found, expected, "{mode} {ready:?} {seconds} {version}");
        }
    }
}
