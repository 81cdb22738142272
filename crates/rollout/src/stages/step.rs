//! Takes a rollout that is under way through its stages.
//!
//! Clusters are given by their index, which is the same in the status and in the facts.

use std::ops::ControlFlow::{self, Break, Continue};

use flotilla_api::conditions::whole_seconds;
use flotilla_api::time::after;
use flotilla_api::{
    Approval, ClusterRolloutState as State, FirstPodState, RolloutPhase as Phase, Stage,
    StageState, Time, text,
};
use jiff::{Timestamp, ToSpan};

use super::run::Run;
use super::untried::{self, NAMED};

/// A stage fails once it has lost its health this often. It would otherwise never finish its soak,
/// and never miss its deadline either.
const RELAPSES: i32 = 3;
/// After a restart, the members get this long to report before a deadline fails a stage.
const GRACE_SECONDS: i32 = 30;
/// And this long before a soak ends, since a copy may have failed while no controller ran.
const SOAK_GRACE_SECONDS: i32 = 5;

/// `Break` is a stage that is not done, with when to look at it again.
type Flow = ControlFlow<Option<Timestamp>>;

/// Stops at the first stage that is not done, and returns when to look at that again.
pub(super) fn through_the_stages(run: &mut Run<'_>) -> Option<Timestamp> {
    let (facts, last) = (run.facts, Stage::default());
    // Whether the rollout waits for a first pod is found out anew each time.
    let needs_a_pod = run.status.trial.is_some() && !facts.follows_a_workload;
    run.status.trial = needs_a_pod.then_some(FirstPodState::Pending);
    for index in 0..run.status.stages.len() {
        let stage = facts.policy.stages.get(index).unwrap_or(&last);
        if let Break(recheck) = visit(run, index, stage) {
            return recheck;
        }
    }
    // With no cluster at all, an untried revision would become the last good one.
    if facts.clusters.is_empty() && needs_a_pod && !run.requests().untried {
        run.hold_untried("it is placed in no cluster");
    } else {
        run.status.phase = Phase::Complete;
    }
    None
}

fn visit(run: &mut Run<'_>, index: usize, stage: &Stage) -> Flow {
    let name = run.status.stages[index].name.clone();
    // It matches nothing, and skipping it would send an untried revision to the next.
    if let Some(Err(error)) = stage.target_cluster.as_ref().map(|it| it.validate()) {
        run.enter_stage(&name);
        let failure = format!(
            "Stage {name} has a malformed targetCluster, which the policy must correct: {error}."
        );
        run.stop(Phase::Halted, failure);
        return Break(None);
    }
    let all = run.facts.clusters;
    let clusters = Vec::from_iter((0..all.len()).filter(|it| all[*it].stage == index));
    let is_done = run.status.stages[index].state == StageState::Done;
    if clusters.is_empty() || (is_done && !reopens(run, &clusters)) {
        return Continue(());
    }
    if run.status.stage != name {
        run.enter_stage(&name);
    }
    run.deactivate_stages();
    run.status.stages[index].state = StageState::Active;
    work_on(run, (index, stage), &clusters)?;
    run.status.stages[index].state = StageState::Done;
    Continue(())
}

/// A stage that is done opens again for a cluster that has joined it, for its first pod of the
/// revision, and for a copy that breaks while other clusters have yet to get the revision.
fn reopens(run: &Run<'_>, clusters: &[usize]) -> bool {
    let (entries, facts) = (&run.status.clusters, run.facts.clusters);
    let is_unfinished = entries.iter().any(|it| it.state == State::Pending);
    clusters.iter().any(|&it| {
        entries[it].state == State::Pending
            || (run.status.trial.is_some() && facts[it].no_pod.is_none())
            || (is_unfinished && facts[it].is_ready && has_relapsed(run, it))
    })
}

/// A copy that has been changed since it was healthy is scaling, which is no relapse.
fn has_relapsed(run: &Run<'_>, cluster: usize) -> bool {
    let entry = &run.status.clusters[cluster];
    entry.state == State::Updating && entry.healthy_at == Some(run.facts.clusters[cluster].changes)
}

fn in_state(run: &Run<'_>, clusters: &[usize], state: State) -> Vec<usize> {
    let is_in_it = |it: &usize| run.status.clusters[*it].state == state;
    clusters.iter().copied().filter(is_in_it).collect()
}

