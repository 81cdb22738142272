//! What is wrong with one copy, or has yet to happen to it. The binding's conditions sum these up,
//! and `flotilla explain` shows them one by one.

use flotilla_api::Severity::{Degraded, Healthy, Stalled};
use flotilla_api::conditions::{self, DELETIONS_HELD, MOVING, RENDERED};
use flotilla_api::{Health, Hold, KindRules, Problem, Reason, ResourceBinding, Work};
use flotilla_interpreter::Interpreter;
use serde_json::json;

use crate::copy::{Copy, Progress};

pub const NOT_READY: &str = "the cluster is not Ready";

/// `binding` is `None` for a copy that has none.
pub fn problems_of(copy: &Copy, binding: Option<&ResourceBinding>) -> Vec<Problem> {
    let work = copy.work.as_deref();
    let problems = match copy.wanted {
        Some(_) => [work.and_then(held_share), of_target(copy, binding)],
        None => [work.and_then(|work| held_removal(copy, work)), None],
    };
    let problems = problems.into_iter().flatten();
    problems.map(|it| it.in_cluster(copy.name())).collect()
}

/// The clusters that the policy asks for, and that the scheduler could not give a copy.
pub(crate) fn of_cluster_left_out(
    name: &str,
    reason: Reason,
    binding: &ResourceBinding,
) -> Problem {
    let (kind, version) = (
        &binding.spec.resource.kind,
        &binding.spec.resource.api_version,
    );
    let message = match reason {
        Reason::KindNotServed => format!(
            "it gets no copy, as it does not serve {kind} in {version}: the CRD is missing there"
        ),
        _ => NOT_READY.to_owned(),
    };
    let problem = Problem::new(reason, message).with_severity(Degraded);
    problem.in_cluster(name)
}

fn of_target(copy: &Copy, binding: Option<&ResourceBinding>) -> Option<Problem> {
    if !copy.is_cluster_ready() {
        return Some(Problem::new(Reason::ClusterNotReady, NOT_READY));
    }
    let Some(obstacle) = copy.progress.obstacle() else {
        return of_health(copy);
    };
    let has = |type_| binding.is_some_and(|it| conditions::find(it.conditions(), type_).is_some());
    // `Waiting` is for a copy whose cause the binding gives in another condition.
    let reason = match &copy.progress {
        Progress::NoWork | Progress::EarlierRevision
            if has(MOVING) || has(DELETIONS_HELD) || binding.is_some_and(is_rendering_held) =>
        {
            Reason::Waiting
        }
        Progress::Unanswered if copy.is_pulled() => {
            let message = "its agent has yet to apply it";
            return Some(Problem::new(Reason::AgentNotAnswering, message));
        }
        Progress::NoWork | Progress::EarlierRevision | Progress::Unanswered => Reason::Queued,
        Progress::Stopped(Reason::SuspendDispatching, _) => Reason::Waiting,
        Progress::Stopped(Reason::DryRunAccepted | Reason::WouldShrink, _)
            if has(DELETIONS_HELD) =>
        {
            Reason::Waiting
        }
        // Both pass within moments for a cluster that has just come, or a new namespace.
        Progress::Stopped(Reason::AppliedFailed | Reason::ClusterNotReady, _) => Reason::NotApplied,
        Progress::Stopped(reason, _) if reason.severity() == Healthy => Reason::NotApplied,
        Progress::Stopped(reason, _) => reason.clone(),
        Progress::NotDue | Progress::Standby | Progress::Applied => Reason::Waiting,
    };
    Some(Problem::new(reason, obstacle))
}

fn is_rendering_held(binding: &ResourceBinding) -> bool {
    conditions::is_false(binding.conditions(), RENDERED) || awaits_a_change(binding)
}

/// Whether the binding controller holds back a change that leaves the template as it is.
pub(crate) fn awaits_a_change(binding: &ResourceBinding) -> bool {
    let reason = conditions::find(binding.conditions(), RENDERED).map(Reason::of);
    reason.is_some_and(|it| matches!(it, Reason::AwaitsRollout | Reason::AwaitsDependency))
}

fn of_health(copy: &Copy) -> Option<Problem> {
    if let Some(failure) = copy.current_state()?.script_failure {
        return Some(Problem::new(failure.reason, failure.message).with_severity(Stalled));
    }
    copy.diagnosis().or_else(|| match copy.report.health {
        Health::Healthy => None,
        Health::Unhealthy if has_ended(copy) => {
            Some(Problem::new(Reason::RunFailed, "it has run and failed"))
        }
        _ => Some(starting()),
    })
}

/// For a copy that is not healthy, with no cause to be found.
pub fn starting() -> Problem {
    Problem::new(
        Reason::Unhealthy,
        "it is not healthy yet, and shows no fault",
    )
}

/// A Job that has ended may have been cleaned up, and then execution has nothing to diagnose.
fn has_ended(copy: &Copy) -> bool {
    let origin = copy.work.as_ref().and_then(|work| work.origin());
    origin.is_some_and(|origin| {
        let interpreter = Interpreter::new(KindRules {
            api_version: origin.template.api_version.clone(),
            kind: origin.template.kind.clone(),
            ..KindRules::default()
        });
        interpreter.is_finished(&json!({"status": copy.report.status}))
    })
}

/// For a copy that stays, and is kept from giving up replicas.
fn held_share(work: &Work) -> Option<Problem> {
    let mark = work.mark().filter(|it| it.replicas.is_some())?;
    let holder = mark.holder(work)?;
    let message = match mark.first_ordinal {
        Some(_) => format!("it gets no edit, since {holder}; an override changes its ordinals"),
        None => format!("it keeps its replicas, since {holder}; {}", mark.reason),
    };
    Some(Problem::new(Reason::DeletionsHeld, message))
}

fn held_removal(copy: &Copy, work: &Work) -> Option<Problem> {
    let mark = work.removal()?;
    let not_ready = (!copy.is_cluster_ready()).then(|| NOT_READY.to_owned());
    let obstacle = mark.holder(work).or(not_ready)?;
    let mut message = format!(
        "a deletion is held, since {obstacle}; its copy is to go, as {}",
        mark.reason
    );
    if mark.awaits_confirmation() && mark.reason.is_indirect() {
        message.push_str("; edits of the template do not reach it meanwhile");
    }
    Some(match mark.hold {
        _ if mark.awaits_confirmation() => Problem::new(Reason::DeletionsHeld, message),
        Some(Hold::Contents) => Problem::new(Reason::DeletionsHeld, message)
            .with_severity(Degraded)
            .with_remedy(format!("See `flotilla deletions list {}`.", copy.name())),
        Some(Hold::Successor) => Problem::new(Reason::AwaitingSuccessor, message),
        _ => Problem::new(Reason::ClusterNotReady, message).with_severity(Degraded),
    })
}
