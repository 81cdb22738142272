//! Why a kubeconfig cannot be used.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read kubeconfig {0:?}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error(
        "{0:?} is not a valid kubeconfig: check it with `kubectl config view --kubeconfig {0:?}`"
    )]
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
