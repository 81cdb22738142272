//! The programs that only the end-to-end tests need.

use std::path::{Path, PathBuf};

use super::cache::{self, Set};
use super::releases;
use super::sources::{Sources, executable};
use crate::error::Result;

const HELM_VERSION: &str = "4.2.0";

/// Their absolute paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartTools {
    pub helm: PathBuf,
    pub etcdctl: PathBuf,
    /// It came with etcd 3.5. Before that, `etcdctl` restores snapshots.
    pub etcdutl: Option<PathBuf>,
}

impl ChartTools {
    /// Looks where the environment says. It blocks, and shows progress on stderr if it installs.
    pub fn find() -> Result<Self> {
        Self::find_in(&Sources::from_env())
    }

    /// A `bin_dir` that was put together for a sandbox need not have them.
    pub fn find_in(sources: &Sources) -> Result<Self> {
        let dirs = [sources.bin_dir.as_slice(), &sources.path].concat();
        Self::search(&dirs).or_else(|_| cache::get(sources))
    }
}

impl Set for ChartTools {
    const NAMES: &str = "helm and etcdctl";

    fn cache_name() -> String {
        format!("helm-{HELM_VERSION}")
    }

    fn conda_packages() -> Vec<String> {
        vec![format!("kubernetes-helm={HELM_VERSION}"), "etcd".into()]
    }

    fn download(sources: &Sources, bin: &Path) -> Result<()> {
        releases::helm(sources, bin, HELM_VERSION)?;
        releases::etcd(sources, bin, &["etcdctl", "etcdutl"])
    }

    fn search(dirs: &[PathBuf]) -> Result<Self, &'static str> {
        let find = |name| executable(dirs, name).ok_or(name);
        Ok(Self {
            helm: find("helm")?,
            etcdctl: find("etcdctl")?,
            etcdutl: executable(dirs, "etcdutl"),
        })
    }
}
