//! The changes that can be made to a rollout's status: to begin, fail, undo and complete it.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{
    ClusterRollout, ClusterRolloutState as State, FirstPodState, LAST_STAGE, OnFailure,
    RolloutOutcome, RolloutPhase as Phase, RolloutRecord, RolloutRequests, RolloutStatus,
    StageState, StageStatus, rollout_command,
};

use super::facts::{ClusterFacts, Facts, NOT_HEALTHY};

/// How many rollouts are remembered, and so how far back `undo` reaches.
const HISTORY: usize = 10;

/// A status that is being moved on. Its clusters are those of the facts, in the same order.
pub(super) struct Run<'a> {
    pub(super) status: &'a mut RolloutStatus,
    pub(super) facts: &'a Facts<'a>,
}

impl Run<'_> {
    /// Brings the stages in line with the policy and the placement, which may change at any time.
    pub(super) fn list_stages(&mut self) {
        let stages = &self.facts.policy.stages;
        let names = stages.iter().map(|stage| stage.name.as_str());
        let before = std::mem::take(&mut self.status.stages);
        for (index, name) in names.chain([LAST_STAGE]).enumerate() {
            let has_clusters = self.facts.clusters.iter().any(|it| it.stage == index);
            let known = before.iter().find(|stage| stage.name == name);
            let state = match known.map(|stage| stage.state) {
                Some(StageState::Failed) => StageState::Failed,
                _ if !has_clusters => StageState::Skipped,
                None | Some(StageState::Skipped) => StageState::Pending,
                Some(state) => state,
            };
            if index < stages.len() || state != StageState::Skipped {
                let name = name.to_owned();
                self.status.stages.push(StageStatus { name, state });
            }
        }
    }

    /// A cluster that joins starts at the last good revision, and its stage moves it on.
    pub(super) fn list_clusters(&mut self) {
        let status = &*self.status;
        let entry = |cluster: &ClusterFacts<'_>| {
            let joining = || ClusterRollout {
                name: cluster.name.to_owned(),
                revision: status.stable_revision.clone(),
                ..ClusterRollout::default()
            };
            let (known, stage) = (status.cluster(cluster.name), &status.stages[cluster.stage]);
            ClusterRollout {
                stage: stage.name.clone(),
                ..known.map_or_else(joining, Clone::clone)
            }
        };
        self.status.clusters = self.facts.clusters.iter().map(entry).collect();
    }

    /// Clusters keep what they have, a superseded revision included, until their stage comes.
    pub(super) fn begin(&mut self, revision: String, change: String) {
        let status = &mut *self.status;
        let is_first = status.stable_revision.is_empty();
        if let Some(last) = status.history.last_mut()
            && (last.outcome == RolloutOutcome::UnderWay || is_first)
        {
            last.outcome = RolloutOutcome::Superseded;
        }
        status.number = status.number.saturating_add(1);
        status.history.push(RolloutRecord {
            number: status.number,
            revision: revision.clone(),
            started_at: whole_seconds(self.facts.now),
            outcome: RolloutOutcome::UnderWay,
            change,
        });
        let forgotten = status.history.len().saturating_sub(HISTORY);
        status.history.drain(..forgotten);
        // Going back to the last good revision is a rollback, and waits for no stage.
        let is_staged = !is_first && revision != status.stable_revision;
        status.phase = match is_staged {
            true => Phase::Progressing,
            false => Phase::Complete,
        };
        status.revision = revision;
        status.trial = is_staged.then_some(FirstPodState::Pending);
        status.failure.clear();
        for stage in &mut status.stages {
            stage.state = StageState::Pending;
        }
        self.enter_stage("");
        self.list_stages();
    }

    pub(super) fn enter_stage(&mut self, name: &str) {
        name.clone_into(&mut self.status.stage);
        self.status.relapses = 0;
        self.stop_clocks();
    }

    pub(super) fn deactivate_stages(&mut self) {
        for stage in &mut self.status.stages {
            if stage.state == StageState::Active {
                stage.state = StageState::Pending;
            }
        }
    }

    /// Those of the deadline and of the soak.
    pub(super) fn stop_clocks(&mut self) {
        (self.status.waiting_since, self.status.soaking_since) = (None, None);
    }

    /// What people have asked of this very rollout.
    pub(super) fn requests(&self) -> RolloutRequests {
        self.facts.requests.clone().about(self.status)
    }

    pub(super) fn undo(&mut self, revision: String) {
        let status = &mut *self.status;
        let is_done = status.phase == Phase::RolledBack && status.stable_revision == revision;
        if is_done || !status.good_revisions().any(|good| good == revision) {
            return;
        }
        if status.stable_revision != revision {
            (status.clusters.iter_mut()).for_each(|it| it.baseline.clear());
        }
        let failure = format!(
            "Revision {} was undone, and the clusters return to {revision}.",
            status.revision
        );
        status.stable_revision = revision;
        self.stop(Phase::RolledBack, failure);
    }

    /// Fails the present stage.
    pub(super) fn fail(&mut self, why: &str) {
        let (phase, consequence) = match self.facts.policy.on_failure {
            OnFailure::Rollback if self.facts.can_go_back => (
                Phase::RolledBack,
                format!("The clusters return to {}", self.status.stable_revision),
            ),
            _ => (Phase::Halted, "It goes no further".to_owned()),
        };
        let (revision, stage) = (&self.status.revision, &self.status.stage);
        let failure = format!("Revision {revision} failed in stage {stage}: {why}. {consequence}.");
        self.stop(phase, failure);
    }

    pub(super) fn fail_emptied(&mut self, name: &str) {
        self.enter_stage(name);
        self.deactivate_stages();
        if self.status.stages.iter().all(|stage| stage.name != name) {
            let (name, state) = (name.to_owned(), StageState::Failed);
            self.status.stages.push(StageStatus { name, state });
        }
        self.fail("it lost all its clusters before it was done");
    }

    pub(super) fn hold_untried(&mut self, why: &str) {
        let (revision, approve) = (&self.status.revision, self.command("approve"));
        self.status.message = format!(
            "Revision {revision} has not been tried: {why}. It goes on once it has run there, or untried with `{approve}`."
        );
        self.status.phase = Phase::AwaitingApproval;
        self.status.trial = Some(FirstPodState::Missed);
    }

    /// A rollout that has stopped stays so, even if its clusters recover.
    pub(super) fn stop(&mut self, phase: Phase, failure: String) {
        self.stop_clocks();
        let status = &mut *self.status;
        (status.phase, status.failure, status.trial) = (phase, failure, None);
        for stage in &mut status.stages {
            if stage.name == status.stage {
                stage.state = StageState::Failed;
            }
        }
    }

    pub(super) fn command(&self, verb: &str) -> String {
        rollout_command(verb, self.facts.subject)
    }

    /// Says what a failure holds back, and what releases it.
    pub(super) fn advise(&mut self) {
        let (facts, resume) = (self.facts, self.command("resume"));
        let status = &mut *self.status;
        let holds_a_change = facts.repeats_a_failure && facts.latest != Some(&status.revision);
        if status.failure.is_empty() {
            if !holds_a_change && !facts.is_removed_from_policy {
                return;
            }
            status.failure = std::mem::take(&mut status.message);
        }
        status.message.clone_from(&status.failure);
        if holds_a_change {
            status.message += &format!(
                " A later change ({}) is held too, as it would send out what failed.",
                facts.change
            );
        }
        status.message += &if facts.is_removed_from_policy {
            format!(
                " The policy has no `rollout` now, but a revision that failed is still held. Change the template, or send it to every cluster at once with `{resume}`."
            )
        } else {
            format!(" Change the template, or try again with `{resume}`.")
        };
    }

    pub(super) fn note_health(&mut self) {
        let status = &mut *self.status;
        for (entry, cluster) in status.clusters.iter_mut().zip(self.facts.clusters) {
            let is_returning = matches!(entry.state, State::Reverting | State::Reverted);
            entry.state = match (entry.revision == status.revision, &cluster.unhealthy) {
                (true, None) => State::Updated,
                (true, Some(_)) => State::Updating,
                _ if !is_returning || status.phase != Phase::RolledBack => State::Pending,
                (false, None) => State::Reverted,
                (false, Some(_)) => entry.state,
            };
            entry.message = match entry.state {
                State::Updating | State::Reverting => cluster.unhealthy.clone().unwrap_or_default(),
                _ => String::new(),
            };
            entry.healthy_at = match entry.state {
                State::Updated => Some(cluster.changes),
                State::Updating => entry.healthy_at,
                _ => None,
            };
            let is_being_tried = status.trial.is_some() && entry.revision == status.revision;
            let sent_at = entry.sent_at.take();
            entry.sent_at =
                is_being_tried.then(|| sent_at.unwrap_or_else(|| whole_seconds(self.facts.now)));
        }
    }

    /// Drops each cluster's health from the status, so that a finished rollout costs no more writes.
    pub(super) fn complete(&mut self) {
        if !self.status.stable_revision.is_empty() || self.facts.has_run {
            self.status.stable_revision = self.status.revision.clone();
        }
        self.enter_stage("");
        let status = &mut *self.status;
        status.trial = None;
        for entry in &mut status.clusters {
            *entry = ClusterRollout {
                name: std::mem::take(&mut entry.name),
                stage: std::mem::take(&mut entry.stage),
                revision: status.revision.clone(),
                state: State::Updated,
                ..ClusterRollout::default()
            };
        }
        for stage in &mut status.stages {
            if stage.state != StageState::Skipped {
                stage.state = StageState::Done;
            }
        }
        let message = format!("Revision {} has gone to every cluster.", status.revision);
        self.say(Phase::Complete, message);
    }

    pub(super) fn send_back(&mut self) {
        for index in 0..self.status.clusters.len() {
            let revision = self.status.last_good(&self.status.clusters[index]);
            self.send(index, revision.to_owned(), State::Reverting);
        }
    }

    pub(super) fn send(&mut self, cluster: usize, revision: String, state: State) {
        let entry = &mut self.status.clusters[cluster];
        if entry.revision != revision {
            (entry.revision, entry.state, entry.healthy_at) = (revision, state, None);
            entry.message = NOT_HEALTHY.to_owned();
        }
    }

    pub(super) fn say(&mut self, phase: Phase, mut message: String) {
        let stages = self.status.stages.iter();
        let skipped = stages.filter(|stage| stage.state == StageState::Skipped);
        let skipped: Vec<_> = skipped.map(|stage| stage.name.as_str()).collect();
        if !skipped.is_empty() {
            let names = skipped.join(", ");
            message += &format!(" Skipped, with no cluster in the placement: {names}.");
        }
        (self.status.phase, self.status.message) = (phase, message);
    }

    pub(super) fn sum_up(&mut self) {
        let status = &mut *self.status;
        if let Some(last) = status.history.last_mut() {
            last.outcome = match status.phase {
                Phase::Complete => RolloutOutcome::Complete,
                Phase::Halted => RolloutOutcome::Halted,
                Phase::RolledBack => RolloutOutcome::RolledBack,
                _ => RolloutOutcome::UnderWay,
            };
        }
        let updated = (status.clusters.iter()).filter(|it| it.state == State::Updated);
        let count = format!("{}/{}", updated.count(), status.clusters.len());
        status.summary = match status.stage.as_str() {
            "" => format!("{} {count}", status.phase),
            stage => format!("{} {stage} {count}", status.phase),
        };
    }
}
