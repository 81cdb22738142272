//! A stage that ran no pod has proved nothing, so a revision goes no further until one has.

use flotilla_api::{ClusterRolloutState as State, RolloutPhase as Phase, Stage, TrialState};

use super::Run;

/// Clusters that a message names for one stage.
const NAMED: usize = 3;

impl Run<'_> {
    /// Each step finds anew whether the trial is what it waits for.
    pub(super) fn resume_trial(&mut self) {
        let is_due = self.status.trial.is_some() && !self.facts.is_led;
        self.status.trial = is_due.then_some(TrialState::Pending);
    }

    pub(super) fn are_idle(&self, clusters: &[usize]) -> bool {
        (clusters.iter()).all(|it| self.facts.members[*it].idle.is_some())
    }

    /// What keeps a stage from sending the revision to more of its clusters, for want of a trial.
    pub(super) fn why_untried(
        &self,
        index: usize,
        stage: &Stage,
        clusters: &[usize],
    ) -> Option<String> {
        self.status.trial?;
        // Stages for clusters that this fleet lacks leave the trial to the next, unless it is the last.
        let is_last = self.facts.members.iter().all(|it| it.stage <= index);
        if index > 0 && (is_last || index > self.facts.vacant_stages) {
            let earlier: Vec<_> = (0..index).map(|it| self.idleness(it)).collect();
            return Some(earlier.join("; "));
        }
        let limit = usize::try_from(stage.max_concurrent?).ok()?;
        let pending =
            (clusters.iter()).filter(|it| self.status.clusters[**it].state == State::Pending);
        let has_sent_enough = clusters.len() - pending.count() >= limit;
        (has_sent_enough && self.are_idle(clusters)).then(|| self.idleness(index))
    }

    fn idleness(&self, stage: usize) -> String {
        let name = &self.status.stages[stage].name;
        let members = self.facts.members.iter().filter(|it| it.stage == stage);
        let causes: Vec<_> = (members.filter_map(|it| Some(format!("{} {}", it.name, it.idle?))))
            .take(NAMED)
            .collect();
        match causes.join(", ").as_str() {
            "" => format!("stage {name} has no cluster with a share of it"),
            causes => format!("stage {name} ran no pod, as {causes}"),
        }
    }

    /// With no cluster at all, a revision would pass for the last good one.
    pub(super) fn await_a_cluster(&mut self) -> bool {
        let is_waived = self.facts.requests.clone().about(self.status).untried;
        let waits = self.facts.members.is_empty() && self.status.trial.is_some() && !is_waived;
        if waits {
            self.hold_untried("it is placed in no cluster");
        }
        waits
    }

    pub(super) fn hold_untried(&mut self, why: &str) {
        let (revision, approve) = (&self.status.revision, self.command("approve"));
        self.status.message = format!(
            "Revision {revision} has not been tried: {why}. It goes on once it has run there, or untried with `{approve}`."
        );
        (self.status.phase, self.status.trial) =
            (Phase::AwaitingApproval, Some(TrialState::Missed));
    }
}
