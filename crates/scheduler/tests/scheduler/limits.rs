//! A minimum and a maximum for each cluster.

use flotilla_api::ScheduleFailure::{SchedulerError, Unschedulable};
use serde_json::{Value, json};

use crate::world::*;

/// Each rule is the letters of its clusters, its minimum and its maximum.
fn limit<'a>(world: &'a mut World, rules: &[(&str, i32, i32)]) -> &'a mut World {
    let rule = |(names, min, max): &(&str, i32, i32)| json!({"targetCluster": {"clusterNames": names.chars().collect::<Vec<_>>()}, "min": min, "max": max});
    let rules: Vec<_> = rules.iter().map(rule).collect();
    world.set(
        "flotilla",
        json!({"replicaLimits": rules, "onNoFit": "Remove"}),
    )
}

#[track_caller]
fn check(placement: Value, rules: &[(&str, i32, i32)], expected: &str) {
    limit(&mut World::new(12, placement, "A80 B30 C10"), rules).check(expected);
}

#[test]
fn every_dividing_strategy_keeps_within_the_limits() {
    let by_weight = || weighted(&[("A", 8), ("B", 3), ("C", 1)]);
    for placement in [by_weight(), dynamic()] {
        check(placement.clone(), &[("ABC", 1, 8)], "A8 B3 C1");
        check(placement.clone(), &[("A", 0, 4)], "A4 B6 C2");
        check(placement.clone(), &[("BC", 4, 9)], "A4 B4 C4");
        check(placement, &[("ABC", 0, 5), ("C", 3, 9)], "A5 B4 C3");
    }
    check(aggregated(), &[("A", 0, 5)], "B12");
    check(aggregated(), &[("C", 2, 2)], "A10 C2");
    check(aggregated(), &[("ABC", 1, 99)], "A10 B1 C1");
    check(json!({}), &[("ABC", 0, 1)], "A12 B12 C12");
}

#[test]
fn a_maximum_spills_into_overflow_or_the_next_term_and_a_minimum_keeps_overflow_warm() {
    let overflow = json!([{
        "affinityName": "own", "clusterNames": ["A"],
        "overflowAffinities": [{"affinityName": "rented", "clusterNames": ["B"]}],
    }]);
    let placement = with(dynamic(), "clusterAffinities", overflow);
    check(placement.clone(), &[("A", 0, 7)], "A7 B5");
    check(placement, &[("B", 2, 9)], "A10 B2");
    check(terms(even(), &["A", "BC"]), &[("A", 0, 7)], "B6 C6");
}

#[test]
fn a_spread_chooses_clusters_whose_maximums_are_enough() {
    for placement in [weighted(&[("A", 9), ("B", 1)]), dynamic(), aggregated()] {
        check(
            spread(placement, &[("cluster", 1, 1)]),
            &[("A", 0, 5)],
            "B12",
        );
    }
}

#[test]
fn editing_the_limits_moves_only_what_breaks_them() {
    let mut world = World::new(12, dynamic(), "A80 B30 C10");
    world.check("A8 B3 C1");
    limit(&mut world, &[("A", 0, 4)]).check("A4 B6 C2");
    limit(&mut world, &[("A", 0, 9)]).check("A4 B6 C2");
    limit(&mut world, &[("AC", 0, 0)]).check("A0 B12 C0");
}

#[test]
fn maximums_that_are_too_low_are_reported_and_remove_nothing() {
    for placement in [even(), dynamic()] {
        let mut world = World::new(6, placement, "A20 B20");
        world.check("A3 B3");
        for max in [2, 0] {
            let message = limit(&mut world, &[("AB", 0, max)]).check_fails("A3 B3", Unschedulable);
            let cause = format!("A, B: limited to {max} by replicaLimits");
            assert!(message.contains(&cause), "{message}");
        }
        limit(&mut world, &[("AB", 0, 4)]).check("A3 B3");
        let message = world.scale(10).check_fails("A4 B4", Unschedulable);
        assert!(message.starts_with("only 8 of 10"), "{message}");
    }
}

#[test]
fn minimums_that_are_too_high_are_reported_and_the_workload_still_scales() {
    for placement in [weighted(&[("A", 3), ("B", 1)]), dynamic()] {
        let mut world = World::new(4, placement, "A30 B10");
        world.check("A3 B1");
        assert_eq!(
            limit(&mut world, &[("AB", 3, 9)]).check_fails("A3 B1", Unschedulable),
            "replicaLimits cannot be met: below the minimum in B (the minimums add up to 6, and there are 4 replicas)"
        );
        world.scale(0).check("A0 B0");
        world.scale(2).check_fails("A1 B1", Unschedulable);
        world.scale(6).check("A3 B3");
    }
}

#[test]
fn a_minimum_that_has_no_room_or_contradicts_a_maximum_is_reported() {
    let mut world = World::new(6, dynamic(), "A30 B1");
    let message = limit(&mut world, &[("B", 2, 9)]).check_fails("A5 B1", Unschedulable);
    assert!(message.contains("in B (too little free room"), "{message}");
    world.free("B1").check("A4 B2");
    let message =
        limit(&mut world, &[("B", 2, 9), ("B", 0, 1)]).check_fails("A5 B1", Unschedulable);
    assert!(message.contains("above another's max"), "{message}");
}

#[test]
fn failover_needs_room_under_the_maximums_and_no_minimum_holds_it_back() {
    let mut world = World::new(6, even(), "A9 B9 C9");
    world.set("failover", json!({"cluster": {}}));
    limit(&mut world, &[("ABC", 2, 2)]).check("A2 B2 C2");
    let stuck = world.ready("C", false).wait(301).check("A2 B2 C2");
    assert!(stuck.decision.note.contains("no other cluster can take"));
    limit(&mut world, &[("ABC", 2, 3)]).check("A3 B3");
}

#[test]
fn a_job_that_has_begun_keeps_its_shares_when_the_limits_change() {
    let mut world = World::new(4, even(), "A9 B9");
    world.inputs.template.completions = Some(8);
    limit(&mut world, &[("A", 0, 1)]).check("A1 B3");
    world.copy("A").completions = Some(2);
    world.copy("B").completions = Some(6);
    let outcome = limit(&mut world, &[("B", 0, 1)]).check("A1 B3");
    assert!(outcome.decision.note.contains("keeps its share"));
}

#[test]
fn a_malformed_selector_holds_what_runs() {
    let mut world = World::new(2, even(), "A9 B9");
    world.check("A1 B1");
    let odd = json!({"labelSelector": {"matchLabels": {"not a key": "x"}}});
    world
        .set(
            "flotilla",
            json!({"replicaLimits": [{"targetCluster": odd, "max": 0}]}),
        )
        .check_fails("A1 B1", SchedulerError);
}
