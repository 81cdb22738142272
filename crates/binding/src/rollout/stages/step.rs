//! Takes a rollout that is under way through its stages.

use std::ops::ControlFlow::{self, Break, Continue};

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{
    Approval, ClusterRolloutState as State, OnFailure, RolloutPhase as Phase, Stage, StageState,
    Time,
};
use jiff::{SignedDuration, Timestamp};

use super::{Run, last_good};

/// A stage that loses its health this often would never finish its soak, nor miss its deadline.
const RELAPSES: i32 = 3;
/// How long the reports of members get to catch up after a restart, before a deadline counts.
const GRACE_SECONDS: i32 = 30;
/// The same before a soak ends, since a copy may have failed while no controller ran.
const SOAK_GRACE_SECONDS: i32 = 5;
/// Clusters that a message names. The rest are counted.
const NAMED: usize = 3;

/// `Break` is a stage that is not done, with when to look at it again.
type Flow = ControlFlow<Option<Timestamp>>;

impl Run<'_> {
    pub(super) fn step(&mut self) -> Option<Timestamp> {
        let (facts, last) = (self.facts, Stage::default());
        self.resume_trial();
        for index in 0..self.status.stages.len() {
            let stage = facts.policy.stages.get(index).unwrap_or(&last);
            if let Break(recheck) = self.visit(index, stage) {
                return recheck;
            }
        }
        if !self.await_a_cluster() {
            self.status.phase = Phase::Complete;
        }
        None
    }

    /// A stage that is done opens again for a cluster that has joined it, for its first pod of the
    /// revision, and for a copy that breaks while there are clusters left to spare.
    fn reopens(&self, clusters: &[usize]) -> bool {
        let (entries, members) = (&self.status.clusters, self.facts.members);
        let is_unfinished = entries.iter().any(|it| it.state == State::Pending);
        clusters.iter().any(|it| {
            entries[*it].state == State::Pending
                || (self.status.trial.is_some() && members[*it].idle.is_none())
                || (is_unfinished && members[*it].is_ready && self.has_relapsed(*it))
        })
    }

    /// A copy that has been changed since it was healthy is scaling, which is no relapse.
    fn has_relapsed(&self, cluster: usize) -> bool {
        let entry = &self.status.clusters[cluster];
        entry.state == State::Updating
            && entry.healthy_at == Some(self.facts.members[cluster].changes)
    }

    fn visit(&mut self, index: usize, stage: &Stage) -> Flow {
        let name = self.status.stages[index].name.clone();
        // It matches nothing, and skipping it would send an untried revision to the next.
        if let Some(Err(error)) = stage.target_cluster.as_ref().map(|it| it.validate()) {
            self.enter_stage(&name);
            let failure = format!(
                "Stage {name} has a malformed targetCluster, which the policy must correct: {error}."
            );
            self.stop(Phase::Halted, failure);
            return Break(None);
        }
        let members = self.facts.members.iter().enumerate();
        let clusters = members.filter(|(_, member)| member.stage == index);
        let clusters: Vec<usize> = clusters.map(|(cluster, _)| cluster).collect();
        let is_done = self.status.stages[index].state == StageState::Done;
        if clusters.is_empty() || (is_done && !self.reopens(&clusters)) {
            return Continue(());
        }
        if self.status.stage != name {
            self.enter_stage(&name);
        }
        self.deactivate_stages();
        self.status.stages[index].state = StageState::Active;
        self.work_on((index, &name), stage, &clusters)?;
        self.status.stages[index].state = StageState::Done;
        Continue(())
    }

    pub(super) fn deactivate_stages(&mut self) {
        for stage in &mut self.status.stages {
            if stage.state == StageState::Active {
                stage.state = StageState::Pending;
            }
        }
    }

    fn in_state(&self, clusters: &[usize], state: State) -> Vec<usize> {
        let clusters = clusters.iter().copied();
        clusters
            .filter(|it| self.status.clusters[*it].state == state)
            .collect()
    }

    fn work_on(&mut self, (index, name): (usize, &str), stage: &Stage, clusters: &[usize]) -> Flow {
        let requests = self.facts.requests.clone().about(self.status);
        let is_approved =
            stage.approval == Approval::Automatic || requests.approved.iter().any(|it| it == name);
        let untried = (self.why_untried(index, stage, clusters)).filter(|_| !requests.untried);
        if is_approved && !requests.paused && untried.is_none() {
            self.start(stage, clusters);
        }
        let revision = self.status.revision.clone();
        let updating = self.in_state(clusters, State::Updating);
        let has_pending = !self.in_state(clusters, State::Pending).is_empty();
        if requests.paused && (has_pending || !updating.is_empty()) {
            (self.status.waiting_since, self.status.soaking_since) = (None, None);
            let message = format!(
                "Revision {revision} is paused in stage {name}, until `{}`.",
                self.command("resume")
            );
            self.say(Phase::Paused, message);
            return Break(None);
        }
        if !updating.is_empty() {
            return Break(self.await_health(name, &updating));
        }
        self.status.waiting_since = None;
        if has_pending {
            match untried {
                Some(why) => self.hold_untried(&why),
                None => {
                    let approve = self.command("approve");
                    let message =
                        format!("Stage {name} waits for `{approve}` of revision {revision}.");
                    self.say(Phase::AwaitingApproval, message);
                }
            }
            return Break(None);
        }
        if self.status.trial.is_some() && self.are_idle(clusters) {
            // Its soak begins with its first pod.
            self.status.soaking_since = None;
            return Continue(());
        }
        self.soak(name, stage)?;
        self.status.trial = None;
        Continue(())
    }

    /// Sends the revision to as many clusters as may be updating. Those that a superseded revision
    /// has left unhealthy go first, and those that are not Ready last.
    fn start(&mut self, stage: &Stage, clusters: &[usize]) {
        let limit = stage.max_concurrent.and_then(|it| usize::try_from(it).ok());
        let updating = self.in_state(clusters, State::Updating).len();
        let mut pending = self.in_state(clusters, State::Pending);
        pending.sort_by_key(|cluster| {
            let (entry, member) = (
                &self.status.clusters[*cluster],
                &self.facts.members[*cluster],
            );
            let is_stranded =
                member.ailment.is_some() && entry.revision != last_good(self.status, entry);
            (!is_stranded, !member.is_ready || member.is_suspended)
        });
        pending.truncate(limit.unwrap_or(usize::MAX).saturating_sub(updating));
        for cluster in pending {
            self.send(cluster, self.status.revision.clone(), State::Updating);
            (self.status.waiting_since, self.status.soaking_since) = (None, None);
        }
    }

    fn await_health(&mut self, name: &str, updating: &[usize]) -> Option<Timestamp> {
        let facts = self.facts;
        let causes = self.causes(updating);
        let has_relapsed = updating.iter().any(|it| self.has_relapsed(*it));
        if has_relapsed && self.status.soaking_since.take().is_some() {
            self.status.relapses = self.status.relapses.saturating_add(1);
        }
        if self.status.relapses >= RELAPSES {
            self.fail(
                name,
                &format!("it lost its health {RELAPSES} times ({causes})"),
            );
            return None;
        }
        let revision = &self.status.revision;
        let message = format!("Stage {name} is updating to revision {revision} ({causes}).");
        self.say(Phase::Progressing, message);
        if updating.iter().all(|it| facts.members[*it].is_suspended) {
            self.status.waiting_since = None;
            return None;
        }
        let seconds = facts.policy.progress_deadline();
        let since = self
            .status
            .waiting_since
            .get_or_insert(rounded_up(facts.now));
        let deadline =
            after(since.0, seconds).max(after(facts.started, seconds.min(GRACE_SECONDS)));
        if facts.now < deadline {
            return Some(deadline);
        }
        self.fail(
            name,
            &format!("it was not healthy within {seconds} s ({causes})"),
        );
        None
    }

    fn soak(&mut self, name: &str, stage: &Stage) -> Flow {
        let now = self.facts.now;
        let since = self.status.soaking_since.get_or_insert(rounded_up(now));
        let end = after(since.0, stage.soak_seconds);
        let grace = stage.soak_seconds.min(SOAK_GRACE_SECONDS);
        let verdict = end.max(after(self.facts.started, grace));
        if stage.soak_seconds <= 0 || now >= verdict {
            return Continue(());
        }
        let revision = &self.status.revision;
        let message =
            format!("Stage {name} is healthy at revision {revision}, and soaks until {end}.");
        self.say(Phase::Soaking, message);
        Break(Some(verdict))
    }

    pub(super) fn fail(&mut self, name: &str, why: &str) {
        let (phase, consequence) = match self.facts.policy.on_failure {
            OnFailure::Rollback if self.facts.can_go_back => (
                Phase::RolledBack,
                format!("The clusters return to {}", self.status.stable_revision),
            ),
            _ => (Phase::Halted, "It goes no further".to_owned()),
        };
        let failure = format!(
            "Revision {} failed in stage {name}: {why}. {consequence}.",
            self.status.revision
        );
        self.stop(phase, failure);
    }

    fn causes(&self, clusters: &[usize]) -> String {
        let entries = clusters.iter().map(|it| &self.status.clusters[*it]);
        let named = entries
            .take(NAMED)
            .map(|it| format!("{}: {}", it.name, it.message));
        let more = (clusters.len() > NAMED).then(|| format!("and {} more", clusters.len() - NAMED));
        named.chain(more).collect::<Vec<_>>().join("; ")
    }
}

/// The hub keeps whole seconds, and rounding down would cut a wait short.
fn rounded_up(moment: Timestamp) -> Time {
    whole_seconds(after(moment, i32::from(moment.subsec_nanosecond() > 0)))
}

fn after(moment: Timestamp, seconds: i32) -> Timestamp {
    let later = moment.checked_add(SignedDuration::from_secs(seconds.into()));
    later.unwrap_or(Timestamp::MAX)
}
