//! What is said about one object. Its JSON form is a stable interface.

use flotilla_api::Health;
use jiff::Timestamp;
use serde::Serialize;

/// `Display` gives the text for a terminal of 80 columns.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub subject: Subject,
    /// That of the worst finding.
    pub verdict: Verdict,
    /// The worst first, and among equals the one that is earliest on the way to a member.
    pub findings: Vec<Finding>,
    /// The policy that claims a template, and those that lost it or came close.
    pub policies: Vec<PolicyMatch>,
    pub placement: Option<Placement>,
    pub dependencies: Vec<Fact>,
    pub copies: Vec<CopyState>,
    /// The templates of a policy that are not healthy.
    pub templates: Vec<Fact>,
    pub facts: Vec<Fact>,
    pub notes: Vec<String>,
    pub observed_at: Timestamp,
}

impl Explanation {
    /// Whether it rests on a change that no controller has answered, which one may do any moment.
    pub fn awaits_a_controller(&self) -> bool {
        let mut reasons = self.findings.iter().map(|it| it.reason.as_str());
        reasons.any(|reason| reason == crate::liveness::UNANSWERED)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    Healthy,
    /// Nothing is known to be wrong, and it is too early to tell.
    Progressing,
    /// It works, but not as it was asked to.
    Degraded,
    Stalled,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub verdict: Verdict,
    /// One CamelCase word, for programs.
    pub reason: String,
    /// The clusters that it is about, where they are known one by one.
    pub clusters: Vec<String>,
    pub message: String,
    pub next_step: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PolicyMatch {
    pub outcome: Outcome,
    /// Empty for a ClusterPropagationPolicy.
    pub namespace: String,
    pub name: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    Claims,
    Lost,
    NearMiss,
    NoMatch,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    /// What is placed, and by which strategy.
    pub summary: String,
    pub clusters: Vec<Choice>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    pub cluster: String,
    pub chosen: bool,
    /// Absent for a cluster that is not chosen, and for an object without replicas.
    pub replicas: Option<i32>,
    /// The arithmetic of its share, or why it has none.
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyState {
    pub cluster: String,
    pub applied: bool,
    pub health: Health,
    /// Why it is not applied or not healthy, or how many of its replicas are ready.
    pub message: String,
    /// The override policies that change it, in the order in which they do.
    pub overrides: Vec<String>,
    pub source: Source,
    /// When the report last changed, unless the member itself was read.
    pub reported_at: Option<Timestamp>,
    /// Why the member was not read, if that would have told more.
    pub unread: Option<String>,
}

/// Where the state of a copy was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Source {
    Member,
    Work,
    Binding,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fact {
    pub name: String,
    pub state: String,
}

impl Fact {
    pub(crate) fn new(name: impl ToString, state: impl ToString) -> Self {
        Self {
            name: name.to_string(),
            state: state.to_string(),
        }
    }
}
