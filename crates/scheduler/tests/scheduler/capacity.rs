//! What fits on nodes, and what is reserved.

use flotilla_api::ScheduleFailure::Unschedulable;
use flotilla_api::Time;
use flotilla_scheduler::{Reservations, decide};
use serde_json::{Value, json};

use crate::world::*;

/// The most replicas that one cluster takes.
fn room(world: &World) -> i32 {
    let fits = |replicas: &i32| {
        decide(&world.clone().scale(*replicas).inputs)
            .decision
            .failure
            .is_none()
    };
    (1..100).take_while(fits).last().unwrap_or(0)
}

#[test]
fn room_is_what_fits_on_the_nodes_that_a_pod_may_use() {
    let nodes = json!([
        {"count": 2, "free": {"cpu": "1500m", "pods": "3"}, "labels": {"disk": "ssd", "cores": "8"}},
        {"count": 1, "free": {"cpu": "4", "pods": "9", "nvidia.com/gpu": "2"}, "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
    ]);
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let affine = |key: &str, operator: &str, value: &str| {
        let expression = json!({"key": key, "operator": operator, "values": [value]});
        with(
            tolerant.clone(),
            "hardNodeAffinity",
            json!({"nodeSelectorTerms": [{"matchExpressions": [expression]}]}),
        )
    };
    for (request, claim, expected) in [
        (json!({}), Value::Null, 6),
        (json!({"cpu": "1"}), Value::Null, 2),
        (json!({"cpu": "0.75"}), Value::Null, 4),
        (json!({"cpu": "2"}), Value::Null, 0),
        (json!({"cpu": "1"}), tolerant.clone(), 6),
        (json!({"nvidia.com/gpu": "1"}), tolerant.clone(), 2),
        (
            json!({"cpu": "1"}),
            json!({"nodeSelector": {"disk": "hdd"}}),
            0,
        ),
        (json!({"cpu": "1"}), affine("disk", "NotIn", "ssd"), 4),
        (json!({"cpu": "1"}), affine("cores", "Gt", "4"), 2),
        (json!({"cpu": "9Ei"}), Value::Null, 0),
    ] {
        let mut world = World::new(0, dynamic(), "A0");
        let requirements = json!({"resourceRequest": request, "nodeClaim": claim});
        world
            .nodes("A", nodes.clone())
            .set("replicaRequirements", requirements.clone());
        assert_eq!(room(&world), expected, "{requirements}");
    }
}

#[test]
fn a_scale_up_places_what_fits_and_a_move_waits_for_room() {
    let mut world = World::new(4, dynamic(), "A2 B2");
    world.check("A2 B2");
    let outcome = decide(&world.free("A1 B0").scale(9).inputs);
    assert_eq!(shares(&outcome), "A3 B2");
    assert_eq!(
        outcome.decision.failure.unwrap().message,
        "only 5 of 9 replicas are placed (A, B: too little free room on suitable nodes)"
    );
    world.scale(4).set(
        "placement",
        with(dynamic(), "clusterAffinity", json!({"exclude": ["B"]})),
    );
    world.check_fails("A2 B2", Unschedulable);
}

#[test]
fn a_workload_with_components_goes_whole_to_a_cluster_where_all_of_them_fit() {
    let part = |name: &str, replicas: i32, cpu: &str| json!({"name": name, "replicas": replicas, "replicaRequirements": {"resourceRequest": {"cpu": cpu}}});
    let mut world = World::new(0, spread(dynamic(), &[("cluster", 1, 1)]), "A6 B0");
    world.nodes(
        "B",
        json!([{"count": 20, "free": {"cpu": "2", "pods": "9"}}]),
    );
    world
        .set(
            "components",
            json!([part("leader", 1, "3"), part("worker", 4, "1")]),
        )
        .check_fails("", Unschedulable);
    world.join("C7").check("C0");
    world.free("A99 C0").check("C0");
}

#[test]
fn a_placement_is_reserved_until_the_cluster_has_published_its_pods() {
    let mut first = World::new(3, even(), "A5");
    first.check("A3");
    let room_beside = |first: &World| {
        let mut second = World::new(0, dynamic(), "A5");
        second.inputs.reservations = Reservations::of(
            [&*first.inputs.binding],
            &first.inputs.clusters,
            first.inputs.now,
        );
        room(&second)
    };
    let publish = |world: &mut World| {
        let now = Time(world.inputs.now);
        world
            .cluster("A")
            .status
            .as_mut()
            .unwrap()
            .flotilla
            .as_mut()
            .unwrap()
            .free_room_at = Some(now);
    };
    assert_eq!(room_beside(&first), 2);
    first.wait(1).scale(4).check("A4");
    assert_eq!(room_beside(&first), 1, "growth adds to what is pending");
    assert_eq!(
        room_beside(first.clone().wait(300)),
        5,
        "no reservation lasts for ever"
    );

    let mut late = first.clone();
    publish(late.wait(60));
    assert_eq!(room_beside(&late), 1, "the copy has not reported its pods");

    first.binding().status = typed(
        json!({"aggregatedStatus": [{"clusterName": "A", "applied": true, "status": {"replicas": 4}}]}),
    );
    assert_eq!(
        room_beside(first.wait(5)),
        1,
        "the figures are older than the pods"
    );
    assert_eq!(
        room_beside(first.clone().wait(20)),
        5,
        "figures that stay the same include them"
    );
    publish(&mut first);
    assert_eq!(room_beside(&first), 5);
}

#[test]
fn a_settled_binding_does_not_depend_on_capacity() {
    let regions = [("region", 1, 2), ("cluster", 1, 0)];
    for placement in [
        even(),
        dynamic(),
        aggregated(),
        spread(dynamic(), &regions),
        spread(json!({}), &regions),
        spread(json!({}), &[("cluster", 1, 1)]),
    ] {
        let mut world = World::new(3, placement.clone(), "A9 B9 C9");
        world.regions(&["AB", "C"]).decide();
        assert!(!world.decide().used_capacity, "{placement}");
    }
}
