//! Eviction, its tasks, and failback.

use flotilla_api::PurgeMode;
use flotilla_scheduler::CopyPhase::{Failing, Healthy, RollingOut};
use serde_json::{Value, json};

use crate::world::*;

fn guarded(replicas: i32, placement: Value, expected: &str) -> World {
    let mut world = World::new(replicas, placement, "A9 B9 C9");
    world
        .set("failover", json!({"cluster": {}}))
        .check(expected);
    world
}

#[test]
fn a_dead_cluster_is_left_after_five_minutes_and_used_again_five_minutes_after_its_return() {
    for (placement, before, during, after) in [
        (even(), "A2 B2 C2", "B3 C3", "A2 B2 C2"),
        (dynamic(), "A2 B2 C2", "B3 C3", "A2 B2 C2"),
        (aggregated(), "A6", "B6", "A6 B0"),
        (terms(even(), &["A", "B"]), "A6", "B6", "A6"),
        (spread(json!({}), &[("cluster", 1, 1)]), "A6", "B6", "A6"),
    ] {
        let mut world = guarded(6, placement, before);
        let waiting = world.ready("A", false).wait(299).check(before);
        assert_eq!(waiting.recheck, Some(world.wait(1).inputs.now));
        let evicted = world.check(during);
        assert_eq!(evicted.decision.unbraked, ["A"]);
        assert_eq!(evicted.tasks[0].purge_mode, Some(PurgeMode::Gracefully));

        world.wait(900).ready("A", true).check(during);
        let waiting = world.wait(299).check(during);
        assert_eq!(waiting.recheck, Some(world.wait(1).inputs.now));
        let back = world.check(after);
        assert_eq!((back.tasks, back.decision.note), (vec![], String::new()));
        assert_eq!(
            back.decision.unbraked,
            if after == "A6" { vec!["B"] } else { vec![] }
        );
    }
}

#[test]
fn a_dead_cluster_is_not_left_unless_the_policy_says_so() {
    World::new(2, even(), "A0 B0 C0")
        .running("A1 B1")
        .ready("A", false)
        .wait(9999)
        .check("A1 B1");
}

#[test]
fn a_drain_is_an_ordinary_move_unless_the_cluster_is_down_or_failover_asks_for_more() {
    for (mode, is_ready, expected) in [
        ("Gracefully", true, None),
        ("Gracefully", false, Some(PurgeMode::Gracefully)),
        ("Directly", true, Some(PurgeMode::Directly)),
    ] {
        let mut world = guarded(6, even(), "A2 B2 C2");
        world.set("failover", json!({"cluster": {"purgeMode": mode}}));
        world.taint("A", "NoExecute").ready("A", is_ready);
        world.cluster("A").spec.taints[0].key = flotilla_api::keys::TAINT_DRAINING.into();
        let drained = world.check("B3 C3");
        assert_eq!(drained.tasks.first().and_then(|it| it.purge_mode), expected);
        assert_eq!(drained.decision.unbraked, ["A"]);
    }
}

