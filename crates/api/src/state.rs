//! The one judgement of how a workload or a cluster is doing, made from its conditions.
//! `flotilla status`, `flotilla explain` and the metrics all read it.

use std::cmp::Reverse;
use std::ops::Deref;

use jiff::Timestamp;

use crate::Severity::{Degraded, Healthy, Stalled, Underway, Waiting};
use crate::conditions::{
    self, DEGRADED, DELETIONS_HELD, DELIVERING, FLAPPING, FULLY_APPLIED, HEALTHY, HUB_BEHIND,
    MOVING, NO_RESTORE_PROTECTION, READY, RENDERED, ROLLED_OUT, SCHEDULED, STALLED,
    STATUS_AGGREGATED, STRAYS, UNDERWAY, WAITING, WRITES_REFUSED,
};
use crate::{
    Cluster, Condition, Problem, Reason, ResourceBinding, RolloutPhase, Severity, names,
    rollout_command,
};

/// All that is wrong with a workload or a cluster, or has yet to happen to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// In the order in which a change meets them on its way to a member.
    pub problems: Vec<Problem>,
    /// For a workload, the problems of its copies: one of each severity, summed up over clusters.
    pub of_copies: Vec<Problem>,
}

impl State {
    /// The categories under which a workload can count as stalled.
    pub const STALL_CATEGORIES: [Reason; 10] = [
        Reason::Terminating,
        Reason::Flapping,
        Reason::Waiting,
        Reason::Suspended,
        Reason::NotScheduled,
        Reason::NotRendered,
        Reason::RolloutFailed,
        Reason::NotApplied,
        Reason::Unhealthy,
        Reason::DeletionsHeld,
    ];

    /// `other` finds a binding by namespace and name. It is asked only about what may wait behind
    /// the rollout of another workload.
    pub fn of_binding<B: Deref<Target = ResourceBinding>>(
        binding: &ResourceBinding,
        now: Timestamp,
        other: impl Fn(&str, &str) -> Option<B>,
    ) -> Self {
        if let Some(deletion) = deletion(&binding.metadata, now) {
            let problems = [deletion].into_iter().chain(waiting(binding));
            return Self {
                problems: problems.map(under(Reason::Terminating)).collect(),
                of_copies: Vec::new(),
            };
        }
        let is = |type_, status| conditions::with_status(binding.conditions(), type_, status);
        let problems = [
            is(FLAPPING, "True").map(flapping),
            waiting(binding),
            scheduling(binding, now),
            is(RENDERED, "False").map(|it| under(Reason::NotRendered)(failure(it))),
            rollout(binding),
            held_back(binding, now, &other),
            suspension(binding),
            is(STATUS_AGGREGATED, "False").map(Problem::of),
            moves(binding, now),
        ];
        let problems: Vec<Problem> = problems.into_iter().flatten().collect();
        let mut of_copies = copies(binding, now);
        if (problems.iter().chain(&of_copies)).all(|it| it.category.is_none()) {
            of_copies.extend(unexplained(binding, now));
        }
        Self {
            problems,
            of_copies,
        }
    }

    /// Problems of the severity `Healthy` are remarks.
    pub fn of_cluster(cluster: &Cluster, now: Timestamp) -> Self {
        let (name, all) = (cluster.name(), cluster.conditions());
        let readiness = match conditions::find(all, READY) {
            None => {
                let problem = Problem::new(Reason::NeverProbed, "it has never reported");
                Some(problem.lasting(created(&cluster.metadata), now))
            }
            Some(ready) => (!cluster.is_ready()).then(|| failure(ready)),
        };
        let raised = [
            (DELETIONS_HELD, Reason::DeletionsHeld),
            (HUB_BEHIND, Reason::HubBehind),
            (STRAYS, Reason::Strays),
            (NO_RESTORE_PROTECTION, Reason::NoRestoreProtection),
            (WRITES_REFUSED, Reason::WritesRefused),
        ];
        let raised = raised.into_iter().filter_map(|(type_, reason)| {
            let found = conditions::with_status(all, type_, "True")?;
            let mut problem = Problem::new(reason, &found.message).in_cluster(name);
            problem.remedy = (type_ == DELETIONS_HELD).then(|| {
                format!(
                    "See `flotilla deletions list {name}`. Then undo the change, or run `flotilla deletions confirm {name}`."
                )
            });
            Some(problem.lasting(found.last_transition_time.0, now))
        });
        // Its other reasons repeat the conditions above.
        let stopped = conditions::with_status(all, DELIVERING, "False")
            .filter(|it| matches!(Reason::of(it), Reason::Paused | Reason::NoLeader));
        let rest = [stopped.map(failure), deletion(&cluster.metadata, now)];
        let rest = rest.into_iter().flatten();
        Self {
            problems: readiness.into_iter().chain(raised).chain(rest).collect(),
            of_copies: Vec::new(),
        }
    }

