//! The rules of a rollout, as a function from its status and the facts to its next status.
//!
//! To these rules a revision is only a name, and a cluster only its [`ClusterFacts`].

mod facts;
mod run;
mod step;
mod untried;

use flotilla_api::{RolloutPhase as Phase, RolloutStatus};
use jiff::Timestamp;

pub(crate) use self::facts::{ClusterFacts, Facts, NOT_HEALTHY, stage_of};
use self::run::Run;

/// Moves the status on as far as the facts allow. Returns when the passing of time will matter.
pub(crate) fn advance(status: &mut RolloutStatus, facts: &Facts<'_>) -> Option<Timestamp> {
    let requests = facts.requests.clone().about(status);
    let may_begin = requests.retry || !facts.repeats_a_failure;
    let newer = (facts.latest).filter(|latest| *latest != status.revision && may_begin);
    if newer.is_some() && status.stable_revision.is_empty() && facts.has_run {
        status.stable_revision = status.revision.clone();
    }
    let had_failed = status.phase.has_failed();
    let emptied = untried::emptied_stage(status, facts).filter(|_| newer.is_none());
    let mut run = Run { status, facts };
    run.list_stages();
    run.list_clusters();
    if let Some(name) = emptied {
        run.fail_emptied(name);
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
    let is_under_way = run.status.phase.is_under_way();
    let recheck = is_under_way.then(|| step::through_the_stages(&mut run));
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
