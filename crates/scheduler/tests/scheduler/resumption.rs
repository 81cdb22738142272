//! A workload with data that starts again.

use serde_json::{Value, json};

use crate::world::*;

/// One replica whose data is in `B`, where the scheduler would otherwise choose `A`.
fn returning(placement: Value) -> World {
    let mut world = World::new(1, placement, "A80 B1 C1");
    world.inputs.template.mounts_claim = true;
    world.clone().check("A1");
    world.inputs.former_shares = vec![typed(json!({"name": "B", "replicas": 1}))];
    world
}

/// Decides once with the former shares, which are not read again, and once more without.
#[track_caller]
fn check(world: &mut World, expected: &str) {
    let outcome = flotilla_scheduler::decide(&world.inputs);
    assert_eq!(shares(&outcome), expected);
    *world.binding() = outcome.applied_to(&world.inputs.binding);
    world.inputs.former_shares.clear();
    world.check(expected);
}

#[test]
fn it_starts_where_its_data_is_under_every_strategy() {
    for placement in [
        weighted(&[("A", 1), ("B", 1)]),
        dynamic(),
        aggregated(),
        spread(json!({}), &[("cluster", 1, 1)]),
        terms(json!({}), &["A", "B"]),
    ] {
        check(&mut returning(placement), "B1");
    }
}

#[test]
fn a_cordon_an_outage_or_a_lack_of_room_does_not_part_it_from_its_data() {
    check(returning(aggregated()).taint("B", "NoSchedule"), "B1");
    check(returning(aggregated()).ready("B", false), "B1");
    check(returning(aggregated()).free("B0"), "B1");
    let mut at_zero = returning(aggregated());
    let idle = typed(json!({"name": "A"}));
    at_zero.inputs.former_shares.insert(0, idle);
    check(at_zero.running("A0 B0"), "A0 B1");
}

#[test]
fn it_does_not_return_to_a_cluster_that_is_drained_or_that_the_policy_leaves_out() {
    check(returning(aggregated()).taint("B", "NoExecute"), "A1");
    let mut elsewhere = returning(weighted(&[("A", 1)]));
    assert_eq!(
        flotilla_scheduler::decide(&elsewhere.inputs).abandoned,
        ["B"]
    );
    check(&mut elsewhere, "A1");
}
