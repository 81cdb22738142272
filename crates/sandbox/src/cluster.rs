//! One cluster: its API server, its controller manager and, in a member, its simulated nodes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use parking_lot::Mutex;

use crate::directory::Directory;
use crate::error::{During, Error, Result};
use crate::etcd::Etcd;
use crate::flags::{self, Role, Workdir};
use crate::nodes::{self, Simulation};
use crate::pki::{self, Authority, Identity};
use crate::{Options, Port, Process, Programs, Workloads, files};

pub struct Cluster {
    name: String,
    workloads: Workloads,
    programs: Programs,
    dir: Workdir,
    kubeconfig: PathBuf,
    api_server_log: PathBuf,
    controller_manager_log: PathBuf,
    flags: Vec<String>,
    etcd_url: String,
    administrator: Identity,
    controller: Identity,
    running: Mutex<Option<Running>>,
    port: Port,
}

/// The controllers start and stop with their API server. Left running through an outage, they
/// would back off and then lag for up to a minute.
struct Running {
    _nodes: Option<Simulation>,
    controller_manager: Process,
    api_server: Process,
    client: Client,
    extra_flags: Vec<String>,
}

impl Cluster {
    pub(crate) fn prepare(
        role: Role,
        options: &Options,
        etcd: &Etcd,
        programs: &Programs,
        home: &Directory,
    ) -> Result<Self> {
        let name = role.name();
        let dir = Workdir::create(home.data(&name), options)?;
        pki::write_token_keys(&dir.path)?;
        let clients = Authority::new(&format!("{name} clients"))?;
        files::write(&dir.path.join("client-ca.crt"), &clients.pem())?;
        let port = Port::reserve()?;
        let mut flags = flags::api_server(role, port.address().port(), &etcd.url());
        flags.extend_from_slice(&options.api_server_flags);
        if let Role::Hub = role {
            flags.extend_from_slice(&options.hub_flags);
        }
        let cluster = Self {
            workloads: role.workloads(),
            programs: programs.clone(),
            dir,
            kubeconfig: home.kubeconfig(&name),
            api_server_log: home.log(&format!("{name}-apiserver")),
            controller_manager_log: home.log(&format!("{name}-controller-manager")),
            flags,
            etcd_url: etcd.url(),
            administrator: clients.administrator("admin")?,
            controller: clients.user("system:flotilla-controller")?,
            running: Mutex::default(),
            port,
            name,
        };
        cluster.issue_serving_certificate()?;
        Ok(cluster)
    }

    fn issue_serving_certificate(&self) -> Result<()> {
        let (dir, authority) = (&self.dir.path, Authority::new(&self.name)?);
        files::write(&dir.join("serving-ca.crt"), &authority.pem())?;
        authority.server("kube-apiserver")?.write(dir, "serving")?;
        let kubeconfig = |user: &Identity| user.kubeconfig(&self.name, &self.server(), &authority);
        let full = kubeconfig(&self.administrator);
        files::write(&dir.join("controller-manager.yaml"), &full)?;
        files::write(&self.controller_kubeconfig(), &kubeconfig(&self.controller))?;
        files::write(&self.kubeconfig, &full)
    }

