//! The release's pods as local processes, and the hub that they make.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flotilla_e2e::{Fleet, LocalPods, Output, eventually, flotilla};
use flotilla_sandbox::{ChartTools, Process};
use parking_lot::Mutex;
use serde_json::Value;

use super::HOST;
use super::release::{NAMESPACE, Release, Secrets};

const PASSWORD: &str = "planted-in-the-chart-test";
const IMAGE: &str = "example.com/plain-in-etcd:1";
const ETCD_HOST: &str = "flotilla-etcd.flotilla-system.svc";

pub(super) struct Hub<'a> {
    processes: Mutex<Vec<Process>>,
    local: LocalPods<'a>,
    release: &'a Release<'a>,
    pub(super) kubeconfig: String,
}

impl<'a> Hub<'a> {
    /// The administrator's kubeconfig is that of `secrets`, from before the renewals.
    pub(super) fn start(release: &'a Release<'a>, secrets: &Secrets) -> Result<Self> {
        let hub = Self::new(release, secrets)?;
        hub.run(&release.pods("etcd")?)?;
        hub.run(&release.pods("apiserver")?[..1])?;
        let controllers = release.pods("controller")?;
        // A garbage collector that starts after the CRDs spares `init` a wait of 30 s.
        std::thread::scope(|scope| {
            let init = scope.spawn(|| hub.local.initialize(&controllers[0]));
            let wait = [
                "wait",
                "--for=condition=Established",
                "crd/resourcebindings.work.karmada.io",
                "crd/clusterresourcebindings.work.karmada.io",
            ];
            eventually("the CRDs are there", || match init.is_finished() {
                true => Ok(String::new()),
                false => hub.kubectl(&wait, "")?.success(),
            });
            hub.run(&release.pods("controller-manager")?)?;
            init.join().expect("no panic")
        })?;
        hub.run(&controllers[..1])?;
        Ok(hub)
    }

    pub(super) fn start_restored(release: &'a Release<'a>) -> Result<Self> {
        let hub = Self::new(release, &release.secrets()?)?;
        let members = release.pods("etcd")?;
        // Init containers run again whenever a pod is replaced.
        for pod in members.iter().chain(&members[..1]) {
            hub.local.initialize(pod)?;
        }
        hub.run(&members)?;
        hub.run(&release.pods("apiserver")?[..1])?;
        Ok(hub)
    }

    fn new(release: &'a Release<'a>, secrets: &Secrets) -> Result<Self> {
        let local = LocalPods::new(release.fleet, HOST, NAMESPACE)?;
        let encoded = secrets["flotilla-admin-kubeconfig"]["kubeconfig"].as_str();
        let text = String::from_utf8(BASE64_STANDARD.decode(encoded.context("no kubeconfig")?)?)?;
        assert!(text.contains("current-context: flotilla-external"));
        let text = text.replace(
            "current-context: flotilla-external",
            "current-context: flotilla-in-cluster",
        );
        Ok(Self {
            processes: Mutex::default(),
            kubeconfig: release
                .fleet
                .scratch()
                .write("chart-hub.yaml", &local.resolve(&text))?,
            local,
            release,
        })
    }

    /// Starts them all before it waits for any, as etcd's members need.
    fn run(&self, pods: &[Value]) -> Result<()> {
        let started = pods.iter().map(|pod| self.local.start(pod, &[]));
        for (pod, mut process) in pods.iter().zip(started.collect::<Result<Vec<_>>>()?) {
            self.local.probe(pod, &mut process)?;
            self.processes.lock().push(process);
        }
        Ok(())
    }

    pub(super) fn kubectl(&self, args: &[&str], stdin: &str) -> Result<Output> {
        let mut command = self.release.fleet.hub().command();
        Output::of(
            command.env("KUBECONFIG", &self.kubeconfig).args(args),
            stdin,
        )
    }

    /// The processes meet on loopback, so the names that they would use are checked apart.
    pub(super) fn serves_its_names(&self) -> Result<()> {
        let version =
            |name: &str| self.kubectl(&["get", "--raw=/version", "--tls-server-name", name], "");
        for name in [
            "flotilla-apiserver.flotilla-system.svc",
            "hub.example.com",
            "other.example.com",
            "192.0.2.1",
        ] {
            version(name)?.success()?;
        }
        assert!(
            version("stranger.example.com")?
                .failure()?
                .contains("certificate is valid for")
        );

        let files = self.etcd_credentials()?;
        for name in [ETCD_HOST, &format!("flotilla-etcd-0.{ETCD_HOST}")] {
            let mut command = self.release.fleet.hub().command();
            command
                .current_dir(&files)
                .env("KUBECONFIG", "/dev/null")
                .args([
                    "get",
                    "--raw=/version",
                    "--tls-server-name",
                    name,
                    "--server",
                    &self.etcd_url(),
                ])
                .args([
                    "--certificate-authority=etcd-ca.crt",
                    "--client-certificate=etcd-client.crt",
                ])
                .arg("--client-key=etcd-client.key");
            Output::of(&mut command, "")?.success()?;
        }
        Ok(())
    }

