//! Filters, terms, spread constraints, groups and Jobs.

use std::sync::Arc;

use flotilla_api::ScheduleFailure::{NoClusterFit, SchedulerError, Unschedulable};
use flotilla_api::Time;
use flotilla_scheduler::{CopyPhase, Rejection};
use serde_json::{Value, json};

use crate::world::*;

fn only(names: &[&str]) -> Value {
    with(even(), "clusterAffinity", json!({"clusterNames": names}))
}

#[test]
fn every_rejected_cluster_keeps_its_reason() {
    let mut world = World::new(
        2,
        with(even(), "clusterAffinity", json!({"exclude": ["A"]})),
        "A0 B0 C0 D0 E0 F0 G0 H0",
    );
    world.ready("B", false).taint("C", "NoSchedule");
    world
        .cluster("D")
        .status
        .as_mut()
        .unwrap()
        .api_enablements
        .clear();
    world.cluster("E").metadata.deletion_timestamp = Some(Time(START));
    world.cluster("F").metadata.annotations = typed(json!({"flotilla.dev/namespaces": "team=red"}));
    world.cluster("G").metadata.annotations =
        typed(json!({"flotilla.dev/namespaces": "team=blue"}));
    world.inputs.namespace_labels = typed(json!({"team": "blue"}));
    world
        .set(
            "gracefulEvictionTasks",
            json!([{"fromCluster": "H", "producer": "person", "reason": "Upkeep"}]),
        )
        .copy("H");
    let (_, reasons): (Vec<_>, Vec<_>) = world.check("G2").rejected.into_iter().unzip();
    use Rejection::*;
    let taint = Taint("upkeep:NoSchedule".into());
    assert_eq!(
        reasons,
        [
            Affinity,
            NotReady,
            taint,
            ApiMissing,
            Terminating,
            NamespaceNotAdmitted,
            Evicting
        ]
    );
}

#[test]
fn a_typo_keeps_what_runs_and_is_named() {
    let mut world = World::new(4, only(&["A", "B"]), "A0 B0");
    world.check("A2 B2");
    assert_eq!(
        world
            .set("placement", only(&["a"]))
            .check_fails("A2 B2", NoClusterFit),
        "no cluster fits (a: named in the policy, but no such cluster has joined; A, B: not matched by the cluster affinity)"
    );
    world.scale(2).check_fails("A1 B1", NoClusterFit);
    world
        .set("flotilla", json!({"onNoFit": "Remove"}))
        .check_fails("", NoClusterFit);
}

#[test]
fn nothing_is_removed_because_the_hub_has_no_clusters() {
    let mut world = World::new(2, even(), "A0");
    world
        .set("flotilla", json!({"onNoFit": "Remove"}))
        .check("A2");
    world.inputs.clusters.clear();
    world.check_fails("A2", NoClusterFit);
}

#[test]
fn the_message_for_a_thousand_clusters_is_short() {
    let mut world = World::new(1, even(), "");
    for number in 0..1000 {
        let mut cluster = cluster_json(&format!("{number:048}"), 0);
        cluster["spec"]["taints"] =
            json!([{"key": format!("key{}", number % 50), "effect": "NoSchedule"}]);
        world.inputs.clusters.push(Arc::new(typed(cluster)));
    }
    let message = world.check_fails("", NoClusterFit);
    assert!(
        message.len() < 2048 && message.ends_with("880 more for other causes)"),
        "{message}"
    );
}

#[test]
fn a_malformed_selector_removes_nothing() {
    let mut world = World::new(2, even(), "A0");
    world
        .set("flotilla", json!({"onNoFit": "Remove"}))
        .check("A2");
    let malformed =
        json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}});
    let message = world
        .set("placement", with(even(), "clusterAffinity", malformed))
        .check_fails("A2", SchedulerError);
    assert!(message.contains("\"Near\""), "{message}");
}

#[test]
fn zero_replicas_are_placed_at_zero() {
    for (placement, expected) in [
        (json!({}), "A0 B0"),
        (even(), "A0 B0"),
        (dynamic(), "A0 B0"),
        (aggregated(), "A0"),
    ] {
        World::new(0, placement, "A4 B4").check(expected);
    }
}

#[test]
fn weights_do_not_narrow_an_object_without_replicas() {
    World::new(0, weighted(&[("A", 1)]), "A0 B0")
        .set("replicaRequirements", Value::Null)
        .check("A0 B0");
}

#[test]
fn a_cluster_that_loses_its_weight_is_dropped_and_a_new_one_gets_its_share_at_once() {
    let mut world = World::new(6, weighted(&[("A", 1), ("B", 1), ("C", 1)]), "A0 B0");
    world.check("A3 B3");
    world.join("C0").cluster("C").status = None;
    world.scale(8).check("A4 B4");
    world.cluster("C").status = typed(cluster_json("C", 0)["status"].take());
    world.check("A3 B3 C2");
    assert!(
        world
            .set("placement", weighted(&[("A", 1), ("C", 1)]))
            .check("A4 C4")
            .decision
            .unbraked
            .is_empty()
    );
}

