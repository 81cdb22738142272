//! The whole fleet: starting it, watching over it, and taking it down.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::flags::Role;
use crate::{Cluster, MAX_MEMBERS, Options, Programs, Snapshot};

/// A running sandbox. Dropping it ends every process, then removes all its files but the logs.
pub struct Sandbox {
    // Fields drop in this order. The directory goes last, since its lock tells `down` to wait.
    members: Vec<Cluster>,
    hub: Cluster,
    /// Members share one, under different prefixes. The hub has its own, to be restored alone.
    members_etcd: Etcd,
    hub_etcd: Etcd,
    programs: Programs,
    home: Directory,
}

impl Sandbox {
    /// Returns once every cluster is ready. An error, or dropping the future, leaves no process.
    pub async fn start(options: &Options, programs: &Programs) -> Result<Self> {
        if options.members.len() > MAX_MEMBERS {
            return Err(Error::TooManyMembers(options.members.len()));
        }
        let sandbox = Self::prepare(options, programs, Directory::claim(&options.dir).await?)?;
        tokio::select! {
            started = sandbox.launch() => started?,
            ended = sandbox.wait() => return ended.and(Err(Error::StoppedWhileStarting)),
        }
        sandbox.home.publish(&sandbox.state())?;
        Ok(sandbox)
    }

    fn prepare(options: &Options, programs: &Programs, home: Directory) -> Result<Self> {
        let hub_etcd = Etcd::prepare("hub-etcd", &programs.etcd, options, &home)?;
        let members_etcd = Etcd::prepare("members-etcd", &programs.etcd, options, &home)?;
        let cluster = |role, etcd| Cluster::prepare(role, options, etcd, programs, &home);
        let hub = cluster(Role::Hub, &hub_etcd)?;
        let members = (1..)
            .zip(&options.members)
            .map(|(number, workloads)| cluster(Role::Member(number, *workloads), &members_etcd))
            .collect::<Result<_>>()?;
        Ok(Self {
            members,
            hub,
            members_etcd,
            hub_etcd,
            programs: programs.clone(),
            home,
        })
    }

    async fn launch(&self) -> Result<()> {
        try_join(self.hub_etcd.start(), self.members_etcd.start()).await?;
        // An API server gives up if its own start-up is starved of CPU, so only a few start at once.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let turns = &tokio::sync::Semaphore::new(2 * cores);
        try_join_all(self.clusters().map(|cluster| async move {
            let _turn = turns.acquire().await;
            cluster.start(&[]).await
        }))
        .await?;
        try_join_all(self.members.iter().map(Cluster::add_nodes)).await?;
        Ok(())
    }

    /// Returns when [`down`](crate::down) asks for a stop, or fails when a process dies.
    /// The owner should then drop the sandbox.
    pub async fn wait(&self) -> Result<()> {
        loop {
            self.hub_etcd.check()?;
            self.members_etcd.check()?;
            self.clusters().try_for_each(Cluster::check)?;
            let requested = timeout(Duration::from_millis(500), self.home.stop_requested());
            if requested.await.is_ok() {
                return Ok(());
            }
        }
    }

    pub fn hub(&self) -> &Cluster {
        &self.hub
    }

    pub fn members(&self) -> &[Cluster] {
        &self.members
    }

    /// The hub, then the members.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        std::iter::once(&self.hub).chain(&self.members)
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    pub fn dir(&self) -> &Path {
        self.home.root()
    }

    /// Where the owner can keep a log of its own, beside the others.
    pub fn log_path(&self, name: &str) -> PathBuf {
        self.home.log(name)
    }

    /// The content of `state.json`, for scripts that drive a sandbox.
    fn state(&self) -> Value {
        let describe = |cluster: &Cluster| {
            let kubeconfig = cluster.kubeconfig().to_string_lossy();
            json!({"name": cluster.name(), "server": cluster.server(), "kubeconfig": kubeconfig})
        };
        json!({
            "version": 1,
            "kubectl": self.programs.kubectl.to_string_lossy(),
            "hub": describe(&self.hub),
            "members": Value::from_iter(self.members.iter().map(describe)),
        })
    }

    /// Backs up the hub's etcd. Clients see only a short pause.
    pub fn snapshot_hub(&self) -> Result<Snapshot> {
        self.hub_etcd.snapshot()
    }

    /// Restarts the hub on the data of `snapshot`. Resource versions go back with it.
    pub async fn restore_hub(&self, snapshot: &Snapshot) -> Result<()> {
        self.hub.kill();
        self.hub_etcd.restore(snapshot).await?;
        self.hub.start(&[]).await
    }
}
