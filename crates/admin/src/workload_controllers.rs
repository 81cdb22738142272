//! Finds out whether the hub runs workload controllers, which would start templates' pods there.

use std::time::Duration;

use flotilla_client::{Connection, Site};
use flotilla_lookup::Hub;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};

use crate::builtin::{self, PROBE};
use crate::{objects, wait};

/// The accounts that kube-controller-manager makes for itself in `kube-system`.
const ACCOUNTS: [&str; 4] = [
    "deployment-controller",
    "statefulset-controller",
    "daemon-set-controller",
    "job-controller",
];
/// A Deployment controller answers in milliseconds, and every `init` of a good hub waits this long.
const PROBE_TIME: Duration = Duration::from_secs(1);

/// A warning if the hub shows traces of them. It writes nothing, and what it may not read is no trace.
pub async fn look(hub: &Connection) -> Option<String> {
    traces(hub).await.map(|evidence| warning(&evidence))
}

/// Like [`look`], and if there is no trace it tries a Deployment out.
pub(crate) async fn look_and_probe(hub: &Connection) -> Option<String> {
    if let Some(warning) = look(hub).await {
        return Some(warning);
    }
    probe(hub).await?;
    Some(warning("something acted on a Deployment there"))
}

fn warning(evidence: &str) -> String {
    format!(
        "the hub seems to run workload controllers ({evidence}), so the pods of every template would start there too: \
         use a hub whose kube-controller-manager has \
         --controllers=garbagecollector,namespace,serviceaccount-token,clusterrole-aggregation,ttl-after-finished"
    )
}

async fn traces(hub: &Connection) -> Option<String> {
    for name in ACCOUNTS {
        let account = builtin::target::<ServiceAccount>(&Site::Hub, "kube-system", name);
        if let Ok(Some(_)) = hub.find(&account).await {
            return Some(format!("it has the service account kube-system/{name}"));
        }
    }
    // One short page of each, as a cluster that is taken for a hub may be large.
    let sets = first_page(hub, "/apis/apps/v1/replicasets?limit=20").await;
    let is_made = |set: &Value| set["metadata"]["ownerReferences"][0]["kind"] == "Deployment";
    if sets.iter().flatten().any(is_made) {
        return Some("its Deployments have ReplicaSets".into());
    }
    let nodes = first_page(hub, "/api/v1/nodes?limit=1").await?;
    (!nodes.is_empty()).then(|| "it has Nodes".into())
}

async fn first_page(hub: &Connection, path: &str) -> Option<Vec<Value>> {
    let page: Value = serde_json::from_slice(&hub.get(path).await.ok()?).ok()?;
    page["items"].as_array().cloned()
}

/// Creates a Deployment of no replicas, and gives `Some` if anything acts on it.
async fn probe(hub: &Connection) -> Option<()> {
    let target = builtin::target::<Deployment>(&Site::Hub, Hub::NAMESPACE, PROBE);
    let labels = json!({"app": PROBE});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
    let body =
        json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}});
    let created = objects::apply(hub, &target, body).await.ok()?;
    let is_observed = || async {
        let found = objects::find(hub, &target).await?;
        let found = found.map(|it| it.value()).transpose()?.unwrap_or_default();
        Ok(found["status"]["observedGeneration"].as_i64().map(drop))
    };
    let observed = wait::up_to(PROBE_TIME, is_observed).await;
    // One that stays runs nothing, and the next `init` removes it.
    let _ = hub.delete(&created).await;
    observed.ok()?
}
