//! What holds for every policy, fleet and history.

use flotilla_api::{Uid, apportion};
use flotilla_scheduler::{CopyPhase, Outcome, Reservations, decide};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::world::*;

const NAMES: [&str; 6] = ["A", "B", "C", "D", "E", "F"];

/// Webster's method as it is defined, one unit at a time.
fn one_by_one(total: i32, weights: &[i64], descending: bool) -> Vec<i32> {
    let mut given = vec![0; weights.len()];
    let mut order: Vec<usize> = (0..weights.len()).filter(|at| weights[*at] > 0).collect();
    if descending {
        order.reverse();
    }
    for _ in 0..total {
        let quotient = |at: usize| weights[at] as f64 / f64::from(2 * given[at] + 1);
        let best = order.iter().copied().min_by(|a, b| {
            quotient(*b)
                .total_cmp(&quotient(*a))
                .then(given[*a].cmp(&given[*b]))
        });
        if let Some(best) = best {
            given[best] += 1;
        }
    }
    given
}

fn placements() -> impl Strategy<Value = Value> {
    let by_weight = vec(1..9i64, 6)
        .prop_map(|weights| weighted(&NAMES.into_iter().zip(weights).collect::<Vec<_>>()));
    let strategy = prop_oneof![
        Just(json!({})),
        Just(even()),
        by_weight,
        Just(dynamic()),
        Just(aggregated())
    ];
    (strategy, 0..8, 1..3i64, 0..3i64).prop_map(|(placement, extra, min, slack)| match extra {
        0 => spread(placement, &[("cluster", min, min + slack)]),
        1 => spread(
            placement,
            &[("region", min, 0), ("cluster", 1, min + slack)],
        ),
        2 => spread(placement, &[("region", min, min), ("cluster", min, 0)]),
        3 => terms(placement, &["AB", "CD", "ABEF"]),
        4 => with(
            placement,
            "clusterAffinities",
            json!([{
                "affinityName": "own", "clusterNames": ["A", "B"],
                "overflowAffinities": [{"affinityName": "rented", "clusterNames": ["C", "D"]}],
            }]),
        ),
        _ => placement,
    })
}