#[test]
fn a_cluster_that_is_down_or_cordoned_keeps_its_share_and_gets_no_more() {
    let tolerant = with(
        even(),
        "clusterTolerations",
        json!([{"operator": "Exists"}]),
    );
    World::new(2, tolerant, "A0 B0")
        .ready("A", false)
        .check("B2");

    let mut world = World::new(6, even(), "A0 B0 C0");
    world.check("A2 B2 C2");
    world
        .ready("A", false)
        .taint("B", "NoSchedule")
        .scale(9)
        .check("A2 B2 C5");
    let message = world
        .taint("C", "NoSchedule")
        .scale(10)
        .check_fails("A2 B2 C5", Unschedulable);
    assert!(
        message.starts_with("only 9 of 10 replicas are placed (A: not Ready; B, C: taint"),
        "{message}"
    );

    let mut world = World::new(2, json!({}), "A0 B0");
    world.check("A2 B2");
    assert_eq!(
        world
            .ready("A", false)
            .scale(3)
            .check("A2 B3")
            .decision
            .note,
        "A: not Ready, so its replicas do not grow"
    );
}

#[test]
fn a_rebuilt_binding_starts_from_its_works() {
    let mut world = World::new(4, aggregated(), "A0 B9");
    world.copy("A").inheritable = Some(4);
    assert_eq!(world.check("A4").decision.growth, None);
}

#[test]
fn a_new_strategy_divides_anew() {
    let mut world = World::new(4, even(), "A0 B9");
    world.check("A2 B2");
    world.set("placement", aggregated()).check("A0 B4");
}

#[test]
fn terms_are_tried_in_order_and_an_added_first_term_takes_over() {
    let mut world = World::new(4, terms(dynamic(), &["A", "B"]), "A3 B9 C9");
    assert_eq!(world.check("B4").decision.affinity_name, "B");
    assert_eq!(
        world
            .set("placement", terms(dynamic(), &["C", "A", "B"]))
            .check("C4")
            .decision
            .affinity_name,
        "C"
    );
}

#[test]
fn scaling_does_not_take_a_workload_out_of_a_term_that_is_down() {
    let mut world = World::new(2, terms(even(), &["A", "B"]), "A0 B0");
    world.check("A2");
    world
        .ready("A", false)
        .scale(3)
        .check_fails("A2", Unschedulable);
}

#[test]
fn overflow_is_pulled_back_when_there_is_room() {
    let term = json!([{"affinityName": "own", "clusterNames": ["A"], "overflowAffinities": [{"affinityName": "rented"}]}]);
    let mut world = World::new(6, with(dynamic(), "clusterAffinities", term), "A4 B9");
    world.running("A4 B2").free("A0").check("A4 B2");
    world.free("A5").check("A6 B0");
}

#[test]
fn spread_constraints_select_and_bind() {
    let duplicated = || json!({});
    for (placement, constraints, replicas, expected) in [
        (duplicated(), &[("cluster", 2, 0)][..], 1, "A1 B1 C1 D1"),
        (
            duplicated(),
            &[("region", 2, 0), ("cluster", 1, 2)],
            1,
            "A1 C1",
        ),
        (
            duplicated(),
            &[("zone", 3, 3), ("cluster", 1, 3)],
            1,
            "A1 B1 C1",
        ),
        (
            duplicated(),
            &[("provider", 1, 1), ("cluster", 1, 0)],
            1,
            "A1 B1 D1",
        ),
        (duplicated(), &[("example.com/rack", 2, 2)], 1, "B1 D1"),
        (aggregated(), &[("cluster", 2, 0)], 8, "A7 B1"),
        (
            aggregated(),
            &[("region", 2, 0), ("cluster", 1, 0)],
            8,
            "A7 C1",
        ),
        (aggregated(), &[("cluster", 3, 0)], 2, "A1 B1"),
        (
            weighted(&[("A", 1), ("B", 20), ("C", 2)]),
            &[("cluster", 2, 2)],
            4,
            "B3 C1",
        ),
    ] {
        let mut world = World::new(replicas, spread(placement, constraints), "A40 B30 C20 D10");
        world.regions(&["AB", "CD"]);
        for (name, provider, zones) in [
            ("A", "p", "x"),
            ("B", "p", "xy"),
            ("C", "q", "z"),
            ("D", "p", "x"),
        ] {
            let spec = &mut world.cluster(name).spec;
            (spec.provider, spec.zones) =
                (provider.into(), zones.chars().map(String::from).collect());
        }
        for name in ["B", "D"] {
            world.cluster(name).metadata.labels = typed(json!({"example.com/rack": name}));
        }
        world.check(expected);
    }
}

#[test]
fn too_few_groups_are_reported() {
    let mut world = World::new(
        2,
        spread(even(), &[("region", 2, 0), ("cluster", 1, 0)]),
        "A0 B0",
    );
    assert_eq!(
        world.regions(&["A"]).check_fails("", SchedulerError),
        "the spread constraint by region has minGroups 2, and only 1 can be used (B: no region to spread by)"
    );
}

