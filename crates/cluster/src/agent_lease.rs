//! The Lease that a Pull cluster's agent renews on the hub, to show that it is alive.

use std::time::Duration;

use flotilla_api::Cluster;
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_client::{Action, Cause, Connection, RETRY_PAUSE, Target, Write};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use serde_json::json;

/// As a kubelet's, which it renews four times within that.
pub(crate) const LEASE_SECONDS: i32 = 40;
const RENEW_EVERY: Duration = Duration::from_secs(LEASE_SECONDS as u64 / 4);
/// On the Lease: the ID of the member that the agent runs in. An agent may not write `spec.id`.
pub(crate) const MEMBER_ID: &str = "flotilla.dev/member-id";

/// Renews the cluster's Lease, and returns when the hub no longer knows the agent's token.
pub async fn renew_lease(hub: &Connection, cluster: &Cluster) {
    let target = Target::hub::<Lease>(CLUSTER_NAMESPACE, cluster.name());
    let mut logged = None;
    loop {
        // Unlike a creation, an apply can be granted for one name.
        let lease = json!({
            "apiVersion": target.kind.api_version(), "kind": target.kind.name(),
            "metadata": {
                "name": target.name, "annotations": {MEMBER_ID: cluster.spec.id},
                "ownerReferences": Vec::from_iter(cluster.owner_ref(&())),
            },
            "spec": {
                "holderIdentity": target.name, "leaseDurationSeconds": LEASE_SECONDS,
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        let write = Write::new(target.clone(), Action::Apply(lease));
        let pause = match hub.perform(&write).await {
            Ok(_) => {
                logged = None;
                RENEW_EVERY
            }
            Err(failure) if failure.cause == Cause::Unauthorized => return,
            Err(failure) => {
                if !failure.is_routine() && logged.replace(failure.cause) != Some(failure.cause) {
                    tracing::warn!("cannot renew {target}: {failure}");
                }
                RETRY_PAUSE
            }
        };
        tokio::time::sleep(pause).await;
    }
}
