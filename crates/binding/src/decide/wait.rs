//! Why a copy does not yet go, shrink or grow, where that passes without a confirmation.
//!
//! What may take a confirmation is a [`flotilla_api::Hold`], and is written on the Work.

use std::fmt;

use flotilla_api::{DataReport, ObjectId, ResourceBinding, text};

/// Messages name this many clusters, and count the rest.
const NAMED: usize = 5;

#[derive(Clone)]
pub(crate) enum Wait<'a> {
    /// For the copies in these clusters, which are at the other end of a move.
    Others(Vec<&'a str>, Until),
    AnyHealthyCopy,
    /// The eviction task with this index keeps the copy.
    Suppressed(&'a ResourceBinding, usize),
    /// That template's copy in the same cluster uses this one.
    NeededBy(ObjectId),
    /// A claim is made only once a workload is there to use it.
    FirstUser,
    /// For the template that replaces the copy's to be placed, and to pass a dry run.
    Successor,
    /// For the copies in a Namespace.
    Contents,
    /// For the copies of the objects that a CRD defines.
    ObjectsOfItsKind,
    /// The smaller share cannot be written into the manifest.
    Manifest,
    Suspended,
    HubPaused,
    ClusterNotReady,
    /// The brake has yet to decide.
    Brake,
    /// For the member to say which data depends on the copy.
    DataAnswer,
    /// For the member to see to it that this data outlives the copy.
    DataKept(&'a DataReport),
}

#[derive(Clone, Copy)]
pub(crate) enum Until {
    Healthy,
    DryRunAccepted,
    Stopped,
    FreeOfData,
}

impl<'a> Wait<'a> {
    /// `None` if there is no cluster to wait for.
    pub(super) fn others(clusters: &[&'a str], until: Until) -> Option<Self> {
        (!clusters.is_empty()).then(|| Self::Others(clusters.to_vec(), until))
    }
}

impl fmt::Display for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Others(clusters, until) => {
                let until = match until {
                    Until::Healthy => "to be healthy",
                    Until::DryRunAccepted => "to accept a dry run",
                    Until::Stopped => "to stop first",
                    Until::FreeOfData => "to be free of data, or for a confirmation",
                };
                return write!(f, "waiting for {} {until}", text::list(clusters, NAMED));
            }
            Self::Suppressed(binding, task) => {
                let name = binding.metadata.name.as_deref().unwrap_or_default();
                let binding = match &binding.metadata.namespace {
                    Some(namespace) => format!("rb {name} -n {namespace}"),
                    None => format!("crb {name}"),
                };
                return write!(
                    f,
                    r#"purgeMode Never keeps it until its eviction task has suppressDeletion: false: `kubectl patch {binding} --type=json -p '[{{"op":"add","path":"/spec/gracefulEvictionTasks/{task}/suppressDeletion","value":false}}]'`"#
                );
            }
            Self::NeededBy(user) => return write!(f, "{user} still needs it there"),
            Self::DataKept(data) => return write!(f, "its data is being made to outlive it: {data}"),
            Self::AnyHealthyCopy => "it stays until another copy is healthy",
            Self::FirstUser => "waiting for a workload to use it",
            Self::Successor => "its successor has yet to pass a dry run",
            Self::Contents => "its contents go first",
            Self::ObjectsOfItsKind => "the copies of objects of its kind go first",
            Self::Manifest => "it keeps its replicas until its manifest can be changed",
            Self::Suspended => "dispatching is suspended",
            Self::HubPaused => "writes to members are paused: run `flotilla resume`",
            Self::ClusterNotReady => "it waits for the cluster to be Ready",
            Self::Brake => "the brake is counting what else leaves the cluster",
            Self::DataAnswer => "the cluster is being asked whether it holds data",
        })
    }
}
