//! Why a copy does not yet go, shrink or grow, where that passes without a confirmation.
//!
//! What may take a confirmation is a [`flotilla_api::Hold`], and is written on the Work.

use flotilla_api::{ObjectId, text};

/// Messages name this many clusters, and count the rest.
const NAMED: usize = 5;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Wait {
    // These four name the clusters at the other end of a move.
    #[error("waiting for {0} to be healthy")]
    Healthy(String),
    #[error("waiting for {0} to accept a dry run")]
    DryRunAccepted(String),
    #[error("waiting for {0} to stop first")]
    Stopped(String),
    #[error("waiting for {0} to be free of data, or for a confirmation")]
    FreeOfData(String),
    #[error("it stays until another copy is healthy")]
    AnyHealthyCopy,
    /// With the binding as kubectl names it, and the index of the task.
    #[error(
        r#"purgeMode Never keeps it until its eviction task has suppressDeletion: false: `kubectl patch {0} --type=json -p '[{{"op":"add","path":"/spec/gracefulEvictionTasks/{1}/suppressDeletion","value":false}}]'`"#
    )]
    Suppressed(String, usize),
    #[error("{0} still needs it there")]
    NeededBy(ObjectId),
    #[error("waiting for a workload to use it")]
    FirstUser,
    #[error("its successor has yet to pass a dry run")]
    Successor,
    #[error("its contents go first")]
    Contents,
    #[error("the copies of objects of its kind go first")]
    ObjectsOfItsKind,
    #[error("it keeps its replicas until its manifest can be changed")]
    Manifest,
    #[error("dispatching is suspended")]
    Suspended,
    #[error("writes to members are paused: run `flotilla resume`")]
    HubPaused,
    #[error("it waits for the cluster to be Ready")]
    ClusterNotReady,
    #[error("the brake is counting what else leaves the cluster")]
    Brake,
    #[error("the cluster is being asked whether it holds data")]
    DataAnswer,
    #[error("its data is being made to outlive it: {0}")]
    DataKept(String),
}

impl Wait {
    /// `None` if there is no cluster to wait for.
    pub(super) fn others(clusters: &[&str], wait: fn(String) -> Self) -> Option<Self> {
        (!clusters.is_empty()).then(|| wait(text::list(clusters, NAMED)))
    }
}
