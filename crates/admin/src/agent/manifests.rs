//! What runs the agent in a member.

use std::sync::Arc;

use anyhow::{Result, bail};
use flotilla_api::install::MANAGED_BY;
use flotilla_api::keys;
use flotilla_client::{Connection, Object, Site, Target};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use serde_json::{Value, json};

use super::kubeconfig::{Credential, address_in};
use crate::builtin::{self, Manifest};
use crate::objects::{self, hub_id_of};

const NAMESPACE: &str = "flotilla-system";
const NAME: &str = "flotilla-agent";
/// The chart mounts the same Secret.
const SECRET: &str = "flotilla-agent-hub";
const KEY: &str = "kubeconfig";
const APP_NAME: &str = "app.kubernetes.io/name";
/// On the pod: the name of its token's Secret on the hub, so that a new token starts a new pod.
const TOKEN: &str = "flotilla.dev/token";
const IMAGE: &str = concat!("flotilla:", env!("CARGO_PKG_VERSION"));

/// All that runs the agent but the Secret with its kubeconfig, so that they can be kept in Git.
pub fn for_git(hub_id: &str, cluster: &str, image: Option<&str>) -> Vec<Value> {
    let site = Site::member(cluster);
    let whole = |(target, body): Manifest| {
        let mut object = builtin::whole(&target, body);
        if target.kind.is_namespaced() {
            object["metadata"]["namespace"] = target.namespace.into();
        }
        object
    };
    let namespace = builtin::system_namespace(&site, NAMESPACE);
    let workload = workload(&site, hub_id, cluster, image, None);
    [namespace].into_iter().chain(workload).map(whole).collect()
}

/// What is known of a member's agent before anything is written.
pub(crate) struct Installation<'a> {
    member: Connection,
    hub_id: &'a str,
    cluster: &'a str,
    /// A chart has installed it, so only its Secret is written.
    is_from_a_chart: bool,
    image: Option<String>,
    pub(crate) hub_address: Option<String>,
}

impl<'a> Installation<'a> {
    pub(crate) async fn inspect(
        member: Connection,
        hub_id: &'a str,
        cluster: &'a str,
    ) -> Result<Self> {
        let site = member.site();
        let [_, (role, rules), _, (deployment, _)] = workload(site, hub_id, cluster, None, None);
        let secret = objects::find(&member, &secret(site)).await?;
        let running = objects::find(&member, &deployment).await?;
        let mut owners = secret.iter().chain(&running).filter_map(|it| hub_id_of(it));
        if let Some(other) = owners.find(|id| id != hub_id) {
            bail!("the cluster runs the agent of another hub, {other:?}: unjoin it there first");
        }
        // Only an administrator may create the role.
        objects::dry_run(&member, &role, rules).await?;

        let all = objects::metadata(&member, &deployment.kind, NAMESPACE).await?;
        let is_from_a_chart = all.iter().any(|it| {
            let is_an_agent =
                it.name() == NAME || it.labels().get(APP_NAME).is_some_and(|app| app == NAME);
            is_an_agent && hub_id_of(it).is_none()
        });
        let running = running.and_then(|it| it.value().ok()).unwrap_or_default();
        let stored = secret.and_then(|it| it.decode::<Secret>().ok()?.data?.remove(KEY));
        Ok(Self {
            member,
            hub_id,
            cluster,
            is_from_a_chart,
            image: container(&running)["image"].as_str().map(String::from),
            hub_address: stored.and_then(|stored| address_in(&stored.0)),
        })
    }

    pub(crate) async fn apply(&self, image: Option<&str>, credential: &Credential) -> Result<()> {
        for (target, body) in self.manifests(image, Some(credential)) {
            objects::apply(&self.member, &target, body).await?;
        }
        Ok(())
    }

    pub(crate) fn manifests(
        &self,
        image: Option<&str>,
        credential: Option<&Credential>,
    ) -> Vec<Manifest> {
        let site = self.member.site();
        let kubeconfig = credential.map(|it| ByteString(it.kubeconfig().to_vec()));
        let body = json!({"metadata": metadata(self.hub_id), "data": {KEY: kubeconfig}});
        let mut all = vec![
            builtin::system_namespace(site, NAMESPACE),
            (secret(site), body),
        ];
        if !self.is_from_a_chart {
            let image = image.or(self.image.as_deref());
            let token = credential.map(|it| it.secret.as_str());
            all.extend(workload(site, self.hub_id, self.cluster, image, token));
        }
        all
    }
}

/// What this hub has installed, in the order to delete it.
pub(super) async fn installed(
    member: &Connection,
    hub_id: &str,
    cluster: &str,
) -> Result<Vec<Arc<Object>>> {
    let site = member.site();
    let workload = workload(site, hub_id, cluster, None, None).map(|it| it.0);
    let mut found = Vec::new();
    for target in workload.into_iter().rev().chain([secret(site)]) {
        found.extend(objects::find(member, &target).await?);
    }
    found.retain(|it| hub_id_of(it).as_deref() == Some(hub_id));
    // A Cluster need not record its member's identity, so a wrong kubeconfig can get this far.
    let serves_another_cluster = |it: &Arc<Object>| {
        it.value()
            .is_ok_and(|it| cluster_served_by(&it).is_some_and(|name| name != cluster))
    };
    if found.iter().any(serves_another_cluster) {
        found.clear();
    }
    Ok(found)
}

fn cluster_served_by(deployment: &Value) -> Option<&str> {
    let args = container(deployment)["args"].as_array()?;
    args.iter()
        .find_map(|arg| arg.as_str()?.strip_prefix("--cluster-name="))
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

fn metadata(hub_id: &str) -> Value {
    json!({"labels": {APP_NAME: NAME, keys::APP_MANAGED_BY: MANAGED_BY}, "annotations": {keys::HUB: hub_id}})
}

fn secret(site: &Site) -> Target {
    builtin::target::<Secret>(site, NAMESPACE, SECRET)
}

/// The account, its role, their binding and the Deployment.
fn workload(
    site: &Site,
    hub_id: &str,
    cluster: &str,
    image: Option<&str>,
    token: Option<&str>,
) -> [Manifest; 4] {
    let metadata = metadata(hub_id);
    let account = builtin::target::<ServiceAccount>(site, NAMESPACE, NAME);
    let [account, role, binding] = builtin::administrator(account, NAME, &metadata);
    let labels = json!({APP_NAME: NAME});
    let mut template =
        json!({"metadata": {"labels": labels}, "spec": pod(cluster, image.unwrap_or(IMAGE))});
    if let Some(token) = token {
        template["metadata"]["annotations"] = json!({TOKEN: token});
    }
    let deployment = json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let target = builtin::target::<Deployment>(site, NAMESPACE, NAME);
    [account, role, binding, (target, deployment)]
}

fn pod(cluster: &str, image: &str) -> Value {
    let mount = "/etc/flotilla/hub";
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "http"}});
    let container = json!({
        "name": "agent",
        "image": image,
        "args": ["agent", format!("--cluster-name={cluster}"), format!("--kubeconfig={mount}/{KEY}"), "--listen=:8080"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "hub", "mountPath": mount, "readOnly": true}],
    });
    json!({
        "serviceAccountName": NAME,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "hub", "secret": {"secretName": SECRET}}],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_agent_tells_which_cluster_it_serves() {
        let manifests = for_git("hub", "edge", None);
        let names: Vec<&str> = manifests.iter().filter_map(cluster_served_by).collect();
        assert_eq!(names, ["edge"]);
    }
}
