//! The programs that a sandbox runs.

use std::path::{Path, PathBuf};

use super::cache::{self, Set};
use super::releases;
use super::sources::{Sources, executable};
use crate::error::{Error, Result};

const KUBERNETES_VERSION: &str = "1.34.3";

/// Their absolute paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

impl Programs {
    /// Looks where the environment says. It blocks, and shows progress on stderr if it installs.
    pub fn find() -> Result<Self> {
        Self::find_in(&Sources::from_env())
    }

    pub fn find_in(sources: &Sources) -> Result<Self> {
        let Some(dir) = sources.bin_dir.clone() else {
            return Self::search(&sources.path).or_else(|_| cache::get(sources));
        };
        Self::search(std::slice::from_ref(&dir))
            .map_err(|program| Error::MissingProgram { dir, program })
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
        releases::kubernetes(sources, bin, KUBERNETES_VERSION)?;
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
