//! Why a cluster gets nothing, or nothing more.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("being deleted")]
    Terminating,
    #[error("not matched by the cluster affinity")]
    Affinity,
    #[error("matched by no rule of staticWeightList")]
    NoWeight,
    #[error("closed to this namespace by the annotation flotilla.dev/namespaces")]
    NamespaceNotAdmitted,
    #[error("the annotation flotilla.dev/namespaces is malformed, or the namespace is missing")]
    NamespaceUndecided,
    #[error("no {0} to spread by")]
    NoGroup(String),
    #[error("named by an eviction task")]
    Evicting,
    #[error("not Ready")]
    NotReady,
    /// A toleration with a time limit does not count.
    #[error("taint {0} is not tolerated")]
    Taint(String),
    #[error("this kind and version is not served (is its CRD installed?)")]
    ApiMissing,
    #[error("{0} of its affinity group is not there")]
    AwayFromPeer(String),
    #[error("{0} of its anti-affinity group is there")]
    TakenByPeer(String),
    #[error("waiting for failback")]
    AwaitingFailback,
    #[error("this revision failed there")]
    FailedThere,
    #[error("too little free room on suitable nodes")]
    NoRoom,
    #[error("limited to {0} by replicaLimits")]
    Limited(i32),
    #[error("limited to {0} by replicaLimits, or to less by free room")]
    LimitedOrNoRoom(i32),
    #[error("not in the term of clusterAffinities in use")]
    OtherTerm,
    /// The spread constraints or the division left nothing for it.
    #[error("eligible, but not chosen")]
    NotChosen,
}
