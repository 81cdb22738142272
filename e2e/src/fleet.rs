//! A sandbox with Flotilla installed, its members joined and its controller running.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_sandbox::{Options, Programs, Sandbox, Snapshot, Workloads};
use kube::api::PostParams;
use kube::core::Request;
use parking_lot::Mutex;
use serde_json::json;

use crate::discovery::Discovery;
use crate::kubectl::Tools;
use crate::wait::{self, DEADLINE, poll};
use crate::{Controller, Kubectl, Output, Scratch, binary, block_on, condition, flotilla};

/// Settings of Go's runtime that spend less CPU where there are many more programs than cores. Each
/// has one thread, so none spins in search of work, collects less, and keeps the stacks and the pages
/// that it has.
pub const GO_SETTINGS: &[(&str, &str)] = &[
    ("GOMAXPROCS", "1"),
    ("GOGC", "300"),
    (
        "GODEBUG",
        "gcshrinkstackoff=1,madvdontneed=0,memprofilerate=0",
    ),
];

const TEST_FLAGS: [&str; 4] = [
    // Each kind costs CPU at a start, in a search for strays and when a namespace is deleted.
    "--runtime-config=resource.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false",
    // Each lists every kind again and again, and changes no answer.
    "--feature-gates=SizeBasedListCostEstimate=false,DetectCacheInconsistency=false",
    // An etcd that waits for a core is not down.
    "--etcd-healthcheck-timeout=30s",
    "--etcd-readycheck-timeout=30s",
];

/// No test follows these kinds, and a watch cache wakes its server every second.
const UNCACHED: [&str; 15] = [
    "apiservices.apiregistration.k8s.io",
    "certificatesigningrequests.certificates.k8s.io",
    "csidrivers.storage.k8s.io",
    "csinodes.storage.k8s.io",
    "csistoragecapacities.storage.k8s.io",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "ingressclasses.networking.k8s.io",
    "ipaddresses.networking.k8s.io",
    "podtemplates",
    "replicationcontrollers",
    "runtimeclasses.node.k8s.io",
    "servicecidrs.networking.k8s.io",
    "volumeattachments.storage.k8s.io",
    "volumeattributesclasses.storage.k8s.io",
];

#[derive(Clone, Debug)]
pub struct FleetOptions {
    pub members: Vec<Workloads>,
    pub hub_flags: Vec<String>,
    pub api_server_flags: Vec<String>,
    pub server_env: &'static [(&'static str, &'static str)],
    pub controller_args: &'static [&'static str],
}

impl FleetOptions {
    /// With servers as `flotilla up` runs them.
    pub fn members(count: usize) -> Self {
        Self {
            members: vec![Workloads::Run; count],
            hub_flags: Vec::new(),
            api_server_flags: Vec::new(),
            server_env: &[],
            controller_args: &[],
        }
    }

    /// With servers that spend less CPU, and leave out what no test uses.
    pub fn for_tests(members: usize) -> Self {
        let sizes = UNCACHED.map(|kind| format!("{kind}#0")).join(",");
        let mut api_server_flags = Vec::from(TEST_FLAGS.map(String::from));
        api_server_flags.push(format!("--watch-cache-sizes={sizes}"));
        Self {
            api_server_flags,
            server_env: GO_SETTINGS,
            ..Self::members(members)
        }
    }
}