    fn all(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().chain(&self.of_copies)
    }

    /// The first among the worst.
    pub fn worst(&self) -> Option<&Problem> {
        self.all().min_by_key(|it| Reverse(it.severity))
    }

    pub fn severity(&self) -> Severity {
        self.worst().map_or(Healthy, |it| it.severity)
    }

    /// The worst of the problems that have a category, where a stall is worse than any other.
    pub fn counted(&self) -> Option<&Problem> {
        let counted = self.all().filter(|it| it.category.is_some());
        counted.min_by_key(|it| Reverse((is_a_stall(it), it.severity)))
    }

    /// The category under which the workload counts as stalled, if it does.
    pub fn stall(&self) -> Option<&Reason> {
        let counted = self.counted().filter(|it| is_a_stall(it));
        counted?.category.as_ref()
    }
}

/// Scripts and alerts also rely on being told of these five, none of which ends by itself.
fn is_a_stall(problem: &Problem) -> bool {
    use Reason::{Contested, DeletionsHeld, DependencyMissing, Flapping, RolloutPaused};
    problem.severity == Stalled
        || matches!(
            problem.reason,
            Contested | DeletionsHeld | DependencyMissing | Flapping | RolloutPaused
        )
}

fn under(category: Reason) -> impl Fn(Problem) -> Problem {
    move |problem| Problem {
        category: Some(category.clone()),
        ..problem
    }
}

/// For a condition whose status alone means a stall, whoever wrote its reason.
fn failure(condition: &Condition) -> Problem {
    Problem::of(condition).with_severity(Stalled)
}

fn created(metadata: &kube::core::ObjectMeta) -> Timestamp {
    let time = metadata.creation_timestamp.as_ref();
    time.map(|it| it.0).unwrap_or_default()
}

/// The problem of any object that is being deleted.
pub fn deletion(metadata: &kube::core::ObjectMeta, now: Timestamp) -> Option<Problem> {
    let since = metadata.deletion_timestamp.as_ref()?.0;
    let finalizers = metadata.finalizers.as_deref().unwrap_or_default();
    let message = format!(
        "it is being deleted, and is held by the finalizers {}",
        finalizers.join(", ")
    );
    Some(Problem::new(Reason::Terminating, message).lasting(since, now))
}

fn flapping(condition: &Condition) -> Problem {
    under(Reason::Flapping)(Problem {
        since: condition.last_transition_time.0,
        ..Problem::new(
            Reason::Flapping,
            format!("it is flapping: {}", condition.message),
        )
    })
}

/// What the detector waits for, unless the template runs as its author expects meanwhile.
pub fn waiting(binding: &ResourceBinding) -> Option<Problem> {
    let all = binding.conditions();
    let problem = Problem::of(conditions::with_status(all, WAITING, "True")?);
    let release = || binding.command_to_end_vacancy();
    let counted = under(Reason::Waiting);
    Some(match problem.reason {
        _ if problem.severity == Healthy => return None,
        Reason::PriorityClassMissing => problem,
        Reason::PolicyDeleted => problem.with_remedy(format!(
            "Create the deleted policy again, or wait, or run `{}`.",
            release()
        )),
        Reason::ReservedForAdministrators => counted(problem).with_remedy(format!(
            "Select it in a ClusterPropagationPolicy, or run `{}`.",
            release()
        )),
        // A member may have an object of its own that the hub lacks.
        Reason::DependencyMissing if conditions::is_true(all, HEALTHY) => {
            counted(problem).with_severity(Degraded)
        }
        _ => counted(problem).with_severity(Stalled),
    })
}

