//! Makes the Secrets of a hub that the Helm chart runs, where the chart cannot read them back.
//!
//! They have the form that the chart gives them, so each keeps what the other has made.

mod pki;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use flotilla_client::{Action, Connection, Target};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use self::pki::Files;
use crate::notice::{Notice, Notify};
use crate::{builtin, objects};

/// When the certificates in a Secret expire, in seconds since 1970.
const EXPIRES: &str = "flotilla.dev/expires";
/// A digest of what they were made for.
const INPUTS: &str = "flotilla.dev/inputs";
const DAY: i64 = 86_400;
/// As the chart's own authorities.
const AUTHORITY_DAYS: i64 = 3650;

/// What to make, as the chart renders it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    namespace: String,
    /// Starts the name of each of the release's objects.
    name: String,
    labels: BTreeMap<String, String>,
    /// The subjects by file, as JSON. It is digested as the chart wrote it.
    wanted: String,
    days: u32,
    renew_before_days: u32,
    generation: i64,
    /// The hub's addresses, by route.
    servers: BTreeMap<String, String>,
    /// etcd is to start from a snapshot.
    restores: bool,
    deployments: Vec<String>,
}

struct Release<'a> {
    host: &'a Connection,
    spec: &'a Spec,
    now: i64,
    notify: Notify<'a>,
}

/// Makes what is missing, and renews what is due. `host` is the cluster that the chart runs in.
pub async fn ensure_all(host: &Connection, spec: &Spec, notify: Notify<'_>) -> Result<()> {
    let now = Timestamp::now().as_second();
    let release = Release {
        host,
        spec,
        now,
        notify,
    };
    release.keys().await?;
    let certificates = release.certificates(&release.authorities().await?).await?;
    release.kubeconfig(&files(&certificates)).await?;
    release.restart_pods(expiry(&certificates)).await
}

