//! How a binding's and a Cluster's conditions are judged.

use flotilla_api::{
    Cluster, Dependency, Placement, Reason, RequiredBy, ResourceBinding, RolloutPhase,
    RolloutStatus, Severity, State, TargetCluster, Time, conditions, names,
};
use jiff::{SignedDuration, Timestamp};

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// Sets conditions written as `Type Status Reason`.
fn say(all: &mut Vec<flotilla_api::Condition>, said: &[&str]) {
    for text in said {
        let words: Vec<&str> = text.split(' ').collect();
        let reason = Reason::from(words[2]);
        conditions::Writer::new(all, None, START).set(words[0], words[1] == "True", reason, "");
    }
}

fn state(binding: &ResourceBinding, minutes: i64) -> State {
    let now = START + SignedDuration::from_mins(minutes);
    State::of_binding(binding, now, |_, _| None::<&ResourceBinding>)
}

/// The severity, and the category of a stall, after two minutes and after ten.
#[track_caller]
fn check(said: &[&str], expected: [&str; 2]) {
    let mut binding = ResourceBinding::default();
    binding.metadata.creation_timestamp = Some(Time(START));
    binding.spec.placement = Some(Placement::default());
    binding.spec.clusters = vec![TargetCluster::default()];
    say(&mut binding.status.get_or_insert_default().conditions, said);
    let found = [2, 10].map(|minutes| {
        let state = state(&binding, minutes);
        let stall = state.stall().map(|it| format!(" {it}"));
        format!("{:?}{}", state.severity(), stall.unwrap_or_default())
    });
    assert_eq!(found, expected, "{said:?}");
}

const APPLIED: &str = "FullyApplied True FullyAppliedSuccess";
const UNAPPLIED: &str = "FullyApplied False FullyAppliedFailed";

#[test]
fn a_failure_is_a_stall_at_once() {
    let check = |said: &[&str], expected| check(said, [expected; 2]);
    check(&[APPLIED, "Healthy True Healthy"], "Healthy");
    check(&[APPLIED, "Waiting True LazyActivation"], "Healthy");
    check(&[APPLIED, "Waiting True PriorityClassMissing"], "Degraded");
    check(&[APPLIED, "Waiting True NoPolicy"], "Stalled Waiting");
    check(&[APPLIED, "Flapping True x"], "Degraded Flapping");
    check(&[APPLIED, "DeletionsHeld True x"], "Waiting DeletionsHeld");
    check(&["Scheduled False x"], "Stalled NotScheduled");
    check(
        &["Scheduled False SchedulingSuspended"],
        "Stalled Suspended",
    );
    check(&[UNAPPLIED, "Rendered False x"], "Stalled NotRendered");
    check(&[UNAPPLIED, "Stalled True Conflict"], "Stalled NotApplied");
}

#[test]
fn a_burst_that_lasts_minutes_is_under_way_until_the_grace_time_ends() {
    let late = ["Underway", "Stalled NotApplied"];
    check(&[], late);
    check(&[UNAPPLIED, "Underway True Queued"], late);
    let starting = [
        APPLIED,
        "Healthy False Unhealthy",
        "Underway True Unhealthy",
    ];
    check(&starting, ["Underway", "Stalled Unhealthy"]);
    check(&[UNAPPLIED, "Underway True Waiting"], ["Underway"; 2]);
}

#[test]
fn a_status_that_an_older_controller_wrote_is_judged_by_karmadas_conditions() {
    check(&[UNAPPLIED], ["Underway", "Stalled NotApplied"]);
    check(
        &[APPLIED, "Healthy False CrashLoop"],
        ["Stalled Unhealthy"; 2],
    );
}

#[test]
fn a_dependency_that_no_cluster_needs_yet_is_not_stalled() {
    let state = state(&ResourceBinding::default(), 1000);
    assert_eq!(state.severity(), Severity::Healthy);
}

#[test]
fn a_ready_cluster_that_no_change_reaches_is_not_healthy() {
    for (said, expected) in [
        ("Strays True NoWork", Severity::Healthy),
        ("DeletionsHeld True TooManyRemovals", Severity::Waiting),
        ("WritesRefused True DryRunRefused", Severity::Stalled),
        ("Delivering False Paused", Severity::Stalled),
    ] {
        let mut cluster = Cluster::default();
        let all = &mut cluster.status.get_or_insert_default().conditions;
        say(all, &["Ready True ClusterReady", said]);
        let severity = State::of_cluster(&cluster, START).severity();
        assert_eq!(severity, expected, "{said}");
    }
}

#[test]
fn a_workload_that_awaits_a_dependency_is_told_of_the_rollout_that_holds_it() {
    let binding = |kind: &str, name: &str, said: &[&str]| {
        let mut binding = ResourceBinding::default();
        (binding.spec.resource.kind, binding.spec.resource.name) = (kind.into(), name.into());
        binding.metadata.name = Some(names::binding(&binding.spec.resource.id()));
        say(&mut binding.status.get_or_insert_default().conditions, said);
        binding
    };
    let mut checkout = binding("Deployment", "checkout", &[]);
    checkout.status.get_or_insert_default().rollout = Some(RolloutStatus {
        phase: RolloutPhase::Halted,
        ..RolloutStatus::default()
    });
    let mut settings = binding("ConfigMap", "settings", &[UNAPPLIED]);
    settings.spec.required_by = vec![RequiredBy {
        name: "checkout-deployment".into(),
        ..RequiredBy::default()
    }];
    let mut cart = binding("Deployment", "cart", &["Rendered True AwaitsDependency"]);
    cart.set_dependencies(&[Dependency {
        kind: "ConfigMap".into(),
        name: "settings".into(),
        ..Dependency::default()
    }]);

    assert_eq!(state(&cart, 0).severity(), Severity::Underway);
    let others = [checkout, settings];
    let other =
        |_: &str, name: &str| (others.iter()).find(|it| it.metadata.name.as_deref() == Some(name));
    let state = State::of_binding(&cart, START, other);
    let held = state.worst().unwrap();
    assert_eq!(state.stall(), Some(&Reason::RolloutFailed));
    assert_eq!(
        held.message,
        "held because the rollout of Deployment checkout failed"
    );
    let next_step = held.next_step(&cart.spec.resource.id());
    assert!(
        next_step.contains("`flotilla rollout history deployment/checkout`"),
        "{next_step}"
    );
}
