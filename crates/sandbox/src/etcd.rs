//! One etcd, on Unix sockets in a directory that only its owner can enter.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;

use crate::directory::Directory;
use crate::error::Result;
use crate::flags::Workdir;
use crate::{Options, Process, files};

const STORE: &str = "store";
/// etcd takes only a socket whose name looks like a host and a port.
const CLIENT_SOCKET: &str = "client:0";
const PEER_SOCKET: &str = "peer:0";
const NO_FSYNC: &str = "--unsafe-no-fsync";

/// The hub's data at one moment. It lasts as long as its sandbox.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

pub(crate) struct Etcd {
    name: &'static str,
    program: PathBuf,
    dir: Workdir,
    log: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Etcd {
    pub(crate) fn prepare(
        name: &'static str,
        program: &Path,
        options: &Options,
        home: &Directory,
    ) -> Result<Self> {
        let dir = Workdir::create(home.data(name), options)?;
        files::create_dir(&dir.path.join(STORE))?;
        Ok(Self {
            name,
            program: program.into(),
            dir,
            log: home.log(name),
            process: Mutex::default(),
        })
    }

    /// From a directory beside its own, since a socket's whole path may not pass 107 bytes.
    pub(crate) fn url(&self) -> String {
        format!("unix://../{}/{CLIENT_SOCKET}", self.name)
    }

    pub(crate) async fn start(&self) -> Result<()> {
        let socket = &self.dir.path.join(CLIENT_SOCKET);
        files::remove(socket)?;
        let mut command = self.dir.command(&self.program);
        command
            .args([
                "--name=sandbox",
                "--enable-grpc-gateway=false",
                "--quota-backend-bytes=8589934592",
            ])
            .args([
                format!("--data-dir={STORE}"),
                format!("--listen-client-urls=unix://{CLIENT_SOCKET}"),
                format!("--advertise-client-urls=unix://{CLIENT_SOCKET}"),
                format!("--listen-peer-urls=unix://{PEER_SOCKET}"),
                format!("--initial-advertise-peer-urls=unix://{PEER_SOCKET}"),
                format!("--initial-cluster=sandbox=unix://{PEER_SOCKET}"),
            ])
            .args(self.can_skip_fsync().then_some(NO_FSYNC));
        let mut process = Process::spawn(self.name, &mut command, &self.log)?;
        process.wait_until(|| async { socket.exists() }).await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// The flag is missing from `--help` in some versions that have it.
    fn can_skip_fsync(&self) -> bool {
        let mut command = self.dir.command(&self.program);
        command.args([NO_FSYNC, "--version"]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.process.lock().as_mut().map_or(Ok(()), Process::check)
    }

    /// Copies the files of the frozen process. That is what a crash would leave, so any version of
    /// etcd starts from it, and no `etcdctl` or `etcdutl` is needed.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let name = format!("snapshot-{:016x}", fastrand::u64(..));
        let copy = self.dir.path.join(name);
        let mut process = self.process.lock();
        process.as_mut().map_or(Ok(()), Process::freeze)?;
        let copied = files::copy_tree(&self.dir.path.join(STORE), &copy);
        process.as_mut().map_or(Ok(()), Process::thaw)?;
        copied.map(|()| Snapshot(copy))
    }

    pub(crate) async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        *self.process.lock() = None;
        files::remove(&self.dir.path.join(STORE))?;
        files::copy_tree(&snapshot.0, &self.dir.path.join(STORE))?;
        self.start().await
    }
}
