//! Finds out whether the hub runs workload controllers, which would start templates' pods there.

use std::time::Duration;

use flotilla_runtime::{Action, Connection, Hub, Kind, Site, Target, Write};
use serde_json::{Value, json};

/// The accounts that kube-controller-manager makes for itself in `kube-system`.
const ACCOUNTS: [&str; 4] = [
    "deployment-controller",
    "statefulset-controller",
    "daemon-set-controller",
    "job-controller",
];
const PROBE: &str = "flotilla-probe";
const PROBE_LOOKS: u32 = 10;
const PROBE_PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn warning(evidence: &str) -> String {
    format!(
        "the hub seems to run workload controllers ({evidence}), so the pods of every template would start there too: \
         use a hub whose kube-controller-manager has \
         --controllers=garbagecollector,namespace,serviceaccount-token,clusterrole-aggregation,ttl-after-finished"
    )
}

/// What such controllers leave behind. It writes nothing, and what it may not read is no evidence.
pub(crate) async fn traces(hub: &Connection) -> Option<String> {
    let accounts = Kind::new("v1", "ServiceAccount", "serviceaccounts", true);
    for name in ACCOUNTS {
        if let Ok(Some(_)) = hub
            .find(&Target::new(Site::Hub, &accounts, "kube-system", name))
            .await
        {
            return Some(format!("it has the service account kube-system/{name}"));
        }
    }
    let sets = first_page(hub, "/apis/apps/v1/replicasets?limit=20").await;
    if sets
        .iter()
        .any(|set| set["metadata"]["ownerReferences"][0]["kind"] == "Deployment")
    {
        return Some("its Deployments have ReplicaSets".into());
    }
    (!first_page(hub, "/api/v1/nodes?limit=1").await.is_empty()).then(|| "it has Nodes".into())
}

async fn first_page(hub: &Connection, path: &str) -> Vec<Value> {
    let page = hub
        .get(path)
        .await
        .ok()
        .and_then(|body| serde_json::from_slice::<Value>(&body).ok());
    page.and_then(|page| page["items"].as_array().cloned())
        .unwrap_or_default()
}

/// Creates a Deployment of no replicas for a second, and sees whether anything acts on it.
pub(crate) async fn probe(hub: &Connection) -> Option<String> {
    let target = Target::new(
        Site::Hub,
        &Kind::new("apps/v1", "Deployment", "deployments", true),
        Hub::NAMESPACE,
        PROBE,
    );
    let labels = json!({"app": PROBE});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": PROBE},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod},
    });
    let created = hub
        .perform(&Write::new(target.clone(), Action::Apply(deployment)))
        .await
        .ok()??;
    let mut was_seen = false;
    for _ in 0..PROBE_LOOKS {
        tokio::time::sleep(PROBE_PAUSE).await;
        let found = hub
            .find(&target)
            .await
            .ok()
            .flatten()
            .and_then(|found| found.value().ok());
        was_seen = found.is_some_and(|found| found["status"]["observedGeneration"].is_number());
        if was_seen {
            break;
        }
    }
    // One that stays runs nothing, and the next `init` removes it.
    let _ = hub.delete(&created).await;
    was_seen.then(|| "something acted on a Deployment there".into())
}
