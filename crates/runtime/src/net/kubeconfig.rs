//! Reads a user's kubeconfig the way kubectl does, with errors that never quote it.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read kubeconfig {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("{0:?} is not a valid kubeconfig: check it with `kubectl config view`")]
    Malformed(PathBuf),
    #[error("no kubeconfig found: pass --kubeconfig or set KUBECONFIG")]
    Missing,
    #[error("the kubeconfig has no current context: name one of [{0}]")]
    NoContext(String),
    #[error("the kubeconfig has no context {0:?}: it has [{1}]")]
    UnknownContext(String, String),
    #[error("the kubeconfig's context {0:?} cannot be used: {1}")]
    Unusable(String, String),
}

/// Loads `path`, else the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's own
/// service account.
pub async fn load_kubeconfig(
    path: Option<&Path>,
    context: Option<&str>,
) -> Result<Config, ConfigError> {
    let files = path.map_or_else(default_files, |path| vec![path.to_owned()]);
    if files.is_empty() {
        return Config::incluster().map_err(|_| ConfigError::Missing);
    }
    let mut merged = Kubeconfig::default();
    for file in files {
        merged = match Kubeconfig::read_from(&file).and_then(|next| merged.merge(next)) {
            Ok(merged) => merged,
            Err(KubeconfigError::ReadConfig(error, _)) => {
                return Err(ConfigError::Unreadable(file, error));
            }
            Err(_) => return Err(ConfigError::Malformed(file)),
        };
    }
    let names = merged
        .contexts
        .iter()
        .map(|named| format!("{:?}", named.name))
        .collect::<Vec<_>>()
        .join(", ");
    let chosen = context
        .or(merged.current_context.as_deref())
        .filter(|name| !name.is_empty());
    let chosen = chosen
        .ok_or_else(|| ConfigError::NoContext(names.clone()))?
        .to_owned();
    if !merged.contexts.iter().any(|named| named.name == chosen) {
        return Err(ConfigError::UnknownContext(chosen, names));
    }
    let options = KubeConfigOptions {
        context: Some(chosen.clone()),
        ..KubeConfigOptions::default()
    };
    let loaded = Config::from_custom_kubeconfig(merged, &options).await;
    loaded.map_err(|error| ConfigError::Unusable(chosen, error.to_string()))
}

/// Like kubectl, passes over listed files that do not exist, unless none does.
fn default_files() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<PathBuf> = std::env::split_paths(&listed)
        .filter(|path| path != Path::new(""))
        .collect();
    if listed.is_empty() {
        let home = std::env::home_dir().map(|home| home.join(".kube/config"));
        return home.into_iter().filter(|path| path.exists()).collect();
    }
    let existing: Vec<PathBuf> = listed
        .iter()
        .filter(|path| path.exists())
        .cloned()
        .collect();
    if existing.is_empty() {
        listed
    } else {
        existing
    }
}
