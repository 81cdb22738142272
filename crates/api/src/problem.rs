//! One thing that is not as it should be, in a workload, a copy or a cluster.

use jiff::Timestamp;

use crate::{Condition, ObjectId, Reason, Severity, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    /// That of the reason, unless time or circumstances have changed it.
    pub severity: Severity,
    pub message: String,
    /// The clusters that it is in, where they are known one by one.
    pub clusters: Vec<String>,
    pub since: Timestamp,
    /// The coarser reason under which `flotilla status` and the metrics count it. `None` if the
    /// workload's copies are all that its template asks for, in spite of it.
    pub category: Option<Reason>,
    /// What helps, where that is not the reason's usual remedy.
    pub remedy: Option<String>,
}

impl Problem {
    pub fn new(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        let reason = reason.into();
        Self {
            severity: reason.severity(),
            reason,
            message: message.into(),
            clusters: Vec::new(),
            since: Timestamp::default(),
            category: None,
            remedy: None,
        }
    }

    /// What a condition tells of.
    pub fn of(condition: &Condition) -> Self {
        Self {
            since: condition.last_transition_time.0,
            ..Self::new(Reason::of(condition), &condition.message)
        }
    }

    #[must_use]
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    #[must_use]
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        let remedy = Some(remedy.into());
        Self { remedy, ..self }
    }

    #[must_use]
    pub fn in_cluster(mut self, cluster: &str) -> Self {
        self.clusters.push(cluster.to_owned());
        self
    }

    /// What is under way counts as stalled once it has outlasted its reason's grace time.
    #[must_use]
    pub fn lasting(mut self, since: Timestamp, now: Timestamp) -> Self {
        if self.severity == Severity::Underway && now.duration_since(since) >= self.reason.grace() {
            self.severity = Severity::Stalled;
        }
        Self { since, ..self }
    }

    /// Its message, after the clusters that it is in.
    pub fn located(&self) -> String {
        text::in_clusters(&self.clusters, &self.message)
    }

    /// What to do about it. `object` is the template or the Cluster that has it.
    pub fn next_step(&self, object: &ObjectId) -> String {
        let grace = self.reason.grace();
        if self.severity == Severity::Underway && grace != jiff::SignedDuration::MAX {
            let grace = text::duration(grace);
            return format!("Nothing to do yet. It counts as stalled if this lasts {grace}.");
        }
        let usual = || (self.reason).remedy(object, self.clusters.first().map(String::as_str));
        self.remedy.clone().unwrap_or_else(usual)
    }
}