fn scheduling(binding: &ResourceBinding, now: Timestamp) -> Option<Problem> {
    let found = conditions::find(binding.conditions(), SCHEDULED)?;
    let mut problem = match found.status.as_str() {
        "True" => return None,
        "False" => failure(found),
        _ => Problem::new(Reason::Queued, "it has yet to be scheduled")
            .lasting(found.last_transition_time.0, now),
    };
    if problem.reason == Reason::SchedulingSuspended {
        return Some(under(Reason::Suspended)(problem));
    }
    if found.status == "False" && binding.decision().is_some_and(|it| !it.unserved.is_empty()) {
        problem.remedy = Some(Reason::KindNotServed.remedy(&binding.spec.resource.id(), None));
    }
    Some(under(Reason::NotScheduled)(problem))
}

fn rollout(binding: &ResourceBinding) -> Option<Problem> {
    let rollout = binding.rollout()?;
    let (reason, category) = match rollout.phase {
        RolloutPhase::Complete => return None,
        RolloutPhase::Progressing | RolloutPhase::Soaking => {
            (Reason::RollingOut, Reason::NotApplied)
        }
        _ if rollout.is_held_untried() => (Reason::RevisionNotTried, Reason::AwaitingApproval),
        RolloutPhase::AwaitingApproval => (Reason::AwaitingApproval, Reason::AwaitingApproval),
        RolloutPhase::Paused => (Reason::RolloutPaused, Reason::Suspended),
        RolloutPhase::Halted => (Reason::RolloutHalted, Reason::RolloutFailed),
        RolloutPhase::RolledBack => (Reason::RolledBack, Reason::RolloutFailed),
    };
    let told = conditions::find(binding.conditions(), ROLLED_OUT);
    Some(under(category)(Problem {
        since: told.map(|it| it.last_transition_time.0).unwrap_or_default(),
        ..Problem::new(reason, &rollout.message)
    }))
}

/// A dependency waits for the rollouts of the workloads that need it, and a workload waits for its
/// dependencies. So a rollout that has stopped is the cause in both.
fn held_back<B: Deref<Target = ResourceBinding>>(
    binding: &ResourceBinding,
    now: Timestamp,
    other: &impl Fn(&str, &str) -> Option<B>,
) -> Option<Problem> {
    let awaits_dependency = conditions::find(binding.conditions(), RENDERED)
        .filter(|it| it.reason == Reason::AwaitsDependency);
    let dependencies = awaits_dependency.map(|_| binding.dependencies());
    let dependencies: Vec<B> = (dependencies.iter().flatten())
        .filter_map(|it| other(&it.namespace, &names::binding(&it.id())))
        .collect();
    let followers = dependencies.iter().map(Deref::deref).chain([binding]);
    let leaders = (followers.filter(|it| is_behind(it)))
        .flat_map(|follower| &follower.spec.required_by)
        .filter_map(|parent| other(&parent.namespace, &parent.name))
        .filter(|leader| leader.spec.resource.id() != binding.spec.resource.id());
    let holds = leaders.filter_map(|leader| held_by(&leader));
    holds.min_by_key(|it| Reverse(it.severity)).or_else(|| {
        let wait = Problem::of(awaits_dependency?);
        let since = wait.since;
        Some(under(Reason::NotApplied)(wait).lasting(since, now))
    })
}

fn is_behind(binding: &ResourceBinding) -> bool {
    let rendered = conditions::find(binding.conditions(), RENDERED);
    !conditions::is_true(binding.conditions(), FULLY_APPLIED)
        || rendered.is_some_and(|it| it.reason == Reason::AwaitsRollout)
}

/// The problem of a workload's rollout, as it is told to what waits behind it.
fn held_by(leader: &ResourceBinding) -> Option<Problem> {
    let (mut problem, id) = (rollout(leader)?, leader.spec.resource.id());
    let (state, remedy) = match problem.severity {
        Stalled => {
            let history = rollout_command("history", &id);
            let remedy = format!("Fix or revert that. `{history}` lists what changed.");
            ("failed", remedy)
        }
        Waiting if problem.reason == Reason::RolloutPaused => ("is paused", problem.next_step(&id)),
        Waiting => ("awaits approval", problem.next_step(&id)),
        _ => ("is under way", problem.next_step(&id)),
    };
    problem.message = format!("held because the rollout of {id} {state}");
    Some(problem.with_remedy(remedy))
}

