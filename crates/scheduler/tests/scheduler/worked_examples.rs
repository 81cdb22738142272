//! Divisions worked out by Karmada's rules. A row that Flotilla answers differently says so.

use flotilla_api::{ScheduleFailure, apportion};
use serde_json::{Value, json};

use crate::world::*;

/// Row, placement, replicas, free room, current shares, and the result or the reason of a failure.
type Row = (u32, Value, i32, &'static str, &'static str, &'static str);

#[rustfmt::skip]
fn rows() -> Vec<Row> {
    let overflow = || with(dynamic(), "clusterAffinities", json!([{
        "affinityName": "own", "clusterNames": ["A", "B"],
        "overflowAffinities": [{"affinityName": "rented", "clusterNames": ["C"]}],
    }]));
    let abc = "A0 B0 C0";
    vec![
        (1, weighted(&[("A", 1), ("B", 2)]), 9, abc, "", "A3 B6"),
        (2, weighted(&[("A", 1), ("B", 3)]), 9, abc, "", "A2 B7"),
        (3, even(), 7, abc, "", "A3 B2 C2"),
        (4, weighted(&[("A", 1), ("B", 1), ("C", 1)]), 1, abc, "", "A1"),
        (5, weighted(&[("A", 3), ("B", 1)]), 2, abc, "", "A1 B1"),
        (6, weighted(&[("A", 3), ("B", 1)]), 6, abc, "", "A4 B2"),
        (7, weighted(&[("A", 10), ("B", 1), ("C", 1)]), 4, abc, "", "A4"),
        (8, weighted(&[("A", 2), ("B", 1), ("C", 1)]), 7, abc, "", "A3 B2 C2"),
        (8, weighted(&[("A", 2), ("B", 1), ("C", 1)]), 8, abc, "A3 B2 C2", "A4 B2 C2"),
        (9, weighted(&[("A", 2), ("A", 5), ("B", 1), ("C", 1)]), 5, abc, "", "A3 B1 C1"),
        (10, weighted(&[("A", 3), ("B", 1)]), 8, abc, "", "A6 B2"),
        // Karmada gives A2 B2 C2: clusters that the weights never mention.
        (11, weighted(&[("D", 1)]), 6, abc, "", "NoClusterFit"),
        (12, dynamic(), 12, "A6 B12 C18", "", "A2 B4 C6"),
        (13, dynamic(), 10, "A4 B5", "", "Unschedulable"),
        (14, dynamic(), 10, "A2 B8 C10", "A4 B2", "A4 B4 C2"),
        (15, dynamic(), 5, abc, "A2 B4 C6", "A1 B2 C2"),
        (16, dynamic(), 6, "A2 B8 C100", "A4 B2", "A4 B2"),
        (19, aggregated(), 8, "A6 B12 C18", "", "C8"),
        (20, aggregated(), 24, "A6 B12 C18", "", "B10 C14"),
        (21, aggregated(), 7, "A4 B20", "A4", "A7"),
        (22, aggregated(), 10, "A4 B20", "A4", "A5 B5"),
        // Karmada gives C9, and deletes the copy in B. Scaling never deletes.
        (23, aggregated(), 9, abc, "B10 C14", "B0 C9"),
        (24, overflow(), 10, "A4 B2 C20", "", "A4 B2 C4"),
        (25, overflow(), 7, "A0 B0 C16", "A4 B2 C4", "A4 B2 C1"),
        (26, spread(json!({}), &[("cluster", 2, 2)]), 3, "A5 B9 C7", "", "B3 C3"),
        (26, spread(json!({}), &[("cluster", 2, 2)]), 3, "A5 B9 C7", "A3", "A3 B3"),
        (27, spread(dynamic(), &[("cluster", 1, 2)]), 10, "A1 B0 C20", "A3 B2", "A3 C7"),
        (29, weighted(&[("A", 2), ("B", 1)]), 3, abc, "", "A2 B1"),
    ]
}

#[test]
fn the_table_holds() {
    for (row, placement, replicas, free, current, expected) in rows() {
        let outcome = World::new(replicas, placement, free)
            .running(current)
            .decide();
        let failure = outcome.decision.failure.as_ref();
        let result = failure.map_or_else(
            || shares(&outcome),
            |it| flotilla_api::Reason::from(it.reason).to_string(),
        );
        assert_eq!(result, expected, "row {row}");
    }
}

#[test]
fn rows_3_and_4_break_ties_the_other_way_for_an_odd_uid() {
    for (replicas, expected) in [(7, "A2 B2 C3"), (1, "C1")] {
        let mut world = World::new(replicas, even(), "A0 B0 C0");
        world.binding().spec.resource.uid = DESCENDING.into();
        world.check(expected);
    }
}

#[test]
fn row_17_a_fresh_pass_weighs_by_capacity() {
    World::new(6, dynamic(), "A2 B8 C14")
        .running("A4 B2")
        .rebalance()
        .check("A1 B2 C3");
}

#[test]
fn row_18_an_evicted_share_goes_by_free_room() {
    World::new(9, dynamic(), "A0 B10 C20")
        .running("A3 B3 C3")
        .taint("A", "NoExecute")
        .check("B4 C5");
}

/// Karmada deletes the copy in B.
#[test]
fn row_27_reached_by_scaling_keeps_the_displaced_copy_at_zero() {
    let mut world = World::new(5, spread(dynamic(), &[("cluster", 1, 2)]), "A1 B0 C20");
    world.running("A3 B2").check("A3 B2");
    world.scale(10).check("A3 B0 C7");
}

#[test]
fn row_28_takes_the_best_regions_and_then_the_best_clusters() {
    let placement = spread(json!({}), &[("region", 2, 2), ("cluster", 2, 3)]);
    World::new(3, placement, "A9 B8 C7 D2 E6")
        .regions(&["ABE", "C", "D"])
        .check("A3 B3 C3");
}

#[test]
fn row_29_divides_completions_by_the_shares() {
    assert_eq!(apportion(10, &[2, 1], &ASCENDING.into()), [7, 3]);
}

fn check_room(world: &mut World, room: i32) {
    world.set(
        "replicaRequirements",
        json!({"resourceRequest": {"cpu": "500m", "memory": "2Gi"}}),
    );
    world
        .scale(room + 1)
        .check_fails("", ScheduleFailure::Unschedulable);
    world.scale(room).check(&format!("A{room}"));
}

#[test]
fn row_30_estimates_from_the_summary_where_no_nodes_are_published() {
    let mut world = World::new(0, dynamic(), "A0");
    let status = world.cluster("A").status.get_or_insert_default();
    status.flotilla = None;
    status.resource_summary = typed(json!({
        "allocatable": {"cpu": "12", "memory": "48Gi", "pods": "200"},
        "allocated": {"cpu": "2", "memory": "4Gi", "pods": "1"},
        "allocating": {"cpu": "1", "memory": "2Gi", "pods": "1"},
    }));
    check_room(&mut world, 18);
}

/// Karmada gives 8, since it rounds each node down to a grade.
#[test]
fn row_31_counts_what_fits_on_each_node() {
    let mut world = World::new(0, dynamic(), "A0");
    world.nodes(
        "A",
        json!([{"count": 2, "free": {"cpu": "7", "memory": "30Gi", "pods": "110"}}]),
    );
    check_room(&mut world, 28);
}

#[test]
fn weights_of_170_110_and_60_never_lose_a_replica_to_a_scale_up() {
    let mut world = World::new(
        1,
        weighted(&[("A", 170), ("B", 110), ("C", 60)]),
        "A0 B0 C0",
    );
    let mut before = world.decide().clusters;
    for replicas in 2..=100 {
        let after = world.scale(replicas).decide().clusters;
        for old in &before {
            assert!(
                after
                    .iter()
                    .any(|new| new.name == old.name && new.replicas >= old.replicas),
                "{replicas}: {after:?}"
            );
        }
        before = after;
    }
    world.scale(30).check("A15 B10 C5");
}