pub struct Fleet {
    // Fields drop in this order: the processes go before their directory.
    controller: Controller,
    sandbox: Sandbox,
    scratch: Scratch,
    members_in_use: usize,
    controller_args: &'static [&'static str],
    controllers_started: AtomicUsize,
    tools: Tools,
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
            api_server_flags: options.api_server_flags.clone(),
            server_env: options.server_env,
            members: options.members.clone(),
        };
        // An API server gives up if its start is starved of CPU.
        static ONE_START_AT_A_TIME: Mutex<()> = Mutex::new(());
        let sandbox = {
            let _turn = ONE_START_AT_A_TIME.lock();
            block_on(Sandbox::start(&shape, &Programs::find()?))?
        };
        let logs = controller_logs(&scratch);
        std::fs::create_dir(&logs)?;
        wait::note_logs(&logs);
        Ok(Self {
            controller: Controller::new(
                &sandbox.hub().controller_kubeconfig(),
                logs.join("controller.log"),
            )?,
            tools: Tools {
                kubectl: sandbox.programs().kubectl.clone(),
                kubectl_cache: scratch.path().join("kubectl-cache"),
                discovery: Discovery::default(),
                manifest_kinds: Discovery::default(),
            },
            members_in_use: options.members.len(),
            sandbox,
            scratch,
            controller_args: options.controller_args,
            controllers_started: AtomicUsize::new(1),
            spoiled: AtomicBool::new(false),
        })
    }

    /// `init`, `join` for each member, the controller, and a wait until every Cluster is Ready.
    pub fn install(&self) -> Result<()> {
        self.init_and_join()?;
        self.run_controller()
    }

    pub(crate) fn init_and_join(&self) -> Result<()> {
        self.hub().init(&[])?.success()?;
        self.members()
            .iter()
            .try_for_each(|it| self.join(it.name()))
    }

    /// Starts the controller unless it runs, and waits until it can schedule to every member.
    pub(crate) fn run_controller(&self) -> Result<()> {
        if !matches!(self.controller.exit_status(), Ok(None)) {
            self.controller.restart(self.controller_args)?;
        }
        self.controller.wait_until_ready()?;
        poll(DEADLINE, || {
            self.clusters_are_ready()?;
            for cluster in self.hub().list("clusters")? {
                let name = &cluster["metadata"]["name"];
                ensure!(cluster["spec"]["taints"].is_null(), "{name} is tainted");
                ensure!(
                    cluster["status"]["nodeSummary"].is_object(),
                    "{name} shows no nodes"
                );
            }
            Ok(())
        })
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
        Kubectl::new(&self.tools, self.sandbox.hub())
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> Kubectl<'_> {
        let member = self.members().into_iter().find(|it| it.name() == name);
        member.expect("the name of a member, such as cluster1")
    }

    pub fn members(&self) -> Vec<Kubectl<'_>> {
        let members = self.sandbox.members().iter().take(self.members_in_use);
        members.map(|it| Kubectl::new(&self.tools, it)).collect()
    }

    /// The hub, then the members.
    pub fn clusters(&self) -> Vec<Kubectl<'_>> {
        [vec![self.hub()], self.members()].concat()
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

    /// Applies `examples/NAME.yaml` and returns the hub in namespace NAME.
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
        Ok(block_on(self.sandbox.restore_hub(snapshot))?)
    }

    /// Restarts a member under a new CA, which its kubeconfig then names.
    pub fn rotate_serving_ca(&self, member: &str) -> Result<()> {
        self.spoil();
        let member = self.sandbox.members().iter().find(|it| it.name() == member);
        Ok(block_on(
            member.context("no such member")?.rotate_serving_ca(),
        )?)
    }

    /// Has Flotilla installed anew for the next test. Only a test that removes its CRDs, or that
    /// changes the servers themselves, needs this.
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

    /// Hides all members but the first few.
    pub(crate) fn use_members(&mut self, count: usize) {
        self.members_in_use = count;
    }

    /// Undoes what a test may have done outside etcd, and tells whether it spoiled the fleet.
    pub(crate) fn recover(&mut self) -> Result<bool> {
        self.use_members(self.sandbox.members().len());
        for cluster in self.clusters() {
            cluster.start()?;
            cluster.thaw()?;
        }
        std::fs::remove_dir_all(self.logs())?;
        std::fs::create_dir(self.logs())?;
        self.attend();
        Ok(self.spoiled.swap(false, Ordering::Relaxed))
    }

    /// Makes failures on this thread show this fleet's logs.
    pub(crate) fn attend(&self) {
        wait::note_logs(&controller_logs(&self.scratch));
    }
}

fn controller_logs(scratch: &Scratch) -> PathBuf {
    scratch.path().join("controllers")
}
