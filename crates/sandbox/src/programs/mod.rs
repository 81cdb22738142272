//! Finds etcd and the Kubernetes programs, and installs them into a cache if they are missing.

mod chart_tools;
mod conda;
mod releases;

use std::env;
use std::fs::TryLockError;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use self::chart_tools::ChartTools;
use crate::error::During;
use crate::{Error, Result, files};

const KUBERNETES_VERSION: &str = "1.34.3";

/// Made last, so that an installation that was interrupted is never used.
const COMPLETE: &str = "complete";

/// Absolute paths of the programs that a sandbox runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

/// The places that programs may come from, in the order in which they are tried.
#[derive(Clone, Debug)]
pub struct Sources {
    /// If set, the only place to look.
    pub bin_dir: Option<PathBuf>,
    /// Searched for the programs, and then for a conda client.
    pub path: Vec<PathBuf>,
    /// `None` if there is no home directory to keep a cache in.
    pub cache: Option<PathBuf>,
    pub kubernetes_url: String,
    pub etcd_url: String,
    pub helm_url: String,
}

/// Programs that are found, or installed, together.
trait Set: Sized {
    /// For messages.
    const NAMES: &str;

    /// Its directory in the cache.
    fn cache_name() -> String;
    fn conda_packages() -> Vec<String>;
    fn download(sources: &Sources, bin: &Path) -> Result<()>;
    /// All of them from `dirs`, or the name of one that is missing.
    fn search(dirs: &[PathBuf]) -> Result<Self, &'static str>;
}

impl Programs {
    /// Looks where the environment says. It blocks, and shows progress on stderr if it installs.
    pub fn find() -> Result<Self> {
        Sources::from_env().find()
    }
}

impl Set for Programs {
    const NAMES: &str = "etcd, kube-apiserver, kube-controller-manager and kubectl";

    fn cache_name() -> String {
        format!("kubernetes-{KUBERNETES_VERSION}")
    }

    fn conda_packages() -> Vec<String> {
        vec![
            format!("kubernetes-server={KUBERNETES_VERSION}"),
            format!("kubernetes-client={KUBERNETES_VERSION}"),
            "etcd".into(),
        ]
    }

    fn download(sources: &Sources, bin: &Path) -> Result<()> {
        releases::kubernetes(sources, bin)?;
        releases::etcd(sources, bin, &["etcd"])
    }

    fn search(dirs: &[PathBuf]) -> Result<Self, &'static str> {
        let find = |name| executable(dirs, name).ok_or(name);
        Ok(Self {
            etcd: find("etcd")?,
            api_server: find("kube-apiserver")?,
            controller_manager: find("kube-controller-manager")?,
            kubectl: find("kubectl")?,
        })
    }
}

impl Sources {
    fn from_env() -> Self {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let url = |name, default: &str| {
            set(name).map_or_else(|| default.into(), |url| url.to_string_lossy().into_owned())
        };
        Self {
            bin_dir: set("FLOTILLA_KUBE_BIN").map(PathBuf::from),
            path: set("PATH").iter().flat_map(env::split_paths).collect(),
            cache: files::xdg_dir("XDG_CACHE_HOME", ".cache").ok(),
            kubernetes_url: url("FLOTILLA_KUBERNETES_URL", "https://dl.k8s.io/release"),
            etcd_url: url(
                "FLOTILLA_ETCD_URL",
                "https://github.com/etcd-io/etcd/releases/download",
            ),
            helm_url: url("FLOTILLA_HELM_URL", "https://get.helm.sh"),
        }
    }

    pub fn find(&self) -> Result<Programs> {
        if let Some(dir) = &self.bin_dir {
            return Programs::search(std::slice::from_ref(dir)).map_err(|program| {
                Error::MissingProgram {
                    dir: dir.clone(),
                    program,
                }
            });
        }
        Programs::search(&self.path).or_else(|_| self.cached())
    }

    /// Installs them first, unless that has been done.
    fn cached<S: Set>(&self) -> Result<S> {
        let cache = self.cache.as_ref().ok_or(Error::NoHome("XDG_CACHE_HOME"))?;
        let dir = cache.join(S::cache_name());
        if let Some(programs) = installed(&dir) {
            return Ok(programs);
        }
        files::create_dir(cache)?;
        let _lock = lock(&cache.join("install.lock"))?;
        match installed(&dir) {
            Some(programs) => Ok(programs),
            None => self.install(&dir).map_err(|error| Error::NoPrograms {
                names: S::NAMES,
                problem: error.to_string(),
            }),
        }
    }

    fn install<S: Set>(&self, dir: &Path) -> Result<S> {
        files::remove(dir)?;
        files::create_dir(dir)?;
        match conda::Client::find(&self.path) {
            Some(client) => client.install(dir, &S::conda_packages())?,
            None => S::download(self, &dir.join("bin"))?,
        }
        let programs = S::search(&[dir.join("bin")]).map_err(|program| Error::Io {
            action: format!("find {program} in {dir:?} after installing it"),
            cause: std::io::ErrorKind::NotFound.into(),
        })?;
        files::write(&dir.join(COMPLETE), "")?;
        Ok(programs)
    }
}

fn installed<S: Set>(dir: &Path) -> Option<S> {
    dir.join(COMPLETE)
        .exists()
        .then(|| S::search(&[dir.join("bin")]).ok())
        .flatten()
}

fn lock(path: &Path) -> Result<std::fs::File> {
    let file = files::append(path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        eprintln!("Waiting for another process to install the Kubernetes programs");
    }
    file.lock().during("lock", path)?;
    Ok(file)
}

fn executable(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    dirs.iter()
        .filter_map(|dir| std::path::absolute(dir.join(name)).ok())
        .find(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
}
