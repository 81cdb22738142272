//! Runs a namespace's pods as local processes, in place of a kubelet and a container engine.
//!
//! A container's command is run as the pod states it. Only what a container engine would supply
//! is changed: mounts become directories, and every address becomes a port on loopback.

mod json;
mod network;
mod volumes;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use flotilla_sandbox::{ChartTools, Process, Programs};
use serde_json::Value;

use self::json::{items, text};
use self::network::Network;
use crate::wait::{DEADLINE, poll};
use crate::{Fleet, GO_SETTINGS, Kubectl, Output, binary};

/// `etcdutl` has these, and the `etcdctl snapshot restore` of etcd 3.4 does not.
const NEWER_RESTORE_FLAGS: [&str; 2] = ["--bump-revision", "--mark-compacted"];

pub struct LocalPods<'a> {
    cluster: Kubectl<'a>,
    programs: &'a Programs,
    tools: ChartTools,
    dir: PathBuf,
    logs: PathBuf,
    network: Network,
}

impl<'a> LocalPods<'a> {
    /// Gives an address to each pod that the namespace has now, and to the Services that select them.
    pub fn new(fleet: &'a Fleet, member: &str, namespace: &str) -> Result<Self> {
        let cluster = fleet.member(member).ns(namespace);
        Ok(Self {
            network: Network::new(&cluster.list("pods")?, &cluster.list("services")?)?,
            cluster,
            programs: fleet.sandbox().programs(),
            tools: ChartTools::find()?,
            dir: fleet.scratch().path().join("volumes"),
            logs: fleet.logs(),
        })
    }

    /// Runs the pod's init containers to their end.
    pub fn initialize(&self, pod: &Value) -> Result<()> {
        self.complete(pod, "initContainers")
    }

    /// Runs all of a Job's pod to its end.
    pub fn run(&self, pod: &Value) -> Result<()> {
        self.initialize(pod)?;
        self.complete(pod, "containers")
    }

    /// Starts the pod's one container, with `extra_args` after its own.
    pub fn start(&self, pod: &Value, extra_args: &[&str]) -> Result<Process> {
        let name = text(&pod["metadata"]["name"]);
        let mut command = self.command(pod, &pod["spec"]["containers"][0])?;
        let log = self.logs.join(format!("{name}.log"));
        Ok(Process::spawn(name, command.args(extra_args), &log)?)
    }

    /// Waits until every probe of the pod's container passes.
    pub fn probe(&self, pod: &Value, process: &mut Process) -> Result<()> {
        let container = &pod["spec"]["containers"][0];
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"]
            .map(|probe| &container[probe]["httpGet"]);
        for probe in probes.into_iter().filter(|probe| !probe.is_null()) {
            // An exit ends the wait at once, as the inner result.
            poll(DEADLINE, || match process.check() {
                Ok(()) => self.network.get(pod, probe).map(Ok),
                exited => Ok(exited),
            })
            .with_context(|| format!("{} fails the probe {probe}", pod["metadata"]["name"]))??;
        }
        Ok(())
    }

    /// `text` with the URLs of pods and Services leading to loopback.
    pub fn resolve(&self, text: &str) -> String {
        self.network.resolve(text)
    }

    /// The directory that holds a PersistentVolumeClaim's data.
    pub fn claim(&self, name: &str) -> Result<PathBuf> {
        volumes::claim(&self.cluster, &self.dir, name)
    }

    /// The directory that holds one of the pod's volumes.
    pub fn volume(&self, pod: &Value, name: &str) -> Result<PathBuf> {
        volumes::mount(&self.cluster, &self.dir, &self.network, pod, name)
    }

    fn complete(&self, pod: &Value, containers: &str) -> Result<()> {
        for container in items(&pod["spec"][containers]) {
            Output::of(&mut self.command(pod, container)?, "")?.success()?;
        }
        Ok(())
    }

    fn command(&self, pod: &Value, container: &Value) -> Result<Command> {
        let mut mounts = Vec::new();
        for mount in items(&container["volumeMounts"]) {
            // Those that Kubernetes adds lead to a Service, and no Service leads anywhere here.
            if !text(&mount["name"]).starts_with("kube-api-access") {
                let dir = self.volume(pod, text(&mount["name"]))?;
                mounts.push((text(&mount["mountPath"]), dir));
            }
        }
        let mut words = items(&container["command"]).map(text);
        let name = words.next().context("the container has no command")?;
        let mut command = Command::new(self.program(name)?);
        let working_dir = locate(&mounts, text(&container["workingDir"]));
        command
            .current_dir(working_dir.as_deref().unwrap_or(&self.dir))
            .env_clear()
            .envs(GO_SETTINGS.iter().copied())
            .env("PATH", "/usr/bin:/bin");
        let environment = environment(pod, container)?;
        command.envs(environment.iter().copied());
        let has_old_restore = name == "etcdutl" && self.tools.etcdutl.is_none();
        for word in words {
            if has_old_restore
                && NEWER_RESTORE_FLAGS
                    .iter()
                    .any(|flag| word.starts_with(flag))
            {
                continue;
            }
            let word = environment
                .iter()
                .fold(word.to_owned(), |word, (name, value)| {
                    word.replace(&format!("$({name})"), value)
                });
            let word = self.network.confine(pod, &word)?;
            let (flag, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
            match locate(&mounts, value) {
                Some(path) => command.arg(format!("{flag}{}", path.display())),
                None => command.arg(&word),
            };
        }
        Ok(command)
    }

    fn program(&self, name: &str) -> Result<PathBuf> {
        let tools = &self.tools;
        Ok(match name {
            "flotilla" => binary()?.into(),
            "etcd" => self.programs.etcd.clone(),
            "etcdctl" => tools.etcdctl.clone(),
            "etcdutl" => tools.etcdutl.as_ref().unwrap_or(&tools.etcdctl).clone(),
            "kube-apiserver" => self.programs.api_server.clone(),
            "kube-controller-manager" => self.programs.controller_manager.clone(),
            "sh" | "rm" => name.into(),
            _ => bail!("no image of the charts is known to have {name}"),
        })
    }
}

fn environment<'v>(pod: &'v Value, container: &'v Value) -> Result<Vec<(&'v str, &'v str)>> {
    items(&container["env"])
        .map(|variable| {
            let value = match text(&variable["valueFrom"]["fieldRef"]["fieldPath"]) {
                "metadata.name" => text(&pod["metadata"]["name"]),
                "status.podIP" => "127.0.0.1",
                _ => bail!("cannot supply {variable}"),
            };
            Ok((text(&variable["name"]), value))
        })
        .collect()
}

/// Where a path of the container is on this machine, if it is in a mount.
fn locate(mounts: &[(&str, PathBuf)], path: &str) -> Option<PathBuf> {
    mounts
        .iter()
        .find_map(|(mount, dir)| Some(dir.join(Path::new(path).strip_prefix(mount).ok()?)))
}
