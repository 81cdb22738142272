//! Why a join fails.

use flotilla_api::SelectorError;
use flotilla_api::names::{CLUSTER_NAMESPACE, InvalidClusterName};
use flotilla_runtime::Failure;

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Name(#[from] InvalidClusterName),
    #[error(
        "{0:?} cannot be a provider, region or zone: use up to 63 letters, digits, '-', '_' or '.'"
    )]
    Location(String),
    #[error(transparent)]
    Label(#[from] SelectorError),
    #[error("the member's address must be a URL such as https://host:6443, with no user or query")]
    Endpoint,
    #[error(
        "the proxy must be a URL such as http://host:3128, https://host or socks5://user:password@host:1080"
    )]
    Proxy,
    #[error("{0} leads to another cluster than the member's kubeconfig does: check the address")]
    ElsewhereAt(String),
    #[error(
        "the member's kubeconfig leads to the hub itself, which cannot be a member: check --cluster-kubeconfig and --cluster-context"
    )]
    IsTheHub,
    #[error("the name {0} is taken by another cluster: choose another, or unjoin that one first")]
    NameTaken(String),
    #[error("this cluster has already joined as {0}: use that name, or unjoin it first")]
    OtherName(String),
    #[error("Cluster {0} is being deleted: join again once it is gone")]
    Leaving(String),
    #[error(
        "Secret {CLUSTER_NAMESPACE}/{name} holds the credentials of Cluster {owner}: choose another name"
    )]
    SecretTaken { name: String, owner: String },
    #[error(
        "the member issued no token for its service account: its kube-controller-manager must run the serviceaccount-token controller"
    )]
    NoToken,
    #[error("cannot {action}: {failure}")]
    Request { action: String, failure: Failure },
    #[error("{cause}; these could not be removed again, so delete them or join again: {}", objects.join(", "))]
    LeftBehind {
        cause: Box<JoinError>,
        objects: Vec<String>,
    },
}

impl JoinError {
    pub(super) fn during(action: impl Into<String>) -> impl FnOnce(Failure) -> Self {
        |failure| Self::Request {
            action: action.into(),
            failure,
        }
    }
}
