//! A sandbox with Flotilla installed, its members joined and its controller running.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_sandbox::{MemberOptions, Options, Programs, Sandbox, Snapshot};
use kube::api::PostParams;
use kube::core::Request;
use serde_json::json;

use crate::discovery::Discovery;
use crate::wait::{self, DEADLINE, poll};
use crate::{Controller, Kubectl, Output, Scratch, binary, block_on, condition, flotilla};

#[derive(Clone, Debug)]
pub struct FleetOptions {
    pub members: Vec<MemberOptions>,
    pub hub_flags: Vec<String>,
    pub controller_args: Vec<String>,
}

impl FleetOptions {
    pub fn members(count: usize) -> Self {
        Self {
            members: vec![MemberOptions::default(); count],
            hub_flags: Vec::new(),
            controller_args: Vec::new(),
        }
    }
}

pub struct Fleet {
    // Fields drop in this order: the processes go before their directory.
    controller: Controller,
    sandbox: Sandbox,
    scratch: Scratch,
    controller_args: Vec<String>,
    controllers_started: AtomicUsize,
    discovery: Discovery,
    spoiled: AtomicBool,
}

impl Fleet {
    /// A fleet of its own, with every Cluster Ready. Most tests want [`Fleet::shared`].
    pub fn start(options: &FleetOptions) -> Result<Self> {
        binary()?;
        let fleet = Self::bare(options)?;
        fleet
            .install()
            .map_err(|error| anyhow!("{error:#}{}", wait::log_tails()))?;
        Ok(fleet)
    }

    /// Only the sandbox: no `init`, no `join`, and the controller is not started.
    pub fn bare(options: &FleetOptions) -> Result<Self> {
        let scratch = Scratch::new()?;
        let shape = Options {
            dir: scratch.path().join("sandbox"),
            hub_flags: options.hub_flags.clone(),
            members: options.members.clone(),
        };
        let sandbox = block_on(Sandbox::start(&shape, &Programs::find()?))?;
        let logs = controller_logs(&scratch);
        std::fs::create_dir(&logs)?;
        wait::note_logs(&logs);
        Ok(Self {
            controller: Controller::new(
                &sandbox.hub().controller_kubeconfig(),
                logs.join("controller.log"),
            )?,
            sandbox,
            scratch,
            controller_args: options.controller_args.clone(),
            controllers_started: AtomicUsize::new(1),
            discovery: Discovery::default(),
            spoiled: AtomicBool::new(false),
        })
    }

    /// `init`, `join` for each member, the controller, and a wait until every Cluster is Ready.
    pub fn install(&self) -> Result<()> {
        self.hub().init(&[])?.success()?;
        for member in self.members() {
            self.join(member.name())?;
        }
        self.ensure_controller()?;
        poll(DEADLINE, || self.clusters_are_ready())
    }

    pub fn join(&self, member: &str) -> Result<()> {
        let kubeconfig = self.member(member).kubeconfig();
        self.flotilla(&["join", member, "--cluster-kubeconfig", &kubeconfig])?
            .success()
            .map(drop)
    }

    pub fn clusters_are_ready(&self) -> Result<()> {
        self.members().iter().try_for_each(|member| {
            let cluster = self
                .hub()
                .object("clusters.cluster.karmada.io", member.name())?;
            let ready = condition(&cluster, "Ready");
            ensure!(
                ready["status"] == "True",
                "{} is not Ready: {ready}",
                member.name()
            );
            Ok(())
        })
    }

    pub fn hub(&self) -> Kubectl<'_> {
        Kubectl::new(self, self.sandbox.hub())
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> Kubectl<'_> {
        let member = self
            .sandbox
            .members()
            .iter()
            .find(|member| member.name() == name);
        Kubectl::new(
            self,
            member.expect("the name of a member, such as cluster1"),
        )
    }

    pub fn members(&self) -> Vec<Kubectl<'_>> {
        self.sandbox
            .members()
            .iter()
            .map(|member| Kubectl::new(self, member))
            .collect()
    }

    /// Creates a namespace on the hub, named `prefix` and a random suffix.
    pub fn namespace(&self, prefix: &str) -> Result<String> {
        let name = format!("{prefix}-{:06x}", fastrand::u32(..1 << 24));
        let body = json!({"metadata": {"name": name}}).to_string().into_bytes();
        let request = Request::new("/api/v1/namespaces").create(&PostParams::default(), body)?;
        self.hub()
            .send(request)?
            .context("the hub serves no namespaces")?;
        wait::note_namespace(&name);
        Ok(name)
    }

    /// Applies `examples/NAME.yaml` and returns the hub in namespace NAME, which goes with the test.
    pub fn example(&self, name: &str) -> Result<Kubectl<'_>> {
        wait::note_namespace(name);
        self.hub().apply_file(format!("examples/{name}.yaml"))?;
        Ok(self.hub().ns(name))
    }

    /// Runs `flotilla ARGS --kubeconfig HUB`, whatever its exit code.
    pub fn flotilla(&self, args: &[&str]) -> Result<Output> {
        Output::of(
            flotilla()?
                .args(args)
                .arg("--kubeconfig")
                .arg(self.sandbox.hub().kubeconfig()),
            "",
        )
    }

    pub fn controller(&self) -> &Controller {
        &self.controller
    }

    /// One more controller on this hub, with a port and a log of its own.
    pub fn start_controller(&self, extra_args: &[&str]) -> Result<Controller> {
        let number = self.controllers_started.fetch_add(1, Ordering::Relaxed) + 1;
        let log = controller_logs(&self.scratch).join(format!("controller{number}.log"));
        let controller = Controller::new(&self.sandbox.hub().controller_kubeconfig(), log)?;
        controller.restart(extra_args)?;
        Ok(controller)
    }

    pub fn snapshot_hub(&self) -> Result<Snapshot> {
        Ok(self.sandbox.snapshot_hub()?)
    }

    /// Restarts the hub on older data. The controller is left as it is.
    pub fn restore_hub(&self, snapshot: &Snapshot) -> Result<()> {
        self.spoil();
        Ok(block_on(self.sandbox.restore_hub(snapshot))?)
    }

    /// Has the next test get a new fleet, for changes that the end of an exclusive test would miss.
    pub fn spoil(&self) {
        self.spoiled.store(true, Ordering::Relaxed);
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// For a test's own files. Tests that share the fleet share it too.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// A wait that fails shows the end of each file in this directory.
    pub(crate) fn logs(&self) -> PathBuf {
        controller_logs(&self.scratch)
    }

    pub(crate) fn is_spoiled(&self) -> bool {
        self.spoiled.load(Ordering::Relaxed)
    }

    pub(crate) fn ensure_controller(&self) -> Result<()> {
        self.controller.ensure(&self.controller_args)
    }

    pub(crate) fn discovery(&self) -> &Discovery {
        &self.discovery
    }

    /// Makes failures on this thread show this fleet's logs.
    pub(crate) fn attend(&self) {
        wait::note_logs(&controller_logs(&self.scratch));
    }
}

fn controller_logs(scratch: &Scratch) -> PathBuf {
    scratch.path().join("controllers")
}
