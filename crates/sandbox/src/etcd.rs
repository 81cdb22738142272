//! One etcd, which answers only to holders of a certificate from its own authority.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;
use tokio::net::TcpStream;

use crate::directory::Directory;
use crate::error::Result;
use crate::flags::Workdir;
use crate::pki::Authority;
use crate::{Options, Port, Process, files};

const STORE: &str = "store";
const NO_FSYNC: &str = "--unsafe-no-fsync";

/// The hub's data at one moment. It lasts as long as its sandbox.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

pub(crate) struct Etcd {
    name: &'static str,
    program: PathBuf,
    dir: Workdir,
    log: PathBuf,
    authority: Authority,
    process: Mutex<Option<Process>>,
    client_port: Port,
    peer_port: Port,
}

impl Etcd {
    pub(crate) fn prepare(
        name: &'static str,
        program: &Path,
        options: &Options,
        home: &Directory,
    ) -> Result<Self> {
        let dir = home.data(name);
        files::create_dir(&dir.join(STORE))?;
        let authority = Authority::new(name)?;
        files::write(&dir.join("ca.crt"), &authority.pem())?;
        authority.server(name)?.write(&dir, "server")?;
        Ok(Self {
            name,
            program: program.into(),
            dir: Workdir {
                path: dir,
                env: options.server_env,
            },
            log: home.log(name),
            authority,
            process: Mutex::default(),
            client_port: Port::reserve()?,
            peer_port: Port::reserve()?,
        })
    }

    pub(crate) fn url(&self) -> String {
        self.client_port.url()
    }

    /// Writes into `dir` what an API server needs to connect.
    pub(crate) fn admit(&self, dir: &Path) -> Result<()> {
        files::write(&dir.join("etcd-ca.crt"), &self.authority.pem())?;
        self.authority
            .administrator("kube-apiserver")?
            .write(dir, "etcd-client")
    }

    pub(crate) async fn start(&self) -> Result<()> {
        let (client, peer) = (self.url(), self.peer_port.url());
        let mut command = self.dir.command(&self.program);
        command
            .args([
                "--name=sandbox",
                "--data-dir",
                STORE,
                "--enable-grpc-gateway=false",
                "--quota-backend-bytes=8589934592",
            ])
            .args([
                "--listen-client-urls",
                &client,
                "--advertise-client-urls",
                &client,
            ])
            .args([
                "--listen-peer-urls",
                &peer,
                "--initial-advertise-peer-urls",
                &peer,
            ])
            .arg(format!("--initial-cluster=sandbox={peer}"))
            .args(self.can_skip_fsync().then_some(NO_FSYNC));
        for side in ["--", "--peer-"] {
            let tls = [
                "cert-file=server.crt",
                "key-file=server.key",
                "trusted-ca-file=ca.crt",
            ];
            command.args(tls.map(|flag| format!("{side}{flag}")));
            command.arg(format!("{side}client-cert-auth"));
        }
        let mut process = Process::spawn(self.name, &mut command, &self.log)?;
        let address = self.client_port.address();
        process
            .wait_until(|| async move { TcpStream::connect(address).await.is_ok() })
            .await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// The flag is missing from `--help` in some versions that have it.
    fn can_skip_fsync(&self) -> bool {
        self.dir
            .command(&self.program)
            .args([NO_FSYNC, "--version"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.process.lock().as_mut().map_or(Ok(()), Process::check)
    }

    /// Copies the files of the frozen process. That is what a crash would leave, so any version of
    /// etcd starts from it, and no `etcdctl` or `etcdutl` is needed.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let copy = self
            .dir
            .path
            .join(format!("snapshot-{:016x}", fastrand::u64(..)));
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