#[derive(Clone, Debug)]
enum Step {
    Scale(i32),
    Ready(usize, bool),
    Taint(usize, &'static str),
    Untaint(usize),
    Free(usize, i32),
    Report(usize, CopyPhase),
    Edit(Value),
    Limit(Value),
    Wait(i64),
    Rebalance,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let cluster = || 0..NAMES.len();
    let step = prop_oneof![
        (0..30).prop_map(Step::Scale),
        (cluster(), any::<bool>()).prop_map(|(at, ready)| Step::Ready(at, ready)),
        (
            cluster(),
            prop_oneof![Just("NoSchedule"), Just("NoExecute")]
        )
            .prop_map(|(at, effect)| Step::Taint(at, effect)),
        cluster().prop_map(Step::Untaint),
        (cluster(), 0..20).prop_map(|(at, cpus)| Step::Free(at, cpus)),
        (
            cluster(),
            prop_oneof![Just(CopyPhase::Healthy), Just(CopyPhase::Failing)]
        )
            .prop_map(|(at, state)| Step::Report(at, state)),
        placements().prop_map(Step::Edit),
        (1..400i64).prop_map(Step::Wait),
        Just(Step::Rebalance),
    ];
    vec(step, 0..12)
}

/// At most one rule for each cluster.
fn limits() -> impl Strategy<Value = Value> {
    let bounds = (
        prop_oneof![Just(0), 0..5],
        proptest::option::weighted(0.6, 0..9),
    );
    vec(bounds, 6).prop_map(|bounds: Vec<(i32, Option<i32>)>| {
        let rule = |(name, (min, slack)): (&str, (i32, Option<i32>))| json!({"targetCluster": {"clusterNames": [name]}, "min": min, "max": slack.map(|slack| min + slack)});
        NAMES.into_iter().zip(bounds).map(rule).collect::<Value>()
    })
}

/// Histories that start with limits, and edit them on the way.
fn limited_steps() -> impl Strategy<Value = Vec<Step>> {
    (limits(), steps(), limits(), steps()).prop_map(|(first, before, second, after)| {
        let (first, second) = (vec![Step::Limit(first)], vec![Step::Limit(second)]);
        [first, before, second, after].concat()
    })
}

fn take(world: &mut World, step: &Step) {
    match step {
        Step::Scale(replicas) => world.scale(*replicas),
        Step::Ready(at, ready) => world.ready(NAMES[*at], *ready),
        Step::Taint(at, effect) => world.taint(NAMES[*at], effect),
        Step::Untaint(at) => world.untaint(NAMES[*at]),
        Step::Free(at, cpus) => world.free(&format!("{}{cpus}", NAMES[*at])),
        Step::Report(at, state) => world.report(NAMES[*at], *state),
        Step::Edit(placement) => world.set("placement", placement.clone()),
        Step::Limit(limits) => world.set("flotilla", json!({"replicaLimits": limits})),
        Step::Wait(seconds) => world.wait(*seconds),
        Step::Rebalance => world.wait(1).rebalance(),
    };
    // The controller counts a binding's own reservations in every decision.
    let inputs = &mut world.inputs;
    inputs.reservations = Reservations::of([&*inputs.binding], &inputs.clusters, inputs.now);
}

fn worlds() -> impl Strategy<Value = (i32, Value, String)> {
    let free = vec(0..20, 6).prop_map(|free| {
        NAMES
            .iter()
            .zip(free)
            .map(|(name, cpus)| format!("{name}{cpus} "))
            .collect()
    });
    (0..30, placements(), free)
}

fn world((replicas, placement, free): (i32, Value, String)) -> World {
    let mut world = World::new(replicas, placement, &free);
    world.regions(&["AB", "CDE", "F"]).set(
        "failover",
        json!({"cluster": {}, "application": {"decisionConditions": {}}}),
    );
    world
}

/// Takes the steps, and has `holds` judge each outcome in the world that it was decided in.
fn follow(mut world: World, steps: &[Step], holds: impl Fn(&World, &Outcome)) {
    for step in [Step::Wait(0)].iter().chain(steps) {
        take(&mut world, step);
        let outcome = decide(&world.inputs);
        holds(&world, &outcome);
        *world.binding() = outcome.applied_to(&world.inputs.binding);
    }
}

fn share_in(targets: &[flotilla_api::TargetCluster], name: &str) -> Option<i32> {
    targets
        .iter()
        .find(|target| target.name == name)
        .map(|target| target.replicas)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn apportioning_equals_websters_method(total in 0..300, weights in vec(0..12i64, 0..12), descending: bool) {
        let uid = Uid::from(if descending { DESCENDING } else { ASCENDING });
        prop_assert_eq!(apportion(total, &weights, &uid), one_by_one(total, &weights, descending));
    }

    #[test]
    fn the_largest_totals_and_weights_add_up(
        total in i32::MAX - 9..=i32::MAX,
        weights in vec(prop_oneof![Just(i64::MAX), Just(1), 1..i64::MAX], 1..40),
    ) {
        let shares = apportion(total, &weights, &ASCENDING.into());
        prop_assert_eq!(shares.into_iter().map(i64::from).sum::<i64>(), i64::from(total));
    }

    #[test]
    fn no_static_share_falls_as_the_total_grows(total in 0..2_000_000, weights in vec(1..1000i64, 6)) {
        let placement = weighted(&NAMES.into_iter().zip(weights).collect::<Vec<_>>());
        let mut world = World::new(total, placement, "A0 B0 C0 D0 E0 F0");
        let (before, after) = (world.decide(), world.scale(total + 1).decide());
        for name in NAMES {
            prop_assert!(share_in(&after.clusters, name) >= share_in(&before.clusters, name));
        }
    }

    #[test]
    fn divided_shares_add_up(start in worlds(), steps in steps()) {
        follow(world(start), &steps, |world, outcome| {
            let spec = &world.inputs.binding.spec;
            if outcome.decision.failure.is_none() && spec.placement.as_ref().is_some_and(|it| it.replica_scheduling.is_some()) {
                assert_eq!(outcome.clusters.iter().map(|it| it.replicas).sum::<i32>(), spec.replicas);
            }
        });
    }

    /// The brake would otherwise wait for a decision that never comes.
    #[test]
    fn a_decision_accounts_for_each_of_its_targets(start in worlds(), steps in steps()) {
        follow(world(start), &steps, |world, outcome| {
            let clusters = world.inputs.clusters.iter();
            for target in clusters.filter(|it| share_in(&outcome.clusters, it.name()).is_some()) {
                assert!(outcome.decision.accounts_for(target, &world.inputs.binding.spec, None), "{}", target.name());
            }
        });
    }

    #[test]
    fn the_order_of_clusters_does_not_matter(start in worlds(), steps in steps(), turn in 1..6usize) {
        follow(world(start), &steps, |world, outcome| {
            let mut shuffled = world.clone();
            shuffled.inputs.clusters.rotate_left(turn);
            shuffled.inputs.clusters.swap(0, 3);
            shuffled.binding().spec.clusters.reverse();
            assert_eq!(decide(&shuffled.inputs), *outcome);
        });
    }

    #[test]
    fn scheduling_again_changes_nothing(start in worlds(), steps in steps()) {
        let mut world = world(start);
        for step in [Step::Wait(0)].iter().chain(&steps) {
            take(&mut world, step);
            world.decide();
        }
    }

    #[test]
    fn a_cluster_in_trouble_gains_nothing_and_a_placed_workload_stays_somewhere(start in worlds(), steps in steps()) {
        follow(world(start), &steps, |world, outcome| {
            let before = &world.inputs.binding.spec.clusters;
            assert!(before.is_empty() || !outcome.clusters.is_empty());
            for cluster in world.inputs.clusters.iter().filter(|it| !it.is_ready() || !it.spec.taints.is_empty()) {
                assert!(share_in(&outcome.clusters, cluster.name()) <= share_in(before, cluster.name()));
            }
        });
    }

    #[test]
    fn limits_hold_unless_the_binding_says_otherwise(start in worlds(), steps in limited_steps()) {
        follow(world(start), &steps, |world, outcome| {
            let spec = &world.inputs.binding.spec;
            assert!(spec.clusters.is_empty() || !outcome.clusters.is_empty());
            if spec.placement.as_ref().is_none_or(|it| it.replica_scheduling.is_none()) {
                return;
            }
            let is_met = outcome.decision.failure.is_none();
            let total: i32 = outcome.clusters.iter().map(|it| it.replicas).sum();
            assert!(!is_met || total == spec.replicas);
            for (name, limit) in NAMES.into_iter().zip(&spec.extensions().replica_limits) {
                let share = share_in(&outcome.clusters, name).unwrap_or(0);
                let held = if is_met { 0 } else { share_in(&spec.clusters, name).unwrap_or(0) };
                assert!(limit.max.is_none_or(|max| share <= max.max(held)), "{name} is above its maximum");
                let is_usable = outcome.rejected.iter().all(|(rejected, _)| rejected != name);
                if is_met && is_usable && share > 0 {
                    assert!(Some(share) >= limit.min, "{name} is below its minimum");
                }
            }
        });
    }

    #[test]
    fn scheduling_again_changes_nothing_under_limits(start in worlds(), steps in limited_steps()) {
        let mut world = world(start);
        for step in &steps {
            take(&mut world, step);
            world.decide();
        }
    }

    #[test]
    fn limits_that_do_not_bind_change_no_first_placement(start in worlds()) {
        let mut world = world(start);
        let unlimited = decide(&world.inputs).clusters;
        take(&mut world, &Step::Limit(json!([{"min": 0, "max": 100}])));
        prop_assert_eq!(decide(&world.inputs).clusters, unlimited);
    }

    #[test]
    fn editing_limits_deletes_nothing(start in worlds(), edits in vec(limits(), 1..5)) {
        let (replicas, mut placement, free) = start;
        placement["clusterAffinities"] = json!([]);
        let steps: Vec<_> = edits.into_iter().map(Step::Limit).collect();
        follow(world((replicas, placement, free)), &steps, |world, outcome| {
            for target in &world.inputs.binding.spec.clusters {
                assert!(share_in(&outcome.clusters, &target.name).is_some(), "{} was dropped", target.name);
            }
        });
    }

    #[test]
    fn scaling_never_deletes(start in worlds(), sizes in vec(0..40, 1..6)) {
        let (replicas, mut placement, free) = start;
        // Moving on to another term is a move, whatever brings it about.
        placement["clusterAffinities"] = json!([]);
        let steps: Vec<_> = sizes.into_iter().map(Step::Scale).collect();
        follow(world((replicas, placement, free)), &steps, |world, outcome| {
            for target in &world.inputs.binding.spec.clusters {
                assert!(share_in(&outcome.clusters, &target.name).is_some(), "{} was dropped", target.name);
            }
        });
    }
}