/// For the stage that the status names as the present one.
fn work_on(run: &mut Run<'_>, (index, stage): (usize, &Stage), clusters: &[usize]) -> Flow {
    let (requests, facts) = (run.requests(), run.facts);
    let (name, revision) = (run.status.stage.clone(), run.status.revision.clone());
    let is_approved = stage.approval == Approval::Automatic || requests.approved.contains(&name);
    let untried = untried::blocking_stages((index, stage), clusters, run.status, facts);
    let untried = untried.filter(|_| !requests.untried);
    if is_approved && !requests.paused && untried.is_none() {
        start(run, stage, clusters);
    }
    let updating = in_state(run, clusters, State::Updating);
    let has_pending = !in_state(run, clusters, State::Pending).is_empty();
    if requests.paused && (has_pending || !updating.is_empty()) {
        run.stop_clocks();
        let resume = run.command("resume");
        let message = format!("Revision {revision} is paused in stage {name}, until `{resume}`.");
        run.say(Phase::Paused, message);
        return Break(None);
    }
    if !updating.is_empty() {
        return Break(await_health(run, &updating));
    }
    run.status.waiting_since = None;
    if has_pending {
        if let Some(stages) = untried {
            run.hold_untried(&untried::explain(stages, run.status, facts));
        } else {
            let approve = run.command("approve");
            let message = format!("Stage {name} waits for `{approve}` of revision {revision}.");
            run.say(Phase::AwaitingApproval, message);
        }
        return Break(None);
    }
    if run.status.trial.is_some() && untried::ran_no_pod(clusters, facts) {
        // Its soak begins with its first pod.
        run.status.soaking_since = None;
        return Continue(());
    }
    soak(run, stage)?;
    run.status.trial = None;
    Continue(())
}

/// Sends the revision to as many clusters as may be updating. Those that a superseded revision has
/// left unhealthy go first, and those that are not Ready last.
fn start(run: &mut Run<'_>, stage: &Stage, clusters: &[usize]) {
    let limit = stage.max_concurrent.and_then(|it| usize::try_from(it).ok());
    let updating = in_state(run, clusters, State::Updating).len();
    let mut pending = in_state(run, clusters, State::Pending);
    pending.sort_by_key(|&it| {
        let (entry, facts) = (&run.status.clusters[it], &run.facts.clusters[it]);
        let is_broken = facts.unhealthy.is_some() && entry.revision != run.status.last_good(entry);
        (!is_broken, !facts.is_ready || facts.is_suspended)
    });
    pending.truncate(limit.unwrap_or(usize::MAX).saturating_sub(updating));
    for cluster in pending {
        run.send(cluster, run.status.revision.clone(), State::Updating);
        run.stop_clocks();
    }
}

/// Returns the deadline, unless the stage has failed or the deadline does not count.
fn await_health(run: &mut Run<'_>, updating: &[usize]) -> Option<Timestamp> {
    let facts = run.facts;
    let entries = updating.iter().map(|it| &run.status.clusters[*it]);
    let causes = entries.map(|it| format!("{}: {}", it.name, it.message));
    let causes = text::list_with("; ", causes, NAMED);
    let has_relapsed = updating.iter().any(|it| has_relapsed(run, *it));
    if has_relapsed && run.status.soaking_since.take().is_some() {
        run.status.relapses = run.status.relapses.saturating_add(1);
    }
    if run.status.relapses >= RELAPSES {
        run.fail(&format!("it lost its health {RELAPSES} times ({causes})"));
        return None;
    }
    let (name, revision) = (&run.status.stage, &run.status.revision);
    let message = format!("Stage {name} is updating to revision {revision} ({causes}).");
    run.say(Phase::Progressing, message);
    if updating.iter().all(|it| facts.clusters[*it].is_suspended) {
        run.status.waiting_since = None;
        return None;
    }
    let seconds = facts.policy.progress_deadline();
    let since = (run.status.waiting_since).get_or_insert(rounded_up(facts.now));
    let deadline = after(since.0, seconds.seconds())
        .max(after(facts.started, seconds.min(GRACE_SECONDS).seconds()));
    if facts.now < deadline {
        return Some(deadline);
    }
    run.fail(&format!("it was not healthy within {seconds} s ({causes})"));
    None
}

fn soak(run: &mut Run<'_>, stage: &Stage) -> Flow {
    let (now, seconds) = (run.facts.now, stage.soak_seconds);
    let since = run.status.soaking_since.get_or_insert(rounded_up(now));
    let end = after(since.0, seconds.seconds());
    let end_with_grace = end.max(after(
        run.facts.started,
        seconds.min(SOAK_GRACE_SECONDS).seconds(),
    ));
    if seconds <= 0 || now >= end_with_grace {
        return Continue(());
    }
    let (name, revision) = (&run.status.stage, &run.status.revision);
    let message = format!("Stage {name} is healthy at revision {revision}, and soaks until {end}.");
    run.say(Phase::Soaking, message);
    Break(Some(end_with_grace))
}

/// The hub keeps whole seconds, and rounding down would cut a wait short.
fn rounded_up(moment: Timestamp) -> Time {
    whole_seconds(after(
        moment,
        i32::from(moment.subsec_nanosecond() > 0).seconds(),
    ))
}