#[test]
fn a_toleration_sets_the_time() {
    let tolerating = |toleration: Value| {
        guarded(
            3,
            with(even(), "clusterTolerations", json!([toleration])),
            "A1 B1 C1",
        )
    };
    let forever =
        json!({"key": "cluster.karmada.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    tolerating(with(forever.clone(), "tolerationSeconds", json!(10)))
        .ready("A", false)
        .wait(10)
        .check("B2 C1");
    tolerating(with(forever.clone(), "tolerationSeconds", json!(i64::MAX)))
        .ready("A", false)
        .wait(9999)
        .check("A1 B1 C1");
    tolerating(forever)
        .ready("A", false)
        .wait(9999)
        .check("A1 B1 C1");

    let mut world =
        tolerating(json!({"key": "upkeep", "operator": "Exists", "tolerationSeconds": 60}));
    world.taint("A", "NoExecute").wait(59).check("A1 B1 C1");
    world.wait(1).check("B2 C1");
    world.inputs.copies.remove("A");
    assert_eq!(
        world.wait(9999).check("B2 C1").tasks,
        [],
        "the task ends with the Work, and the taint still repels"
    );
}

#[test]
fn nothing_is_evicted_without_somewhere_to_go() {
    let note = |world: &mut World, expected| {
        world
            .ready("A", false)
            .wait(300)
            .check(expected)
            .decision
            .note
    };
    let stuck = "A: not Ready, but no other cluster can take its place";
    assert_eq!(
        note(guarded(6, dynamic(), "A2 B2 C2").free("B1 C0"), "A2 B2 C2"),
        stuck
    );
    assert_eq!(
        note(&mut guarded(2, weighted(&[("A", 1)]), "A2"), "A2"),
        stuck
    );
    assert_eq!(
        note(&mut guarded(2, json!({}), "A2 B2 C2"), "A2 B2 C2"),
        stuck
    );
}

#[test]
fn a_drain_takes_a_duplicate_but_never_the_last() {
    let mut world = World::new(2, json!({}), "A0 B0");
    world.check("A2 B2");
    world
        .clone()
        .taint("A", "NoExecute")
        .taint("B", "NoExecute")
        .check("A2 B2");
    assert_eq!(
        world.taint("A", "NoExecute").check("B2").decision.unbraked,
        ["A"]
    );
    world.taint("B", "NoExecute").check("B2");
}

#[test]
fn failover_pauses_while_most_clusters_are_down() {
    let mut world = guarded(6, even(), "A2 B2 C2");
    assert_eq!(
        world
            .ready("A", false)
            .ready("B", false)
            .wait(300)
            .check("A2 B2 C2")
            .decision
            .note,
        "A, B: not Ready, but failover is paused while more than half of the clusters are down"
    );
    world.ready("B", true).check("B3 C3");
}

#[test]
fn a_relapse_starts_the_wait_for_failback_anew() {
    let mut world = guarded(3, even(), "A1 B1 C1");
    world.taint("A", "NoExecute").check("B2 C1");
    world.untaint("A").check("B2 C1");
    world
        .wait(200)
        .ready("A", false)
        .ready("A", true)
        .wait(200)
        .check("B2 C1");
    world.wait(100).check("A1 B1 C1");
}

#[test]
fn failback_can_be_off_and_is_off_for_a_workload_with_a_claim() {
    for (failback, mounts_claim, expected) in [
        (json!("Never"), false, "B2"),
        (Value::Null, true, "B2"),
        (json!("Automatic"), true, "A2"),
    ] {
        let mut world = guarded(2, terms(even(), &["A", "B"]), "A2");
        world.inputs.template.mounts_claim = mounts_claim;
        world
            .set("flotilla", json!({"failback": failback}))
            .taint("A", "NoExecute")
            .check("B2");
        world.untaint("A").check("B2");
        world.wait(300).check(expected);
        world.clone().rebalance().check("A2");
        world.taint("B", "NoExecute").check("A2");
    }
}

#[test]
fn lifting_a_taint_calls_off_a_move_that_data_has_held() {
    let mut world = guarded(2, terms(even(), &["A", "B"]), "A2");
    world.inputs.template.mounts_claim = true;
    world.taint("A", "NoExecute").check("B2");
    world.copy("A").hold = Some(flotilla_api::Hold::Data);
    world.check("B2");
    world.untaint("A").check("A2");
}

#[test]
fn a_cluster_that_was_down_at_the_first_placement_waits_too() {
    let mut world = World::new(2, even(), "A0 B0");
    world.ready("A", false).check("B2");
    world.ready("A", true).check("B2");
    world.wait(300).check("A1 B1");
}

fn watched(replicas: i32, placement: Value, policy: Value, expected: &str) -> World {
    let mut world = World::new(replicas, placement, "A9 B9 C9");
    world.inputs.template.revision = Some("one".into());
    let policy = with(
        policy,
        "decisionConditions",
        json!({"tolerationSeconds": 60}),
    );
    world
        .set("failover", json!({"application": policy}))
        .check(expected);
    world
}

fn in_turn(policy: Value) -> World {
    watched(2, terms(even(), &["A", "B", "C"]), policy, "A2")
}

#[test]
fn a_failing_copy_is_evicted_after_its_toleration_and_a_rollout_never() {
    let mut world = in_turn(json!({}));
    world.report("A", RollingOut).check("A2");
    world.wait(999).report("A", Failing).check("A2");
    world.wait(59).report("A", Healthy).check("A2");
    world.report("A", Failing).check("A2");
    world.wait(59).check("A2");
    world.wait(1).check("B2");
    world.wait(9999).report("B", Healthy).check("B2");
    world.inputs.template.revision = Some("two".into());
    world.check("A2");
}

#[test]
fn a_revision_that_is_healthy_nowhere_is_not_chased() {
    let mut world = watched(2, even(), json!({}), "A1 B1");
    world
        .report("A", Failing)
        .report("B", RollingOut)
        .check("A1 B1");
    assert!(
        world
            .wait(60)
            .check("A1 B1")
            .decision
            .note
            .contains("healthy nowhere")
    );

    let mut world = in_turn(json!({}));
    world.report("A", Failing).check("A2");
    world.wait(60).check("B2");
    let mut proven = world.clone();
    world.report("B", Failing).check("B2");
    world.wait(60).check("B2");

    proven.report("B", Healthy).check("B2");
    proven.report("B", Failing).check("B2");
    proven.wait(60).check("C2");
}

#[test]
fn a_task_carries_the_purge_mode_and_the_state_that_can_be_kept() {
    let rule = |label: &str, path: &str| json!({"aliasLabelName": label, "jsonPath": path});
    let rules =
        json!({"rules": [rule("job", "{.job}"), rule("gone", "{.gone}"), rule("text", "{.text}")]});
    for (written, mode, grace, suppressed) in [
        ("Gracefully", PurgeMode::Gracefully, Some(600), None),
        ("Immediately", PurgeMode::Directly, None, None),
        ("Never", PurgeMode::Never, None, Some(true)),
    ] {
        let mut world = in_turn(json!({"purgeMode": written, "statePreservation": rules}));
        world.copy("A").status = Some(json!({"job": "j-7", "text": "two words"}));
        world.report("A", Failing).check("A2");
        let task = world.wait(60).check("B2").tasks.remove(0);
        assert_eq!(
            (
                task.purge_mode,
                task.grace_period_seconds,
                task.suppress_deletion
            ),
            (Some(mode), grace, suppressed)
        );
        assert_eq!(json!(task.preserved_label_state), json!({"job": "j-7"}));
        assert!(
            task.message.contains("gone is not preserved")
                && task.message.contains("text is not preserved")
        );

        world.inputs.copies.clear();
        assert_eq!(
            world.check("B2").tasks.len(),
            1,
            "the new Work has yet to take the state"
        );
        assert_eq!(world.check("B2").tasks, []);
    }
}

#[test]
fn a_workload_that_is_purged_directly_or_has_state_fails_back_only_if_asked_and_in_that_way() {
    let rules = json!({"rules": [{"aliasLabelName": "job", "jsonPath": "{.job}"}]});
    for (policy, mode, state) in [
        (
            json!({"purgeMode": "Directly"}),
            PurgeMode::Directly,
            json!({}),
        ),
        (
            json!({"statePreservation": rules}),
            PurgeMode::Gracefully,
            json!({"job": "j-7"}),
        ),
    ] {
        for placement in [terms(even(), &["A", "B"]), aggregated()] {
            let mut world = guarded(6, placement, "A6");
            world.set("failover", json!({"cluster": policy}));
            world.taint("A", "NoExecute").check("B6");
            world.copy("B").status = Some(json!({"job": "j-7"}));
            world.untaint("A").check("B6");
            world.wait(300).check("B6");
            world.set("flotilla", json!({"failback": "Automatic"}));
            let task = world.check("A6").tasks.remove(0);
            assert_eq!(
                (task.from_cluster.as_str(), task.purge_mode),
                ("B", Some(mode))
            );
            assert_eq!(json!(task.preserved_label_state), state);
        }
    }
}

#[test]
fn an_edit_never_gathers_a_workload_in_a_cluster_that_it_is_due_to_leave() {
    let mut world = guarded(4, json!({}), "A4 B4 C4");
    world.ready("A", false).wait(300).check("A4 B4 C4");
    let one_cluster = spread(even(), &[("cluster", 1, 1)]);
    let outcome = world.set("placement", one_cluster).check("B4");
    assert_eq!(outcome.evicted, "A: not Ready");
    assert_eq!(outcome.decision.unbraked, ["A"], "the edit took C away");
}
