//! The sandbox on real Kubernetes programs.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use flotilla_sandbox::{Cluster, Down, Error, Options, Programs, Sandbox, down};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

const WORKLOADS: &str = include_str!("workloads.yaml");
const OWNER_DIR: &str = "FLOTILLA_TEST_OWNER_DIR";

fn start(runtime: &Runtime, options: &Options) -> Result<Sandbox, Error> {
    runtime.block_on(Sandbox::start(options, &Programs::find()?))
}

struct Kubectl<'a>(&'a Sandbox, &'a Cluster);

impl Kubectl<'_> {
    #[track_caller]
    fn feed(&self, args: &str, input: &str) -> String {
        let mut child = Command::new(&self.0.programs().kubectl)
            .env("KUBECONFIG", self.1.kubeconfig())
            .env("KUBECACHEDIR", self.0.dir().with_file_name("kubectl-cache"))
            .args(args.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("kubectl starts");
        child
            .stdin
            .take()
            .expect("a pipe")
            .write_all(input.as_bytes())
            .expect("kubectl reads");
        let output = child.wait_with_output().expect("kubectl ends");
        assert!(
            output.status.success(),
            "{args}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    #[track_caller]
    fn run(&self, args: &str) -> String {
        self.feed(args, "")
    }

    #[track_caller]
    fn wait(&self, object: &str, path: &str, value: &str) {
        self.run(&format!(
            "wait --timeout=90s --for=jsonpath={{{path}}}={value} {object}"
        ));
    }
}

#[test]
fn a_fleet_runs_workloads_in_members_only_and_survives_outages() {
    let (runtime, dir) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let options = Options::new(dir.path().join("sandbox"), 1);
    let sandbox = start(&runtime, &options).unwrap();
    let state = std::fs::read(options.dir.join("state.json")).unwrap();
    let describe = |it: &Cluster| json!({"name": it.name(), "server": it.server(), "kubeconfig": it.kubeconfig()});
    assert_eq!(
        serde_json::from_slice::<Value>(&state).unwrap(),
        json!({
            "version": 1, "kubectl": sandbox.programs().kubectl,
            "hub": describe(sandbox.hub()), "members": [describe(&sandbox.members()[0])],
        })
    );
    let (hub, member) = (
        Kubectl(&sandbox, sandbox.hub()),
        Kubectl(&sandbox, &sandbox.members()[0]),
    );
    hub.feed("apply -f -", WORKLOADS);
    member.feed("apply -f -", WORKLOADS);

    workloads_reach_their_states(&member);
    assert_eq!(hub.run("get replicasets,pods -A -o name"), "");
    let address = "get service/kubernetes -o jsonpath={.spec.clusterIP}";
    assert_ne!(hub.run(address), member.run(address));
    assert_private(&options.dir);
    only_its_owner_can_reach_etcd(&sandbox);

    std::thread::scope(|scope| {
        scope.spawn(|| a_member_carries_on_after_outages(&runtime, &member));
        a_restored_hub_is_as_it_was(&runtime, &hub);
    });
    assert_eq!(
        member.run("get deploy/broken -o jsonpath={.status.readyReplicas}"),
        ""
    );

    let owner = async move { sandbox.wait().await };
    let (waited, outcome) = runtime.block_on(async { tokio::join!(owner, down(&options.dir)) });
    waited.unwrap();
    assert_eq!(outcome.unwrap(), Down::Stopped);
    assert_eq!(processes_in(&options.dir).len(), 0);
}

fn workloads_reach_their_states(member: &Kubectl) {
    member.wait("deploy/web", ".status.readyReplicas", "2");
    member.wait("daemonset/agent", ".status.numberReady", "3");
    member.run("wait --timeout=90s --for=condition=Complete job/once");
    member.run("wait --timeout=90s --for=condition=Failed job/doomed");
    member.wait("statefulset/db", ".status.readyReplicas", "1");
    member.wait("pvc/data-db-0", ".status.phase", "Bound");
    let waiting = ".status.containerStatuses[0].state.waiting.reason";
    member.wait("pod -l app=broken", waiting, "ImagePullBackOff");
    member.run("wait --timeout=90s --for=jsonpath={.data.token} secret/robot");
    member.run("delete --timeout=90s --cascade=foreground statefulset/db pvc/data-db-0");
    eventually("the volume is reclaimed", || {
        member.run("get pv -o name").is_empty()
    });
}

fn only_its_owner_can_reach_etcd(sandbox: &Sandbox) {
    let home = sandbox.dir().join("data/hub-etcd");
    assert_eq!(
        home.metadata().expect("it exists").permissions().mode() & 0o777,
        0o700
    );
    let etcd = processes_in(&home).pop().expect("the hub's etcd");
    let files = std::fs::read_dir(etcd.join("fd")).expect("its open files");
    let files: Vec<_> = files
        .flatten()
        .flat_map(|it| it.path().read_link())
        .collect();
    // The sockets of one table in `/proc/net` that etcd holds, given the column of their inodes.
    let held = |table: &str, column: usize| {
        let rows = std::fs::read_to_string(etcd.join("net").join(table)).unwrap_or_default();
        let inodes = rows
            .lines()
            .filter_map(|it| it.split_whitespace().nth(column));
        let names = inodes.map(|inode| PathBuf::from(format!("socket:[{inode}]")));
        names.filter(|it| files.contains(it)).count()
    };
    assert!(held("unix", 6) > 0);
    assert_eq!(held("tcp", 9) + held("tcp6", 9), 0);
}

fn a_member_carries_on_after_outages(runtime: &Runtime, member: &Kubectl) {
    let cluster = member.1;
    let scales_to = |replicas: &str| {
        member.run(&format!("scale deploy/web --replicas={replicas}"));
        member.wait("deploy/web", ".status.readyReplicas", replicas);
    };
    let client = cluster.client().expect("a client");
    cluster.freeze().expect("it freezes");
    let ask = async {
        tokio::time::timeout(Duration::from_millis(300), client.apiserver_version()).await
    };
    assert!(runtime.block_on(ask).is_err(), "a frozen server answered");
    cluster.thaw().expect("it thaws");
    scales_to("3");

    let refused = runtime
        .block_on(cluster.start(&["--no-such-flag"]))
        .expect_err("a bad flag");
    assert!(
        refused.to_string().contains("unknown flag: --no-such-flag"),
        "{refused}"
    );
    runtime
        .block_on(cluster.rotate_serving_ca())
        .expect("it restarts");
    assert!(
        runtime.block_on(client.apiserver_version()).is_err(),
        "the old CA is still good"
    );
    scales_to("4");
    let authority = member.run("config view --raw -o jsonpath={..certificate-authority-data}");
    eventually("the token's Secret has the new CA", || {
        member.run(r"get secret/robot -o jsonpath={.data.ca\.crt}") == authority
    });
}

fn a_restored_hub_is_as_it_was(runtime: &Runtime, hub: &Kubectl) {
    hub.run("create configmap before");
    let snapshot = hub.0.snapshot_hub().expect("a snapshot");
    hub.run("create configmap after");
    runtime
        .block_on(hub.0.restore_hub(&snapshot))
        .expect("it restores");
    assert_eq!(hub.run("get configmaps -o name"), "configmap/before");
}

/// The test runs itself a second time, as the owner that is killed.
#[test]
fn nothing_outlives_a_killed_owner() {
    if let Some(dir) = std::env::var_os(OWNER_DIR) {
        let runtime = Runtime::new().unwrap();
        let sandbox = start(&runtime, &Options::new(dir, 0)).unwrap();
        sandbox.hub().freeze().unwrap();
        println!("\nstarted");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let mut owner = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "nothing_outlives_a_killed_owner", "--nocapture"])
        .env(OWNER_DIR, dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "started"));
    assert_eq!(processes_in(dir.path()).len(), 4);

    owner.kill().unwrap();
    owner.wait().unwrap();
    eventually("every process has ended", || {
        processes_in(dir.path()).is_empty()
    });
    assert_eq!(
        Runtime::new().unwrap().block_on(down(dir.path())).unwrap(),
        Down::NotRunning
    );
    assert!(!dir.path().join("data").exists() && !dir.path().join("state.json").exists());
}

/// Each server runs in its own folder of the sandbox's directory.
fn processes_in(dir: &Path) -> Vec<PathBuf> {
    let processes = std::fs::read_dir("/proc").expect("a Linux /proc").flatten();
    processes
        .map(|process| process.path())
        .filter(|process| {
            process
                .join("cwd")
                .read_link()
                .is_ok_and(|cwd| cwd.starts_with(dir))
        })
        .collect()
}

fn assert_private(path: &Path) {
    let found = path.metadata().expect("it exists");
    let mode = found.permissions().mode();
    // etcd chooses the mode of its sockets, so it is their directory that guards them.
    let is_private = mode & 0o077 == 0 || found.file_type().is_socket();
    assert!(is_private, "{path:?} has mode {mode:o}");
    for entry in path.read_dir().into_iter().flatten().flatten() {
        assert_private(&entry.path());
    }
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
