//! The rules of a rollout, as a function from its record and the facts to its next record.

mod desertion;
mod step;
mod trial;

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{
    Cluster, ClusterRollout, ClusterRolloutState as State, LAST_STAGE, ObjectId, Rollout,
    RolloutOutcome, RolloutPhase as Phase, RolloutRecord, RolloutRequests, RolloutStatus,
    StageState, StageStatus, TrialState, rollout_command,
};
use jiff::Timestamp;

/// How many rollouts are remembered, and so how far back `undo` reaches.
const HISTORY: usize = 10;
pub(super) const NOT_HEALTHY_YET: &str = "the copy is not healthy";

pub(super) struct Facts<'a> {
    pub(super) template: &'a ObjectId,
    pub(super) policy: &'a Rollout,
    /// The policy has lost its `rollout`, and only a failure keeps the record.
    pub(super) is_lifted: bool,
    /// The revision of the inputs as they are now. `None` if the hub could not keep it.
    pub(super) latest: Option<&'a str>,
    /// How that differs from the recorded revision.
    pub(super) change: String,
    /// It still has what the recorded revision failed with.
    pub(super) repeats_a_failure: bool,
    /// The hub has the last good revision.
    pub(super) can_go_back: bool,
    /// In some cluster it follows a workload, whose stages try it.
    pub(super) is_led: bool,
    /// How many stages, from the first, name no cluster of the fleet.
    pub(super) vacant_stages: usize,
    /// By name.
    pub(super) members: &'a [Member<'a>],
    /// Whether there is anything to protect. Until then, a change is part of the first placement.
    pub(super) has_run: bool,
    pub(super) requests: RolloutRequests,
    pub(super) now: Timestamp,
    /// When this process began to lead.
    pub(super) started: Timestamp,
}

/// A cluster that the rollout governs.
pub(super) struct Member<'a> {
    pub(super) name: &'a str,
    /// An index into the policy's stages, or one past them.
    pub(super) stage: usize,
    pub(super) is_ready: bool,
    pub(super) is_suspended: bool,
    /// Why it is not healthy at the revision that the record says it is due.
    pub(super) ailment: Option<String>,
    /// Why its copy has run no pod of the revision that it carries, for a kind that has pods.
    pub(super) idle: Option<&'static str>,
    /// Moves whenever its copy is changed.
    pub(super) changes: i64,
}

pub(super) fn stage_of(policy: &Rollout, cluster: &Cluster) -> usize {
    let mut affinities = policy
        .stages
        .iter()
        .map(|stage| stage.target_cluster.as_ref());
    let first = affinities.position(|affinity| affinity.is_none_or(|it| it.matches(cluster)));
    first.unwrap_or(policy.stages.len())
}

/// The revision that a rollback returns a cluster to.
pub(super) fn last_good<'a>(status: &'a RolloutStatus, entry: &'a ClusterRollout) -> &'a str {
    match entry.baseline.as_str() {
        "" => &status.stable_revision,
        baseline => baseline,
    }
}

/// Moves the record on as far as the facts allow. Returns when the passing of time will matter.
pub(super) fn advance(status: &mut RolloutStatus, facts: &Facts<'_>) -> Option<Timestamp> {
    let requests = facts.requests.clone().about(status);
    let is_due = requests.retry || !facts.repeats_a_failure;
    let newer = (facts.latest).filter(|latest| *latest != status.revision && is_due);
    if newer.is_some() && status.stable_revision.is_empty() && facts.has_run {
        status.stable_revision = status.revision.clone();
    }
    let had_failed = status.phase.has_failed();
    let deserted = desertion::deserted_stage(status, facts).filter(|_| newer.is_none());
    let mut run = Run { status, facts };
    run.list_stages();
    run.list_clusters();
    if let Some(name) = deserted {
        run.fail_deserted(&name);
    }
    match (newer, requests.undo) {
        (Some(latest), _) => run.begin(latest.to_owned(), facts.change.clone()),
        (None, Some(revision)) => run.undo(revision),
        (None, None) if requests.retry && had_failed => {
            run.begin(run.status.revision.clone(), "another try".to_owned());
        }
        (None, None) => {}
    }
    run.note_health();
    let recheck = run.status.phase.is_under_way().then(|| run.step());
    match run.status.phase {
        Phase::Complete => run.complete(),
        Phase::RolledBack => run.send_back(),
        _ => {}
    }
    if run.status.phase.has_failed() {
        run.advise();
    }
    run.sum_up();
    recheck.flatten()
}

/// A record whose clusters are the members of the facts, in the same order.
struct Run<'a> {
    status: &'a mut RolloutStatus,
    facts: &'a Facts<'a>,
}

