//! Why a cluster gets nothing, or nothing more, and how many such reasons make one message.

use std::collections::BTreeMap;
use std::fmt;

const NAMES_PER_CAUSE: usize = 4;
const CAUSES_PER_MESSAGE: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    Terminating,
    Affinity,
    NoWeight,
    NamespaceNotAdmitted,
    /// The cluster's namespace selector is malformed, or the namespace is not known.
    NamespaceUndecided,
    /// It has no value for what a spread constraint groups by.
    NoGroup(String),
    Evicting,
    NotReady,
    /// It has this taint, which is not tolerated for good.
    Taint(String),
    ApiMissing,
    /// This binding of the affinity group is not there.
    AwayFromPeer(String),
    /// This binding of the anti-affinity group is there.
    TakenByPeer(String),
    AwaitingFailback,
    FailedThere,
    NoRoom,
    /// `replicaLimits` allow it no more than this.
    Limited(i32),
    LimitedOrNoRoom(i32),
    OtherTerm,
    /// It is eligible, but the spread constraints or the division left nothing for it.
    NotChosen,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminating => f.write_str("being deleted"),
            Self::Affinity => f.write_str("not matched by the cluster affinity"),
            Self::NoWeight => f.write_str("matched by no rule of staticWeightList"),
            Self::NamespaceNotAdmitted => {
                f.write_str("closed to this namespace by the annotation flotilla.dev/namespaces")
            }
            Self::NamespaceUndecided => f.write_str(
                "the annotation flotilla.dev/namespaces is malformed, or the namespace is missing",
            ),
            Self::NoGroup(what) => write!(f, "no {what} to spread by"),
            Self::Evicting => f.write_str("named by an eviction task"),
            Self::NotReady => f.write_str("not Ready"),
            Self::Taint(taint) => write!(f, "taint {taint} is not tolerated"),
            Self::ApiMissing => {
                f.write_str("this kind and version is not served (is its CRD installed?)")
            }
            Self::AwayFromPeer(peer) => write!(f, "{peer} of its affinity group is not there"),
            Self::TakenByPeer(peer) => write!(f, "{peer} of its anti-affinity group is there"),
            Self::AwaitingFailback => f.write_str("waiting for failback"),
            Self::FailedThere => f.write_str("this revision failed there"),
            Self::NoRoom => f.write_str("too little free room on suitable nodes"),
            Self::Limited(max) => write!(f, "limited to {max} by replicaLimits"),
            Self::LimitedOrNoRoom(max) => write!(
                f,
                "limited to {max} by replicaLimits, or to less by free room"
            ),
            Self::OtherTerm => f.write_str("not in the term of clusterAffinities in use"),
            Self::NotChosen => f.write_str("eligible, but not chosen"),
        }
    }
}

/// The cause for each cluster, in a message whose length does not grow with the fleet.
pub(crate) fn summarise(rejected: &[(String, Rejection)]) -> String {
    let mut causes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (cluster, rejection) in rejected {
        causes
            .entry(rejection.to_string())
            .or_default()
            .push(cluster);
    }
    by_cause(&causes)
}

/// `a, b: one cause; c: another`, the rarest cause first, since that tends to be the news.
pub(crate) fn by_cause(causes: &BTreeMap<String, Vec<&str>>) -> String {
    let mut causes: Vec<_> = causes.iter().collect();
    causes.sort_by_key(|(_, clusters)| (clusters.len(), clusters.first().copied()));
    let (shown, rest) = causes.split_at(causes.len().min(CAUSES_PER_MESSAGE));
    let mut parts: Vec<_> = shown
        .iter()
        .map(|(cause, clusters)| format!("{}: {cause}", some_of(clusters)))
        .collect();
    if !rest.is_empty() {
        let others: usize = rest.iter().map(|(_, clusters)| clusters.len()).sum();
        parts.push(format!("{others} more for other causes"));
    }
    parts.join("; ")
}

pub(crate) fn some_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<&str> = names
        .iter()
        .take(NAMES_PER_CAUSE)
        .map(AsRef::as_ref)
        .collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
