//! What is said about one object. Its JSON form is a stable interface.

use flotilla_api::{Health, Reason, Severity};
use jiff::Timestamp;
use serde::{Serialize, Serializer};

/// `Display` gives the text for a terminal of 80 columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub subject: Subject,
    /// That of the worst finding.
    #[serde(serialize_with = "as_verdict")]
    pub verdict: Severity,
    /// The first line of the text, where there is a plainer one than the verdict.
    #[serde(skip)]
    pub headline: Option<String>,
    /// The worst first, and among equals the one that is earliest on the way to a member.
    pub findings: Vec<Finding>,
    /// The policy that claims a template, and those that lost it or came close.
    pub policies: Vec<PolicyMatch>,
    pub placement: Option<Placement>,
    pub dependencies: Vec<Fact>,
    pub copies: Vec<CopySummary>,
    /// The templates of a policy that are not healthy.
    pub templates: Vec<Fact>,
    pub facts: Vec<Fact>,
    pub notes: Vec<String>,
    pub observed_at: Timestamp,
}

impl Explanation {
    /// Whether it rests on a change that no controller has answered, which one may do any moment.
    pub fn awaits_a_controller(&self) -> bool {
        (self.findings.iter()).any(|it| it.reason == Reason::ControllerNotAnswering)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// JSON has four verdicts, in which what waits for a person counts as degraded.
fn as_verdict<S: Serializer>(severity: &Severity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(match severity {
        Severity::Healthy => "Healthy",
        Severity::Underway => "Progressing",
        Severity::Degraded | Severity::Waiting => "Degraded",
        Severity::Stalled => "Stalled",
    })
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(serialize_with = "as_verdict")]
    pub verdict: Severity,
    pub reason: Reason,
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
pub struct CopySummary {
    pub cluster: String,
    pub applied: bool,
    pub health: Health,
    /// Why it is not applied or not healthy, or how many of its replicas are ready.
    pub message: String,
    /// What it runs, if it is serving although it is not up to date.
    #[serde(skip)]
    pub previous_version: Option<String>,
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
