//! One cluster as a test sees it: through kubectl, through a client, and as a server to stop.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_sandbox::Cluster;
use kube::api::{GetParams, ListParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};

use crate::discovery::{Discovery, Kind};
use crate::wait::{DEADLINE, poll};
use crate::{Etcd, GO_SETTINGS, Metrics, Output, Writes, block_on, flotilla};

const REQUEST_DEADLINE: Duration = Duration::from_secs(30);

/// What the clusters of one fleet have in common.
pub(crate) struct Tools {
    pub(crate) kubectl: PathBuf,
    pub(crate) kubectl_cache: PathBuf,
    pub(crate) discovery: Discovery,
    /// Apart from `discovery`, so that applying a manifest does not settle which version is read.
    pub(crate) manifest_kinds: Discovery,
}

/// With no namespace set, `list` covers all of them, and the rest use `default`.
#[derive(Clone)]
pub struct Kubectl<'a> {
    tools: &'a Tools,
    cluster: &'a Cluster,
    namespace: Option<String>,
}

impl<'a> Kubectl<'a> {
    pub(crate) fn new(tools: &'a Tools, cluster: &'a Cluster) -> Self {
        Self {
            tools,
            cluster,
            namespace: None,
        }
    }

    /// The same cluster, in `namespace`.
    #[must_use]
    pub fn ns(&self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..*self
        }
    }

    pub fn name(&self) -> &'a str {
        self.cluster.name()
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> String {
        self.cluster.kubeconfig().display().to_string()
    }

    /// kubectl, pointed at this cluster and namespace.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.tools.kubectl);
        command
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .env("KUBECACHEDIR", &self.tools.kubectl_cache)
            .env("KUBERC", "off")
            .envs(GO_SETTINGS.iter().copied())
            .args(
                self.namespace
                    .iter()
                    .map(|namespace| format!("--namespace={namespace}")),
            );
        command
    }

    /// Runs kubectl, whatever its exit code.
    pub fn output(&self, args: &[&str], stdin: &str) -> Result<Output> {
        Output::of(self.command().args(args), stdin)
    }

    /// Runs kubectl, which must succeed, and returns its stdout.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.output(args, "")?.success()
    }

    /// For manifests that may be refused: `try_apply(yaml)?.failure()?` is the message.
    pub fn try_apply(&self, manifests: &str) -> Result<Output> {
        self.output(&["apply", "--filename=-"], manifests)
    }

    /// A relative path starts at the root of the repository.
    pub fn apply_file(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
        Output::of(self.command().args(["apply", "--filename"]).arg(path), "")?
            .success()
            .map(drop)
    }

    /// `kind` is anything that kubectl takes, such as `deploy`, `Work` or `clusters.cluster.karmada.io`.
    pub fn get(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let request = self.collection(kind)?.get(name, &GetParams::default())?;
        self.send(request)?
            .map(|text| Ok(serde_json::from_str(&text)?))
            .transpose()
    }

    /// Like `get`, but a missing object is an error.
    pub fn object(&self, kind: &str, name: &str) -> Result<Value> {
        self.get(kind, name)?
            .with_context(|| format!("{} has no {kind} {name}", self.name()))
    }

    /// Fails if the object exists.
    pub fn absent(&self, kind: &str, name: &str) -> Result<()> {
        ensure!(
            self.get(kind, name)?.is_none(),
            "{} has {kind} {name}",
            self.name()
        );
        Ok(())
    }

    pub fn list(&self, kind: &str) -> Result<Vec<Value>> {
        self.list_labelled(kind, "")
    }

    pub fn list_labelled(&self, kind: &str, selector: &str) -> Result<Vec<Value>> {
        let path = self.resolve(kind)?.path(self.namespace.as_deref());
        let request = Request::new(path).list(&ListParams::default().labels(selector))?;
        let text = self
            .send(request)?
            .with_context(|| format!("{} does not serve {kind}", self.name()))?;
        Ok(serde_json::from_value(
            serde_json::from_str::<Value>(&text)?["items"].take(),
        )?)
    }

    /// Runs `flotilla init` here, and spares it the wait for the garbage collector's next look.
    pub fn init(&self, args: &[&str]) -> Result<Output> {
        let mut command = flotilla()?;
        command
            .args(["init", "--kubeconfig", &self.kubeconfig()])
            .args(args);
        // `init` gives up on a collector that is slow to start.
        self.await_collector()?;
        let probe = Request::new("/apis/work.karmada.io/v1alpha2/clusterresourcebindings");
        std::thread::scope(|scope| {
            let init = scope.spawn(|| Output::of(&mut command, ""));
            poll(DEADLINE, || {
                let found = self.send(probe.get("flotilla-probe", &GetParams::default())?)?;
                ensure!(found.is_some() || init.is_finished(), "init is stuck");
                Ok(())
            })?;
            if !init.is_finished() {
                self.cluster.restart_controllers()?;
                self.await_collector()?;
            }
            init.join().expect("running a command does not panic")
        })
    }

    /// A garbage collector acts only once it has listed every kind that it found at its start.
    fn await_collector(&self) -> Result<()> {
        let name = "ownerless";
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": name});
        let metadata = json!({"name": name, "ownerReferences": [owner]});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        // Not by its kind, which would have the cluster's kinds read while they change.
        let maps = Request::new("/api/v1/namespaces/default/configmaps");
        self.send(maps.create(&PostParams::default(), map.to_string().into())?)?;
        poll(DEADLINE, || {
            let left = self.send(maps.get(name, &GetParams::default())?)?;
            ensure!(left.is_none(), "{} collects no garbage", self.name());
            Ok(())
        })
    }

    pub fn etcd(&self) -> Result<Etcd<'a>> {
        Etcd::of(self.cluster)
    }

    /// For bulk work, with [`block_on`].
    pub fn client(&self) -> Result<kube::Client> {
        Ok(self.cluster.client()?)
    }

    /// The API server's own metrics.
    pub fn metrics(&self) -> Result<Metrics> {
        let request = http::Request::get("/metrics").body(Vec::new())?;
        Ok(Metrics {
            text: self.send(request)?.context("no metrics are served")?,
        })
    }

    /// Leases are left out, since the API server renews one of its own.
    pub fn writes(&self) -> Result<Writes> {
        Ok(Writes::of(&self.metrics()?).without(&["leases"]))
    }

    /// Waits until nothing but the `ignored` resources is written for `period`, and returns the counts.
    pub fn settled_writes(&self, period: Duration, ignored: &[&str]) -> Result<Writes> {
        poll(DEADLINE, || {
            let before = self.writes()?;
            std::thread::sleep(period);
            let after = self.writes()?;
            let written = after.clone().since(&before).without(ignored);
            ensure!(
                written.total() == 0,
                "{} is still written to: {written:?}",
                self.name()
            );
            Ok(after)
        })
    }

    /// The kind of a manifest, in the version that the manifest names.
    pub(crate) fn resolve_manifest(&self, api_version: &str, kind: &str) -> Result<Kind> {
        let (root, group) = match api_version.split_once('/') {
            Some((group, _)) => ("apis", group),
            None => ("api", ""),
        };
        let (client, name) = (self.client()?, format!("{kind}.{group}"));
        let mut kind = within_deadline(self.tools.manifest_kinds.resolve(&client, &name))??;
        kind.prefix = format!("/{root}/{api_version}");
        Ok(kind)
    }

    fn resolve(&self, kind: &str) -> Result<Kind> {
        within_deadline(self.tools.discovery.resolve(&self.client()?, kind))?
    }

    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Builds requests for single objects of a kind.
    pub(crate) fn collection(&self, kind: &str) -> Result<Request> {
        Ok(Request::new(
            self.resolve(kind)?.path(Some(self.namespace())),
        ))
    }

    /// `None` for a 404.
    pub(crate) fn send(&self, request: http::Request<Vec<u8>>) -> Result<Option<String>> {
        let what = format!("{} {} in {}", request.method(), request.uri(), self.name());
        match within_deadline(self.client()?.request_text(request)).context(what.clone())? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some).context(what),
        }
    }
}

/// Outages of the API server. They need a fleet that no other test is using.
impl Kubectl<'_> {
    pub fn kill(&self) {
        self.cluster.kill();
    }

    /// Starts it if it is stopped, on the same port and data, and waits until it is ready.
    pub fn start(&self) -> Result<()> {
        Ok(block_on(self.cluster.start(&[]))?)
    }

    /// Kills it and starts it again, with `extra_flags` until it next starts.
    pub fn restart(&self, extra_flags: &[&str]) -> Result<()> {
        self.kill();
        Ok(block_on(self.cluster.start(extra_flags))?)
    }

    pub fn freeze(&self) -> Result<()> {
        Ok(self.cluster.freeze()?)
    }

    pub fn thaw(&self) -> Result<()> {
        Ok(self.cluster.thaw()?)
    }
}

fn within_deadline<F: Future>(request: F) -> Result<F::Output> {
    block_on(async { tokio::time::timeout(REQUEST_DEADLINE, request).await }).context("no answer")
}