    /// Returns the copy's UID.
    pub(super) fn propagates(&self) -> Result<Value> {
        let fleet = self.release.fleet;
        let member = fleet.member(HOST).kubeconfig();
        let join = [
            "join",
            HOST,
            "--cluster-kubeconfig",
            &member,
            "--kubeconfig",
            &self.kubeconfig,
        ];
        Output::of(flotilla()?.args(join), "")?.success()?;
        self.kubectl(&["apply", "--filename=-"], &workload())?
            .success()?;
        let wait = [
            "wait",
            "deployment/web",
            "--namespace=shop",
            "--for=condition=Available",
            "--timeout=10s",
        ];
        eventually("the template reports its copy", || {
            self.kubectl(&wait, "")?.success()
        });
        eventually("the Secret follows", || {
            fleet.member(HOST).ns("shop").object("secret", "web")
        });
        assert_eq!(
            self.kubectl(&["get", "replicasets", "-A", "--output=name"], "")?
                .success()?,
            ""
        );

        let audit = self
            .local
            .volume(&self.release.pods("apiserver")?[0], "audit")?;
        let audit = fs::read_to_string(audit.join("log"))?;
        assert!(audit.contains(r#""user":{"username":"system:flotilla-controller""#));
        let controller = self
            .local
            .volume(&self.release.pods("controller")?[0], "credentials")?;
        let controller = format!("--kubeconfig={}", controller.join("kubeconfig").display());
        let answer = self.kubectl(
            &["auth", "can-i", "escalate", "clusterroles", &controller],
            "",
        )?;
        assert!(answer.stdout.starts_with("no"), "{answer}");
        copy(fleet)
    }

    pub(super) fn takes_a_snapshot(&self) -> Result<PathBuf> {
        let dir = self.local.claim("backups")?;
        let earlier = [
            "flotilla-20200101T000000Z.db",
            "flotilla-20210101T000000Z.db",
            "flotilla-b-20200101T000000Z.db",
        ];
        for name in earlier {
            fs::write(dir.join(name), "")?;
        }
        self.release
            .host
            .run(&["create", "job", "now", "--from=cronjob/flotilla-snapshot"])?;
        let pods = eventually("the Job has a pod", || self.release.pods("snapshot"));
        self.local.run(&pods[0])?;

        assert_eq!(
            earlier.map(|name| dir.join(name).exists()),
            [false, true, true]
        );
        let mut new: Vec<_> = dir.read_dir()?.flatten().map(|file| file.path()).collect();
        new.retain(|path| !earlier.iter().any(|name| path.ends_with(name)));
        assert_eq!(new.len(), 1, "{new:?}");
        Ok(new.remove(0))
    }

    pub(super) fn encrypts_secrets_and_works(&self, snapshot: &Path) -> Result<()> {
        for prefix in [
            "/registry/secrets/shop/",
            "/registry/work.karmada.io/works/",
        ] {
            let mut etcdctl = Command::new(ChartTools::find()?.etcdctl);
            etcdctl
                .current_dir(self.etcd_credentials()?)
                .env_clear()
                .args([
                    "--cacert=etcd-ca.crt",
                    "--cert=etcd-client.crt",
                    "--key=etcd-client.key",
                ])
                .args([
                    "--dial-timeout=60s",
                    "--command-timeout=60s",
                    "--endpoints",
                    &self.etcd_url(),
                ])
                .args(["get", "--prefix", "--print-value-only", prefix]);
            let stored = Output::of(&mut etcdctl, "")?.success()?;
            assert!(stored.starts_with("k8s:enc:secretbox:"), "{prefix}");
        }
        let bytes = fs::read(snapshot)?;
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains(IMAGE));
        assert!(!text.contains(PASSWORD) && !text.contains(&BASE64_STANDARD.encode(PASSWORD)));
        Ok(())
    }

    pub(super) fn change_after_the_snapshot(&self) -> Result<()> {
        self.kubectl(&["create", "configmap", "later", "--namespace=shop"], "")?
            .success()
            .map(drop)
    }

    pub(super) fn holds_the_snapshot(&self) -> Result<()> {
        let get = [
            "get",
            "secrets,configmaps",
            "--namespace=shop",
            "--output=json",
        ];
        let found = eventually("the hub answers", || self.kubectl(&get, "")?.success());
        assert!(found.contains(&BASE64_STANDARD.encode(PASSWORD)), "{found}");
        assert!(!found.contains(r#""name": "later""#), "{found}");

        let controllers = self.release.pods("controller")?;
        self.run(&controllers[..1])?;
        let get = [
            "get",
            "configmap/flotilla-hub",
            "--namespace=karmada-system",
            "--output=jsonpath={.data.paused}",
        ];
        eventually("the hub is paused", || {
            ensure!(self.kubectl(&get, "")?.success()? == "true", "it is not");
            Ok(())
        });
        Ok(())
    }

    fn etcd_url(&self) -> String {
        self.local.resolve(&format!("https://{ETCD_HOST}:2379"))
    }

    fn etcd_credentials(&self) -> Result<PathBuf> {
        self.local
            .volume(&self.release.pods("apiserver")?[0], "credentials")
    }
}

pub(super) fn copy(fleet: &Fleet) -> Result<Value> {
    let copy = fleet.member(HOST).ns("shop").object("deployment", "web")?;
    Ok(copy["metadata"]["uid"].clone())
}

fn workload() -> String {
    format!(
        "
apiVersion: v1
kind: Namespace
metadata: {{name: shop}}
---
apiVersion: v1
kind: Secret
metadata: {{name: web, namespace: shop}}
stringData: {{password: {PASSWORD}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, namespace: shop}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers: [{{name: web, image: '{IMAGE}', envFrom: [{{secretRef: {{name: web}}}}]}}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {{name: web, namespace: shop}}
spec:
  propagateDeps: true
  resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment, name: web}}]
  placement: {{clusterAffinity: {{clusterNames: [{HOST}]}}}}
"
    )
}
