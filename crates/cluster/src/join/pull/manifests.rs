//! What runs the agent in a member.

use std::sync::Arc;

use flotilla_api::install::MANAGED_BY;
use flotilla_api::keys;
use flotilla_runtime::{Action, Connection, Kind, Object, Read, Site, Target, Typed, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde_json::{Value, json};

use super::credential::{Credential, server_in};
use super::grants::{RBAC, rbac};
use super::{Part, PullError, apply};
use crate::join::JoinError;
use crate::join::changes::{find, named, perform};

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
pub fn agent_manifests(hub_id: &str, cluster: &str, image: Option<&str>) -> Vec<Value> {
    let site = Site::member(cluster);
    let whole = |(target, body): Part| {
        let mut object = named(&target, body);
        if target.kind.is_namespaced() {
            object["metadata"]["namespace"] = target.namespace.into();
        }
        object
    };
    let parts = workload(&site, hub_id, cluster, image, None);
    [namespace(&site)]
        .into_iter()
        .chain(parts)
        .map(whole)
        .collect()
}

/// What is known of a member's agent before anything is written.
pub(super) struct Installation<'a> {
    member: &'a Connection,
    hub_id: &'a str,
    cluster: &'a str,
    /// A chart has installed it, so only its Secret is written.
    is_anothers: bool,
    image: Option<String>,
    pub(super) server: Option<String>,
}

impl<'a> Installation<'a> {
    pub(super) async fn inspect(
        member: &'a Connection,
        hub_id: &'a str,
        cluster: &'a str,
    ) -> Result<Self, PullError> {
        let site = member.site();
        let [_, (role, rules), _, (deployment, _)] = workload(site, hub_id, cluster, None, None);
        let secret = find(member, &secret(site)).await?;
        let running = find(member, &deployment).await?;
        let owners = secret.iter().chain(&running);
        if let Some(other) = owners.filter_map(|it| hub_of(it)).find(|id| id != hub_id) {
            return Err(PullError::OtherAgent(other));
        }
        // Only an administrator may create the role.
        let check = Action::DryRun(named(&role, rules));
        perform(member, Write::new(role, check)).await?;

        let list = Read::List {
            site: site.clone(),
            kind: deployment.kind,
            namespace: deployment.namespace,
        };
        let all = member.read(&list).await;
        let all = all.map_err(JoinError::during("look for an agent in the member"))?;
        let is_an_agent = |it: &Object| {
            it.name() == NAME || it.labels().get(APP_NAME).is_some_and(|app| app == NAME)
        };
        let image = running.and_then(|it| it.value().ok()).and_then(|it| {
            let image = &it["spec"]["template"]["spec"]["containers"][0]["image"];
            image.as_str().map(String::from)
        });
        let stored = secret.and_then(|it| it.decode::<Secret>().ok()?.data?.remove(KEY));
        Ok(Self {
            member,
            hub_id,
            cluster,
            is_anothers: all.iter().any(|it| is_an_agent(it) && hub_of(it).is_none()),
            image,
            server: stored.and_then(|stored| server_in(&stored.0)),
        })
    }

    /// What would be written, and whether it exists already.
    pub(super) async fn rehearse(&self) -> Result<Vec<(Target, bool)>, JoinError> {
        let mut writes = Vec::new();
        for (target, _) in self.parts(None, None) {
            let exists = find(self.member, &target).await?.is_some();
            writes.push((target, exists));
        }
        Ok(writes)
    }

    pub(super) async fn carry_out(
        &self,
        image: Option<&str>,
        credential: &Credential,
    ) -> Result<(), JoinError> {
        for part in self.parts(image, Some(credential)) {
            apply(self.member, part).await?;
        }
        Ok(())
    }

    fn parts(&self, image: Option<&str>, credential: Option<&Credential>) -> Vec<Part> {
        let site = self.member.site();
        let kubeconfig = credential.map(|it| ByteString(it.kubeconfig().to_vec()));
        let body = json!({"metadata": metadata(self.hub_id), "data": {KEY: kubeconfig}});
        let mut parts = vec![namespace(site), (secret(site), body)];
        if !self.is_anothers {
            let image = image.or(self.image.as_deref());
            let token = credential.map(|it| it.name.as_str());
            parts.extend(workload(site, self.hub_id, self.cluster, image, token));
        }
        parts
    }
}

/// What this hub has installed, in the order to delete it.
pub(super) async fn installed(
    member: &Connection,
    hub_id: &str,
    cluster: &str,
) -> Result<Vec<Arc<Object>>, JoinError> {
    let mut targets =
        Vec::from(workload(member.site(), hub_id, cluster, None, None).map(|it| it.0));
    targets.insert(0, secret(member.site()));
    let mut found = Vec::new();
    while let Some(target) = targets.pop() {
        found.extend(find(member, &target).await?);
    }
    found.retain(|it| hub_of(it).as_deref() == Some(hub_id));
    // A Cluster need not record its member's identity, so a wrong kubeconfig can get this far.
    let is_anothers = |it: &Arc<Object>| {
        it.value()
            .is_ok_and(|it| cluster_served_by(&it).is_some_and(|name| name != cluster))
    };
    if found.iter().any(is_anothers) {
        found.clear();
    }
    Ok(found)
}

fn cluster_served_by(deployment: &Value) -> Option<&str> {
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array()?;
    args.iter()
        .find_map(|arg| arg.as_str()?.strip_prefix("--cluster-name="))
}

fn hub_of(object: &Object) -> Option<String> {
    object.meta().annotations?.remove(keys::HUB)
}

fn metadata(hub_id: &str) -> Value {
    json!({"labels": {APP_NAME: NAME, keys::APP_MANAGED_BY: MANAGED_BY}, "annotations": {keys::HUB: hub_id}})
}

fn namespace(site: &Site) -> Part {
    let target = Target::new(site.clone(), Namespace::kind_in(""), "", NAMESPACE);
    (
        target,
        json!({"metadata": {"labels": {keys::SYSTEM: "true"}}}),
    )
}

fn secret(site: &Site) -> Target {
    Target::new(site.clone(), Secret::kind_in(NAMESPACE), NAMESPACE, SECRET)
}

/// The account, its role, their binding and the Deployment. The agent applies whatever kinds the
/// hub sends, roles included, so nothing less than every right would do.
fn workload(
    site: &Site,
    hub_id: &str,
    cluster: &str,
    image: Option<&str>,
    token: Option<&str>,
) -> [Part; 4] {
    let at = |version: &str, kind: &str, plural: &str| {
        Target::new(
            site.clone(),
            &Kind::new(version, kind, plural, true),
            NAMESPACE,
            NAME,
        )
    };
    let metadata = metadata(hub_id);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": NAME}],
    });
    let labels = json!({APP_NAME: NAME});
    let mut template =
        json!({"metadata": {"labels": labels}, "spec": pod(cluster, image.unwrap_or(IMAGE))});
    if let Some(token) = token {
        template["metadata"]["annotations"] = json!({TOKEN: token});
    }
    let deployment = json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    [
        (
            at("v1", "ServiceAccount", "serviceaccounts"),
            json!({"metadata": metadata}),
        ),
        (
            rbac(site, "Role", "", NAME),
            json!({"metadata": metadata, "rules": rules}),
        ),
        (rbac(site, "RoleBinding", "", NAME), binding),
        (at("apps/v1", "Deployment", "deployments"), deployment),
    ]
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
        let manifests = agent_manifests("hub", "edge", None);
        let names: Vec<&str> = manifests.iter().filter_map(cluster_served_by).collect();
        assert_eq!(names, ["edge"]);
    }
}