impl Release<'_> {
    async fn keys(&self) -> Result<()> {
        if self.find("keys").await?.is_some() {
            return Ok(());
        }
        let name = &self.spec.name;
        let volume = self.target::<PersistentVolumeClaim>(&format!("data-{name}-etcd-0"));
        ensure!(
            !self.spec.restores && self.host.find(&volume).await?.is_none(),
            "Secret {name}-keys is missing, and no new key can decrypt the hub's data: apply it from your backup. To start an empty hub, delete the claims data-{name}-etcd-* and leave etcd.restore empty"
        );
        self.store("keys", None, pki::keys()?, json!({})).await?;
        Ok(())
    }

    async fn authorities(&self) -> Result<Files> {
        if let Some(found) = self.find("ca").await? {
            return Ok(files(&found));
        }
        let expires = self.now + AUTHORITY_DAYS * DAY;
        let annotations = json!({EXPIRES: expires.to_string()});
        let stored = self.store("ca", None, pki::authorities(expires)?, annotations);
        Ok(files(&stored.await?))
    }

    async fn certificates(&self, authorities: &Files) -> Result<Secret> {
        let Spec { wanted, days, .. } = self.spec;
        let generation = self.spec.generation;
        let mut data = authorities.clone();
        data.retain(|file, _| matches!(file.as_str(), "ca.crt" | "etcd-ca.crt"));
        let inputs = pki::sha256(&json!([wanted, data, days, generation]).to_string());
        let due = self.now + i64::from(self.spec.renew_before_days) * DAY;
        let found = match self.find("certificates").await? {
            Some(it) if it.annotations().get(INPUTS) == Some(&inputs) && expiry(&it) > due => {
                return Ok(it);
            }
            found => found,
        };
        let expires = self.now + i64::from(*days) * DAY;
        let subjects = serde_json::from_str(wanted).context("--spec")?;
        data.extend(pki::issue(&subjects, authorities, expires)?);
        let annotations = json!({INPUTS: inputs, EXPIRES: expires.to_string()});
        self.store("certificates", found.as_ref(), data, annotations)
            .await
    }

    async fn kubeconfig(&self, certificates: &Files) -> Result<()> {
        let Spec { name, servers, .. } = self.spec;
        let file = |key| certificates.get(key);
        let (user, mut clusters, mut contexts) = (format!("{name}-admin"), Vec::new(), Vec::new());
        for (route, server) in servers {
            let name = format!("{name}-{route}");
            let cluster = json!({"server": server, "certificate-authority-data": file("ca.crt")});
            clusters.push(json!({"name": name, "cluster": cluster}));
            contexts.push(json!({"name": name, "context": {"cluster": name, "user": user}}));
        }
        let route = match servers.contains_key("external") {
            true => "external",
            false => "port-forward",
        };
        let login = json!({"client-certificate-data": file("admin.crt"), "client-key-data": file("admin.key")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "clusters": clusters, "contexts": contexts,
            "users": [{"name": user, "user": login}], "current-context": format!("{name}-{route}"),
        });
        let found = self.find("admin-kubeconfig").await?;
        let stored = found.as_ref().and_then(|it| files(it).remove("kubeconfig"));
        let stored = stored.and_then(|it| serde_saphyr::from_slice::<Value>(&it.0).ok());
        if stored.as_ref() == Some(&config) {
            return Ok(());
        }
        let text = ByteString(serde_saphyr::to_string(&config)?.into());
        let data = Files::from([("kubeconfig".to_owned(), text)]);
        self.store("admin-kubeconfig", found.as_ref(), data, json!({}))
            .await
            .map(drop)
    }

    /// Not every program reads its certificates again. It goes by the workloads' own state, so a run
    /// that broke off is finished by the next.
    async fn restart_pods(&self, expires: i64) -> Result<()> {
        let issued = expires - i64::from(self.spec.days) * DAY;
        let names = self.spec.deployments.iter();
        let mut targets: Vec<_> = names.map(|it| self.target::<Deployment>(it)).collect();
        targets.push(self.target::<StatefulSet>(&format!("{}-etcd", self.spec.name)));
        for target in targets {
            let Some(workload) = self.host.find(&target).await? else {
                continue;
            };
            let created = workload.meta().creation_timestamp;
            let is_older = created.is_some_and(|it| it.0.as_second() < issued);
            let annotations =
                workload.value()?["spec"]["template"]["metadata"]["annotations"].take();
            if is_older && annotations[EXPIRES] != *expires.to_string() {
                let pod = json!({"metadata": {"annotations": {EXPIRES: expires.to_string()}}});
                objects::patch(self.host, &target, json!({"spec": {"template": pod}})).await?;
                (self.notify)(Notice::Done(format!("{target} restarted")));
            }
        }
        Ok(())
    }

    /// One of the release's Secrets. No rendering holds it, so it is first made safe from pruning.
    async fn find(&self, component: &str) -> Result<Option<Secret>> {
        let target = self.secret(component);
        if objects::find(self.host, &target).await?.is_none() {
            return Ok(None);
        }
        let patch = json!({"metadata": {"annotations": unpruned(json!({}))}});
        let patched = objects::patch(self.host, &target, patch).await?;
        Ok(Some(patched.decode()?))
    }

    /// Fails if another run has written the Secret since `found` was read.
    async fn store(
        &self,
        component: &str,
        found: Option<&Secret>,
        data: Files,
        annotations: Value,
    ) -> Result<Secret> {
        let target = self.secret(component);
        let mut labels = json!(self.spec.labels);
        labels["app.kubernetes.io/component"] = component.into();
        let metadata = json!({"labels": labels, "annotations": unpruned(annotations)});
        let mut secret = builtin::whole(&target, json!({"metadata": metadata, "data": data}));
        if matches!(component, "keys" | "ca") {
            secret["immutable"] = true.into();
            secret["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
        }
        let (action, done) = match found {
            Some(found) => {
                secret["metadata"]["resourceVersion"] = json!(found.metadata.resource_version);
                (Action::Patch(secret), "renewed")
            }
            None => (Action::Create(secret), "created"),
        };
        let stored = objects::write(self.host, &target, action).await?;
        (self.notify)(Notice::Done(format!("{target} {done}")));
        Ok(stored.decode()?)
    }

    fn secret(&self, component: &str) -> Target {
        self.target::<Secret>(&format!("{}-{component}", self.spec.name))
    }

    fn target<T: k8s_openapi::Resource<Scope: 'static>>(&self, name: &str) -> Target {
        builtin::target::<T>(self.host.site(), &self.spec.namespace, name)
    }
}

/// Argo CD takes what has the release's label for its own.
fn unpruned(mut annotations: Value) -> Value {
    annotations["argocd.argoproj.io/sync-options"] = "Prune=false,Delete=false".into();
    annotations["argocd.argoproj.io/compare-options"] = "IgnoreExtraneous".into();
    annotations
}

fn files(secret: &Secret) -> Files {
    secret.data.clone().unwrap_or_default()
}

/// One that is not known has passed.
fn expiry(secret: &Secret) -> i64 {
    let stored = secret.annotations().get(EXPIRES);
    stored.and_then(|it| it.parse().ok()).unwrap_or_default()
}
