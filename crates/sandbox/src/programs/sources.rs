//! Where programs are looked for, as the environment says.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::files;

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

impl Sources {
    pub(super) fn from_env() -> Self {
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
}

pub(super) fn executable(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    dirs.iter()
        .filter_map(|dir| std::path::absolute(dir.join(name)).ok())
        .find(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
}
