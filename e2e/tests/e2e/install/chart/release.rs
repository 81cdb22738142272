//! The release in its host cluster, where Kubernetes admits its pods and runs none.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{Fleet, Helm, Kubectl, eventually};
use serde_json::{Value, json};

use super::HOST;
use crate::charts::cases;

pub(super) const NAMESPACE: &str = "flotilla-system";
const INSTALL: [&str; 3] = ["install", "flotilla", "charts/flotilla"];
const UPGRADE: [&str; 4] = [
    "upgrade",
    "flotilla",
    "charts/flotilla",
    "--reset-then-reuse-values",
];
pub(super) const DURABLE: [&str; 2] = ["flotilla-keys", "flotilla-ca"];

const PREREQUISITES: &str = "
apiVersion: v1
kind: Namespace
metadata:
  name: flotilla-system
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: backups}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: audit}
data:
  policy.yaml: |
    apiVersion: audit.k8s.io/v1
    kind: Policy
    rules: [{level: Metadata, resources: [{group: work.karmada.io}]}]
";

/// The data of each of the chart's Secrets, by name.
pub(super) type Secrets = BTreeMap<String, Value>;

pub(super) struct Release<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) host: Kubectl<'a>,
    pub(super) helm: Helm,
}

impl<'a> Release<'a> {
    pub(super) fn prepare(fleet: &'a Fleet) -> Result<Self> {
        let host = fleet.member(HOST).ns(NAMESPACE);
        host.apply(PREREQUISITES)?;
        let helm = Helm::against(&host, NAMESPACE)?;
        Ok(Self { fleet, host, helm })
    }

    /// A pod template that is not `restricted` draws a warning, and so fails this.
    pub(super) fn accepts_every_option(&self) -> Result<()> {
        let mut objects = Vec::new();
        for (number, case) in cases()?.accepted.iter().enumerate() {
            let longest_name = format!("r{number:x<52}");
            objects.extend(self.helm.render(&longest_name, &case.chart, &case.values)?);
        }
        objects.retain(|object| object["apiVersion"] != "monitoring.coreos.com/v1");
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let create = [
            "create",
            "--dry-run=server",
            "--warnings-as-errors",
            "--filename=-",
        ];
        self.host.output(&create, &list)?.success().map(drop)
    }

    pub(super) fn values() -> Value {
        json!({
            "apiServer": {
                "url": "https://hub.example.com",
                "extraNames": ["other.example.com", "192.0.2.1"],
                "service": {"port": 443},
                "extraArgs": ["--audit-policy-file=/etc/audit/policy.yaml", "--audit-log-path=/var/log/audit/log"],
                "extraVolumes": [{"name": "policy", "configMap": {"name": "audit"}}, {"name": "audit", "emptyDir": {}}],
                "extraVolumeMounts": [{"name": "policy", "mountPath": "/etc/audit"}, {"name": "audit", "mountPath": "/var/log/audit"}],
            },
            // It exits when it is late in renewing its Lease, and nothing here would start it again.
            "controllerManager": {"extraArgs": ["--leader-elect-lease-duration=10m", "--leader-elect-renew-deadline=9m"]},
            "etcd": {"snapshots": {"claim": "backups", "keep": 2, "schedule": "0 0 29 2 *"}},
        })
    }

    pub(super) fn install(&self) -> Result<()> {
        let notes = self.helm.run_with(&INSTALL, &Self::values())?.success()?;
        assert!(notes.contains("flotilla-admin-kubeconfig"), "{notes}");
        self.await_pods()
    }

    pub(super) fn secrets(&self) -> Result<Secrets> {
        let secrets = self
            .host
            .list_labelled("secrets", "app.kubernetes.io/instance=flotilla")?;
        Ok(by_name(secrets))
    }

    pub(super) fn keeps_its_secrets_through_an_upgrade(&self) -> Result<()> {
        let (secrets, pods) = (self.secrets()?, self.pod_templates()?);
        self.upgrade(&json!({}))?;
        assert_eq!(secrets.len(), 4);
        assert!(self.secrets()? == secrets && self.pod_templates()? == pods);

        // For those who supply the Secrets apart from the rest.
        let template = [
            "template",
            "flotilla",
            "charts/flotilla",
            "--is-upgrade",
            "--dry-run=server",
        ];
        let args = [&template[..], &["--show-only=templates/certificates.yaml"]].concat();
        let rendered = self.helm.run(&args)?.success()?;
        let rendered = by_name(serde_saphyr::from_multiple(&rendered)?);
        assert!(DURABLE.iter().all(|name| rendered[*name] == secrets[*name]));
        Ok(())
    }

    pub(super) fn renews_certificates(&self) -> Result<()> {
        self.check_renewal(&json!({"certificates": {"generation": 2}}))?;

        let mut secret = self.host.object("secret", "flotilla-certificates")?;
        secret["metadata"]["annotations"]["flotilla.dev/expires"] = json!("1");
        secret["metadata"]["managedFields"] = Value::Null;
        let apply = [
            "apply",
            "--server-side",
            "--force-conflicts",
            "--field-manager=helm",
            "--filename=-",
        ];
        self.host.output(&apply, &secret.to_string())?.success()?;
        self.check_renewal(&json!({}))?;
        self.await_pods()
    }