fn suspension(binding: &ResourceBinding) -> Option<Problem> {
    let suspension = binding.spec.suspension.as_ref()?;
    let message = "dispatching is suspended by the policy, so nothing is written there";
    let mut problem = under(Reason::Suspended)(Problem::new(Reason::Suspended, message));
    let targets = binding.spec.targets().into_iter();
    (problem.clusters).extend(targets.filter(|it| suspension.covers(it)).map(String::from));
    let applied = conditions::find(binding.conditions(), FULLY_APPLIED);
    problem.since = applied.map_or(created(&binding.metadata), |it| it.last_transition_time.0);
    (!problem.clusters.is_empty()).then_some(problem)
}

/// The copies that wait to shrink or to go.
fn moves(binding: &ResourceBinding, now: Timestamp) -> Option<Problem> {
    if let Some(held) = conditions::with_status(binding.conditions(), DELETIONS_HELD, "True") {
        let message = format!("a deletion is held in {}", held.message);
        let problem = Problem::new(Reason::DeletionsHeld, message).with_remedy(
            "Undo the change, or confirm it. `flotilla deletions list` gives the command for that.",
        );
        return Some(
            under(Reason::DeletionsHeld)(problem).lasting(held.last_transition_time.0, now),
        );
    }
    let moving = conditions::find(binding.conditions(), MOVING)?;
    let mut problem = Problem::new(
        Reason::Moving,
        format!("a move waits in {}", moving.message),
    )
    .lasting(moving.last_transition_time.0, now);
    if !conditions::is_true(binding.conditions(), FULLY_APPLIED) {
        return Some(under(Reason::NotApplied)(problem));
    }
    // Every copy that is wanted is there, so a slow move is no stall.
    problem.severity = problem.severity.min(Degraded);
    Some(problem)
}

/// The status controller has judged each copy, and written the outcome in three conditions.
fn copies(binding: &ResourceBinding, now: Timestamp) -> Vec<Problem> {
    let all = binding.conditions();
    let unmet = [
        (FULLY_APPLIED, Reason::NotApplied),
        (HEALTHY, Reason::Unhealthy),
    ];
    let unmet = (unmet.into_iter()).find(|(type_, _)| !conditions::is_true(all, type_));
    let category = unmet.map(|(_, category)| category);
    let summed_up = |(type_, severity)| {
        let found = conditions::find(all, type_)?;
        let mut problem = Problem::of(found).with_severity(severity);
        // What is degraded otherwise is a cluster that has no copy, or is to have none.
        let is_about_a_target = severity != Degraded
            || problem.reason == Reason::Contested
            || (problem.reason == Reason::ClusterNotReady && conditions::is_false(all, HEALTHY));
        problem.category = category.clone().filter(|_| is_about_a_target);
        Some(problem.lasting(found.last_transition_time.0, now))
    };
    let types = [
        (STALLED, Stalled),
        (DEGRADED, Degraded),
        (UNDERWAY, Underway),
    ];
    types.into_iter().filter_map(summed_up).collect()
}

/// For a binding that is not well and gives no cause: it has no status yet, or an older version
/// of Flotilla wrote that, or it is the second binding of its template.
fn unexplained(binding: &ResourceBinding, now: Timestamp) -> Option<Problem> {
    let (spec, all) = (&binding.spec, binding.conditions());
    let has_targets = !spec.targets().is_empty();
    let Some(applied) = conditions::find(all, FULLY_APPLIED) else {
        // A dependency that no cluster needs yet is not late. The workload that will need it is.
        let problem = Problem::new(Reason::Queued, "no controller has reported on it yet");
        return (has_targets || spec.placement.is_some())
            .then(|| under(Reason::NotApplied)(problem).lasting(created(&binding.metadata), now));
    };
    let (unmet, category) = match conditions::find(all, HEALTHY) {
        _ if applied.reason == Reason::DuplicateBinding => (applied, Reason::NotApplied),
        _ if !has_targets => return None,
        _ if applied.status != "True" => (applied, Reason::NotApplied),
        healthy => (healthy.filter(|it| it.status != "True")?, Reason::Unhealthy),
    };
    Some(under(category)(Problem::of(unmet)).lasting(unmet.last_transition_time.0, now))
}