fn peer(group: &str, shares: &str) -> Arc<flotilla_api::ResourceBinding> {
    let mut peer = World::new(1, even(), "");
    peer.running(shares)
        .set("workloadAffinityGroups", json!({group: "app=shop"}))
        .set("failover", json!({"cluster": {}}));
    peer.binding().metadata.name = Some("db".into());
    peer.inputs.binding
}

#[test]
fn groups_attract_and_repel_but_move_nothing() {
    for (ours, theirs, expected) in [
        ("affinityGroup", "affinityGroup", "B6"),
        ("antiAffinityGroup", "antiAffinityGroup", "A3 C3"),
        ("affinityGroup", "antiAffinityGroup", "A2 B2 C2"),
    ] {
        let mut world = World::new(6, even(), "A0 B0 C0");
        world.inputs.peers = vec![peer(theirs, "B1")];
        world
            .set("workloadAffinityGroups", json!({ours: "app=shop"}))
            .check(expected);
        world.running("A2 B2 C2").check("A2 B2 C2");
    }
}

#[test]
fn an_affinity_group_does_not_hold_itself_in_a_dead_cluster() {
    let mut world = World::new(1, even(), "A0 B0 C0");
    world.inputs.peers = vec![peer("affinityGroup", "A1")];
    world
        .set(
            "workloadAffinityGroups",
            json!({"affinityGroup": "app=shop"}),
        )
        .set("failover", json!({"cluster": {}}))
        .check("A1");
    world.ready("A", false).wait(300).check("B1");
}

fn job(replicas: i32, completions: &str, clusters: &str) -> World {
    let mut world = World::new(replicas, even(), clusters);
    world.inputs.template.completions = Some(pairs(completions).map(|(_, count)| count).sum());
    world.decide();
    pairs(completions).for_each(|(name, count)| world.copy(name).completions = Some(count));
    world
}

#[test]
fn a_running_job_is_not_divided_anew() {
    let mut world = job(4, "A5 B5", "A0 B0");
    world.scale(6).check("A3 B3");
    assert!(
        world
            .join("C0")
            .check("A3 B3")
            .decision
            .note
            .contains("a Job that has begun")
    );
    assert!(
        world
            .taint("A", "NoExecute")
            .check("B3 C3")
            .evicted
            .starts_with("A:")
    );
}

#[test]
fn a_finished_job_is_never_moved() {
    let mut world = job(1, "A1", "A0 B0");
    world
        .report("A", CopyPhase::Finished)
        .taint("A", "NoExecute")
        .set("placement", only(&["B"]))
        .check("A1");

    let mut world = World::new(1, json!({}), "A0");
    world.check("A1");
    world.inputs.template.is_finished = true;
    world.join("B0").check("A1");
}

#[test]
fn a_copy_that_cannot_idle_is_dropped_by_a_move_and_never_by_scaling() {
    let mut world = World::new(1, weighted(&[("A", 100), ("B", 1)]), "A9 B9");
    world.inputs.template.cannot_idle = true;
    world.check("A1");
    world
        .set("placement", weighted(&[("A", 1), ("B", 100)]))
        .check("B1");
    world.set("placement", even()).scale(2).check("A1 B1");
    world.scale(1).check("A1 B0");
    world.scale(0).check("A0 B0");
}

#[test]
fn an_affinity_group_follows_an_edit_of_its_policy() {
    let only = |name: &str| json!({"clusterAffinity": {"clusterNames": [name]}});
    let mut world = World::new(1, only("A"), "A9 B9");
    world
        .set(
            "workloadAffinityGroups",
            json!({"affinityGroup": "app=shop"}),
        )
        .check("A1");
    let mut peer = world.clone();
    world.inputs.peers = vec![peer.inputs.binding.clone()];
    world.set("placement", only("B"));
    world.check_fails("A1", NoClusterFit);
    world.inputs.peers = vec![peer.set("placement", only("B")).inputs.binding.clone()];
    world.check("B1");
}

#[test]
fn a_custom_object_that_cannot_be_divided_says_so() {
    let mut world = World::new(0, even(), "A9 B9");
    world.set("replicaRequirements", json!(null));
    assert_eq!(world.check("A0 B0").decision.note, "");
    world.inputs.template.is_custom = true;
    let note = world.check("A0 B0").decision.note;
    assert!(note.starts_with("A, B: gets the whole object"), "{note}");
}

#[test]
fn a_divided_job_that_has_begun_is_not_duplicated() {
    job(4, "A5 B5", "A0 B0")
        .set("placement", json!({}))
        .check("A2 B2");
}

#[test]
fn rivals_can_swap_clusters() {
    let only = |name: &str| json!({"clusterAffinity": {"clusterNames": [name]}});
    let mut world = World::new(1, only("A"), "A9 B9");
    world
        .set(
            "workloadAffinityGroups",
            json!({"antiAffinityGroup": "app=shop"}),
        )
        .check("A1");
    world.inputs.peers = vec![world.clone().running("B1").inputs.binding.clone()];
    world.set("placement", only("B")).check("B1");
}