    fn check_renewal(&self, values: &Value) -> Result<()> {
        let (before, old_pods) = (self.secrets()?, self.pod_templates()?);
        self.upgrade(values)?;
        let after = self.secrets()?;
        assert!(DURABLE.iter().all(|name| after[*name] == before[*name]));
        let files = after["flotilla-certificates"]
            .as_object()
            .context("no data")?;
        for (file, content) in files {
            let is_kept = *content == before["flotilla-certificates"][file];
            assert_eq!(is_kept, file.ends_with("ca.crt"), "{file}");
        }
        assert!(
            self.pod_templates()?
                .iter()
                .all(|pod| !old_pods.contains(pod))
        );
        Ok(())
    }

    pub(super) fn refuses_what_would_lose_data(&self) -> Result<()> {
        for (values, expected) in [
            (json!({"etcd": {"replicas": 3}}), "a second, empty one"),
            (
                json!({"etcd": {"restore": "a.db"}}),
                "fills only new volumes",
            ),
        ] {
            let error = self.helm.run_with(&UPGRADE, &values)?.failure()?;
            assert!(error.contains(expected), "{error}");
        }

        // Rendered without a cluster, the chart can check nothing, and Kubernetes must refuse.
        let blind = self
            .helm
            .render("flotilla", "flotilla", &json!({"etcd": {"replicas": 3}}))?;
        let etcd = blind.iter().find(|object| object["kind"] == "StatefulSet");
        let error = self.host.try_apply(&json!(etcd).to_string())?.failure()?;
        assert!(error.contains("forbidden"), "{error}");
        Ok(())
    }

    /// The steps of docs/guides/backup.md, which are also the way from one member to three.
    pub(super) fn restore(&self, snapshot: &Path) -> Result<()> {
        let ours = "--selector=app.kubernetes.io/instance=flotilla";
        self.host.run(&[
            "delete",
            "deployment,statefulset,cronjob",
            ours,
            "--cascade=foreground",
        ])?;
        self.host.run(&[
            "delete",
            "pvc",
            &format!("{ours},app.kubernetes.io/component=etcd"),
        ])?;
        let name = snapshot.file_name().and_then(|name| name.to_str());
        self.upgrade(&json!({"etcd": {"restore": name, "replicas": 3}}))?;
        self.await_pods()
    }

    pub(super) fn keeps_its_data_through_removal(&self, first: &Secrets) -> Result<()> {
        self.helm.run(&["uninstall", "flotilla"])?.success()?;
        let mut kept = first.clone();
        kept.retain(|name, _| DURABLE.contains(&name.as_str()));
        assert!(self.secrets()? == kept);
        let claims = self.host.list("persistentvolumeclaims")?;
        assert_eq!(claims.len(), 4);
        assert!(
            claims
                .iter()
                .all(|claim| claim["metadata"]["deletionTimestamp"].is_null())
        );

        let values = json!({"etcd": {"replicas": 3}});
        self.helm.run_with(&INSTALL, &values)?.success()?;
        let again = self.secrets()?;
        assert!(DURABLE.iter().all(|name| again[*name] == first[*name]));

        self.host.delete("secret", "flotilla-keys")?;
        let error = self.helm.run(&UPGRADE)?.failure()?;
        assert!(error.contains("apply it from your backup"), "{error}");
        Ok(())
    }

    /// In the order of their names.
    pub(super) fn pods(&self, component: &str) -> Result<Vec<Value>> {
        let selector = format!("app.kubernetes.io/component={component}");
        let pods = self.host.list_labelled("pods", &selector)?;
        ensure!(!pods.is_empty(), "no pod has {selector}");
        Ok(pods)
    }

    fn upgrade(&self, values: &Value) -> Result<()> {
        self.helm.run_with(&UPGRADE, values)?.success().map(drop)
    }

    fn workloads(&self) -> Result<Vec<Value>> {
        Ok([
            self.host.list("deployments")?,
            self.host.list("statefulsets")?,
        ]
        .concat())
    }

    pub(super) fn pod_templates(&self) -> Result<Vec<Value>> {
        let workloads = self.workloads()?;
        Ok(workloads
            .iter()
            .map(|workload| workload["spec"]["template"].clone())
            .collect())
    }

    /// Waits until each workload has exactly the pods of its present template.
    pub(super) fn await_pods(&self) -> Result<()> {
        for workload in self.workloads()? {
            let (spec, name) = (&workload["spec"], &workload["metadata"]["name"]);
            let template = &spec["template"]["metadata"];
            let component = template["labels"]["app.kubernetes.io/component"].as_str();
            eventually(&format!("{name} has rolled out"), || {
                let pods = self.pods(component.context("it has no component")?)?;
                let is_current = |pod: &Value| {
                    pod["metadata"]["annotations"] == template["annotations"]
                        && pod["status"]["phase"] == "Running"
                };
                ensure!(spec["replicas"] == pods.len(), "it has {} pods", pods.len());
                ensure!(pods.iter().all(is_current), "a pod is old or pending");
                Ok(())
            });
        }
        Ok(())
    }
}

fn by_name(secrets: Vec<Value>) -> Secrets {
    let entry = |secret: &Value| {
        let name = secret["metadata"]["name"].as_str().unwrap_or_default();
        (name.to_owned(), secret["data"].clone())
    };
    secrets.iter().map(entry).collect()
}
