//! The programs that only the tests of the Helm charts need.

use std::path::{Path, PathBuf};

use super::{Set, Sources, executable, releases};
use crate::Result;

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
        Sources::from_env().find_chart_tools()
    }
}

impl Sources {
    /// A `bin_dir` that was put together for a sandbox need not have them.
    pub fn find_chart_tools(&self) -> Result<ChartTools> {
        let dirs: Vec<_> = self.bin_dir.iter().chain(&self.path).cloned().collect();
        ChartTools::search(&dirs).or_else(|_| self.cached())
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