impl Run<'_> {
    /// Follows the policy and the placement, either of which may change at any time.
    fn list_stages(&mut self) {
        let stages = &self.facts.policy.stages;
        let names = stages.iter().map(|stage| stage.name.as_str());
        let before = std::mem::take(&mut self.status.stages);
        for (index, name) in names.chain([LAST_STAGE]).enumerate() {
            let has_clusters = self.facts.members.iter().any(|it| it.stage == index);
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
    fn list_clusters(&mut self) {
        let status = &*self.status;
        let entry = |member: &Member<'_>| {
            let joining = || ClusterRollout {
                name: member.name.to_owned(),
                revision: status.stable_revision.clone(),
                ..ClusterRollout::default()
            };
            ClusterRollout {
                stage: status.stages[member.stage].name.clone(),
                ..status.cluster(member.name).cloned().unwrap_or_else(joining)
            }
        };
        self.status.clusters = self.facts.members.iter().map(entry).collect();
    }

    /// Clusters keep what they have, a superseded revision included, until their stage comes.
    fn begin(&mut self, revision: String, change: String) {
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
        status
            .history
            .drain(..status.history.len().saturating_sub(HISTORY));
        // Going back to the last good revision is a rollback, and waits for no stage.
        let is_staged = !is_first && revision != status.stable_revision;
        status.phase = if is_staged {
            Phase::Progressing
        } else {
            Phase::Complete
        };
        status.revision = revision;
        status.trial = is_staged.then_some(TrialState::Pending);
        status.failure.clear();
        for stage in &mut status.stages {
            stage.state = StageState::Pending;
        }
        self.enter_stage("");
        self.list_stages();
    }

    fn enter_stage(&mut self, name: &str) {
        let status = &mut *self.status;
        name.clone_into(&mut status.stage);
        (status.waiting_since, status.soaking_since, status.relapses) = (None, None, 0);
    }

    fn undo(&mut self, revision: String) {
        let status = &mut *self.status;
        let is_done = status.phase == Phase::RolledBack && status.stable_revision == revision;
        if is_done || !status.good_revisions().any(|good| good == revision) {
            return;
        }
        if status.stable_revision != revision {
            status
                .clusters
                .iter_mut()
                .for_each(|it| it.baseline.clear());
        }
        let failure = format!(
            "Revision {} was undone, and the clusters return to {revision}.",
            status.revision
        );
        status.stable_revision = revision;
        self.stop(Phase::RolledBack, failure);
    }

    /// A rollout that has stopped stays so, even if its clusters recover.
    fn stop(&mut self, phase: Phase, failure: String) {
        let status = &mut *self.status;
        (status.phase, status.failure, status.trial) = (phase, failure, None);
        (status.waiting_since, status.soaking_since) = (None, None);
        for stage in &mut status.stages {
            if stage.name == status.stage {
                stage.state = StageState::Failed;
            }
        }
    }

    fn command(&self, verb: &str) -> String {
        rollout_command(verb, self.facts.template)
    }

    /// Says what a failure holds back, and what releases it.
    fn advise(&mut self) {
        let (facts, resume) = (self.facts, self.command("resume"));
        let status = &mut *self.status;
        let holds_a_change = facts.repeats_a_failure && facts.latest != Some(&status.revision);
        if status.failure.is_empty() {
            if !holds_a_change && !facts.is_lifted {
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
        status.message += &if facts.is_lifted {
            format!(
                " The policy has no `rollout` now, but a revision that failed is still held. Change the template, or send it to every cluster at once with `{resume}`."
            )
        } else {
            format!(" Change the template, or try again with `{resume}`.")
        };
    }

    fn note_health(&mut self) {
        let status = &mut *self.status;
        for (entry, member) in status.clusters.iter_mut().zip(self.facts.members) {
            let is_returning = matches!(entry.state, State::Reverting | State::Reverted);
            entry.state = match (entry.revision == status.revision, &member.ailment) {
                (true, None) => State::Updated,
                (true, Some(_)) => State::Updating,
                _ if !is_returning || status.phase != Phase::RolledBack => State::Pending,
                (false, None) => State::Reverted,
                (false, Some(_)) => entry.state,
            };
            entry.message = match entry.state {
                State::Updating | State::Reverting => member.ailment.clone().unwrap_or_default(),
                _ => String::new(),
            };
            entry.healthy_at = match entry.state {
                State::Updated => Some(member.changes),
                State::Updating => entry.healthy_at,
                _ => None,
            };
            let is_on_trial = status.trial.is_some() && entry.revision == status.revision;
            let sent_at = entry.sent_at.take();
            entry.sent_at =
                is_on_trial.then(|| sent_at.unwrap_or_else(|| whole_seconds(self.facts.now)));
        }
    }

    /// Health is no longer followed here, so a finished rollout costs no more writes.
    fn complete(&mut self) {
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

    fn send_back(&mut self) {
        for index in 0..self.status.clusters.len() {
            let revision = last_good(self.status, &self.status.clusters[index]).to_owned();
            self.send(index, revision, State::Reverting);
        }
    }

    fn send(&mut self, cluster: usize, revision: String, state: State) {
        let entry = &mut self.status.clusters[cluster];
        if entry.revision != revision {
            (entry.revision, entry.state, entry.healthy_at) = (revision, state, None);
            NOT_HEALTHY_YET.clone_into(&mut entry.message);
        }
    }

    fn say(&mut self, phase: Phase, mut message: String) {
        let stages = self.status.stages.iter();
        let skipped = stages.filter(|stage| stage.state == StageState::Skipped);
        let skipped: Vec<_> = skipped.map(|stage| stage.name.as_str()).collect();
        if !skipped.is_empty() {
            let names = skipped.join(", ");
            message += &format!(" Skipped, with no cluster in the placement: {names}.");
        }
        (self.status.phase, self.status.message) = (phase, message);
    }

    fn sum_up(&mut self) {
        let status = &mut *self.status;
        if let Some(last) = status.history.last_mut() {
            last.outcome = match status.phase {
                Phase::Complete => RolloutOutcome::Complete,
                Phase::Halted => RolloutOutcome::Halted,
                Phase::RolledBack => RolloutOutcome::RolledBack,
                _ => RolloutOutcome::UnderWay,
            };
        }
        let updated = status
            .clusters
            .iter()
            .filter(|it| it.state == State::Updated);
        let count = format!("{}/{}", updated.count(), status.clusters.len());
        status.summary = match status.stage.as_str() {
            "" => format!("{} {count}", status.phase),
            stage => format!("{} {stage} {count}", status.phase),
        };
    }
}
