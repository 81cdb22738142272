//! The command lines of the Kubernetes programs.
//!
//! Each runs in its own data directory, so the files that it is given have plain relative names.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Result;
use crate::{Options, Workloads, files};

/// Which part a cluster plays. Members count from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    Hub,
    Member(usize, Workloads),
}

/// All that a hub may run: with a workload controller, pods would start there.
const HUB_CONTROLLERS: &[&str] = &[
    "clusterrole-aggregation",
    "garbagecollector",
    "namespace",
    "serviceaccount-token",
    "ttl-after-finished",
];

/// What members run as well. Without the node lifecycle controller, nodes need no heartbeat.
const MEMBER_CONTROLLERS: &[&str] = &[
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "endpoint",
    "endpointslice",
    "ephemeral-volume",
    "horizontalpodautoscaling",
    "job",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "statefulset",
];

impl Role {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Hub => "hub".into(),
            Self::Member(number, _) => format!("cluster{number}"),
        }
    }

    pub(crate) fn workloads(self) -> Workloads {
        match self {
            Self::Hub => Workloads::Stored,
            Self::Member(_, workloads) => workloads,
        }
    }

    fn service_cidr(self) -> String {
        match self {
            Self::Hub => "10.96.0.0/16".into(),
            Self::Member(number, _) => format!("10.{}.0.0/16", 100 + number),
        }
    }
}

/// Where the servers of one cluster, or one etcd, run.
pub(crate) struct Workdir {
    pub(crate) path: PathBuf,
    env: &'static [(&'static str, &'static str)],
}

impl Workdir {
    pub(crate) fn create(path: PathBuf, options: &Options) -> Result<Self> {
        let env = options.server_env;
        files::create_dir(&path).map(|()| Self { path, env })
    }

    /// Starts from an empty environment, as proxies and `ETCD_*` settings would break the servers.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear();
        // Collecting garbage less often trades memory for a quicker start. The limit is soft, and
        // keeps a hub with 100,000 Works from growing to three times what it holds.
        command.env("GOGC", "200").env("GOMEMLIMIT", "14GiB");
        command.envs(self.env.iter().copied());
        command
    }
}

pub(crate) fn api_server(role: Role, port: u16, etcd_url: &str) -> Vec<String> {
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // An Endpoints object cannot hold a loopback address.
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--client-ca-file=client-ca.crt",
        "--authorization-mode=RBAC",
        "--service-account-key-file=tokens.pub",
        "--service-account-signing-key-file=tokens.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--allow-privileged=true",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
        "--etcd-count-metric-poll-period=0",
        "--etcd-db-metric-poll-interval=0",
        "--shutdown-watch-termination-grace-period=1s",
    ];
    let by_role: &[&str] = match role {
        Role::Hub => &[
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,PersistentVolumeClaimResize",
        ],
        // Nothing would lift the taint that this plugin puts on a new node.
        Role::Member(..) => &["--disable-admission-plugins=TaintNodesByCondition"],
    };
    let computed = [
        format!("--secure-port={port}"),
        format!("--etcd-servers={etcd_url}"),
        format!("--etcd-prefix=/{}", role.name()),
        format!("--service-cluster-ip-range={}", role.service_cidr()),
    ];
    let constant = fixed.iter().chain(by_role).map(ToString::to_string);
    constant.chain(computed).collect()
}

pub(crate) fn controller_manager(workloads: Workloads) -> Vec<String> {
    let controllers = match workloads {
        Workloads::Stored => HUB_CONTROLLERS.join(","),
        Workloads::Run => [HUB_CONTROLLERS, MEMBER_CONTROLLERS].concat().join(","),
    };
    let flags = [
        "--kubeconfig=controller-manager.yaml",
        "--root-ca-file=serving-ca.crt",
        "--service-account-private-key-file=tokens.key",
        "--secure-port=0",
        "--leader-elect=false",
        "--profiling=false",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        // The default is a system directory, which it would try to create.
        "--flex-volume-plugin-dir=volume-plugins",
        &format!("--controllers={controllers}"),
    ];
    flags.map(String::from).into()
}