    /// `hub`, or `cluster1`, `cluster2` and so on.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL of the API server.
    pub fn server(&self) -> String {
        self.port.url()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig for the user that `flotilla init` gives the controller's role, and no more.
    pub fn controller_kubeconfig(&self) -> PathBuf {
        self.dir.path.join("flotilla-controller.yaml")
    }

    /// `etcdctl`, pointed at the etcd that holds this cluster's objects under `/NAME`.
    pub fn etcdctl(&self, program: &Path) -> Command {
        let mut command = self.dir.command(program);
        command.args(["--endpoints", &self.etcd_url]);
        command
    }

    /// An administrator's client, with no deadlines and no retries.
    pub fn client(&self) -> Result<Client> {
        self.with_running(|running| Ok(running.client.clone()))
    }

    /// Starts the API server on its old port and data, and waits until it is ready. One that
    /// already runs is restarted only if it has other `extra_flags`.
    pub async fn start(&self, extra_flags: &[&str]) -> Result<()> {
        if let Ok(true) = self.with_running(|it| Ok(it.extra_flags == extra_flags)) {
            return Ok(());
        }
        self.kill();
        let client = self.connect().await?;
        let mut command = self.dir.command(&self.programs.api_server);
        command.args(&self.flags).args(extra_flags);
        let name = format!("the kube-apiserver of {}", self.name);
        let mut api_server = Process::spawn(&name, &mut command, &self.api_server_log)?;
        api_server.wait_until(|| is_ready(&client)).await?;
        let mut controller_manager = self.spawn_controller_manager()?;
        controller_manager
            .wait_until(|| controllers_have_run(self.workloads, &client))
            .await?;
        let nodes = (self.workloads == Workloads::Run).then(|| Simulation::start(client.clone()));
        *self.running.lock() = Some(Running {
            _nodes: nodes,
            controller_manager,
            api_server,
            client,
            extra_flags: extra_flags.iter().map(ToString::to_string).collect(),
        });
        Ok(())
    }

    fn spawn_controller_manager(&self) -> Result<Process> {
        let mut command = self.dir.command(&self.programs.controller_manager);
        command.args(flags::controller_manager(self.workloads));
        let name = format!("the kube-controller-manager of {}", self.name);
        Process::spawn(&name, &mut command, &self.controller_manager_log)
    }

    /// Replaces the controller manager. The new one's garbage collector follows every kind that
    /// exists now, where the old one would take up to 30 s to notice a CRD.
    pub fn restart_controllers(&self) -> Result<()> {
        self.with_running(|running| {
            running.controller_manager = self.spawn_controller_manager()?;
            Ok(())
        })
    }

    /// Suspends the controller manager until it is restarted. Workloads are then only stored.
    pub fn freeze_controllers(&self) -> Result<()> {
        self.with_running(|running| running.controller_manager.freeze())
    }

    /// Kills the API server, frozen or not, and waits until it is gone.
    pub fn kill(&self) {
        *self.running.lock() = None;
    }

    /// Restarts with a certificate from a new authority, and rewrites the kubeconfig to trust it.
    /// Tokens and client certificates stay valid.
    pub async fn rotate_serving_ca(&self) -> Result<()> {
        self.kill();
        self.issue_serving_certificate()?;
        self.start(&[]).await
    }

    /// Suspends the API server: connections stay open, and nothing answers.
    pub fn freeze(&self) -> Result<()> {
        self.with_running(|running| running.api_server.freeze())
    }

    pub fn thaw(&self) -> Result<()> {
        self.with_running(|running| running.api_server.thaw())
    }

    pub(crate) async fn add_nodes(&self) -> Result<()> {
        nodes::register(&self.client()?)
            .await
            .map_err(|error| self.cannot_set_up(&error))
    }

    /// Fails if a process has ended that was not told to.
    pub(crate) fn check(&self) -> Result<()> {
        self.running.lock().as_mut().map_or(Ok(()), |running| {
            running.api_server.check()?;
            running.controller_manager.check()
        })
    }

    async fn connect(&self) -> Result<Client> {
        // Not the published kubeconfig, which kubectl may have edited.
        let path = self.dir.path.join("controller-manager.yaml");
        let text = fs::read_to_string(&path).during("read", &path)?;
        let file = Kubeconfig::from_yaml(&text).map_err(|error| self.cannot_set_up(&error))?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default())
            .await
            .map_err(|error| self.cannot_set_up(&error))?;
        config.proxy_url = None;
        config.default_retry = false;
        Client::try_from(config).map_err(|error| self.cannot_set_up(&error))
    }

    fn with_running<T>(&self, act: impl FnOnce(&mut Running) -> Result<T>) -> Result<T> {
        let stopped = || Error::NotRunning(self.name.clone());
        act(self.running.lock().as_mut().ok_or_else(stopped)?)
    }

    fn cannot_set_up(&self, error: &dyn std::error::Error) -> Error {
        Error::Setup {
            cluster: self.name.clone(),
            problem: error.to_string(),
        }
    }
}

async fn is_ready(client: &Client) -> bool {
    let Ok(request) = http::Request::get("/readyz").body(Vec::new().into()) else {
        return false;
    };
    let response = client.send(request).await;
    response.is_ok_and(|response| response.status().is_success())
}

/// The controller manager serves no port, so it is judged by the first thing that it writes.
async fn controllers_have_run(workloads: Workloads, client: &Client) -> bool {
    match workloads {
        Workloads::Stored => Api::<ClusterRole>::all(client.clone())
            .get("admin")
            .await
            .is_ok_and(|role| role.rules.is_some_and(|rules| !rules.is_empty())),
        Workloads::Run => Api::<ServiceAccount>::namespaced(client.clone(), "default")
            .get("default")
            .await
            .is_ok(),
    }
}
