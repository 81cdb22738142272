//! No timeout ends a move that is waiting.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fleet::{Fleet, object, policy, workload};

const FROM: &[(&str, i64)] = &[("cluster1", 1)];
const TO: &[(&str, i64)] = &[("cluster2", 1)];
const UNMOVED: [Option<i64>; 3] = [Some(2), None, None];
const MOVED: [Option<i64>; 3] = [None, Some(2), None];

fn must_not_run_twice(replicas: i64) -> Value {
    let mut deployment = workload("Deployment", replicas);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    deployment
}

#[test]
fn the_old_copy_and_its_service_stay_until_the_new_copy_is_healthy() {
    let mut fleet = Fleet::running([
        policy(&["Deployment", "Service"], FROM, json!({})),
        object("Service", "web"),
        workload("Deployment", 2),
    ]);
    fleet.servers.full = Some("cluster2");
    fleet.place(TO);
    fleet.pass_a_long_time();
    assert_eq!(
        (fleet.replicas("Deployment"), fleet.counts("Service")),
        (UNMOVED, [1, 1, 0])
    );

    fleet.servers.full = None;
    fleet.pass_a_long_time();
    assert_eq!(
        (fleet.replicas("Deployment"), fleet.counts("Service")),
        (MOVED, [0, 1, 0])
    );
}

#[test]
fn what_must_not_run_twice_waits_for_a_dry_run_and_then_for_its_old_pods() {
    let mut fleet = Fleet::running([
        policy(&["Deployment"], FROM, json!({})),
        must_not_run_twice(2),
    ]);
    let is_stopping =
        |fleet: &Fleet| flotilla_model::is_terminating(fleet.copies("cluster1", "Deployment")[0]);
    (fleet.servers.full, fleet.servers.are_pods_stuck) = (Some("cluster2"), true);
    fleet.place(TO);
    fleet.pass_a_long_time();
    assert_eq!(
        (fleet.replicas("Deployment"), is_stopping(&fleet)),
        (UNMOVED, false)
    );

    fleet.servers.full = None;
    fleet.pass_a_long_time();
    assert_eq!(
        (fleet.replicas("Deployment"), is_stopping(&fleet)),
        (UNMOVED, true)
    );

    fleet.servers.are_pods_stuck = false;
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), MOVED);
}

#[test]
fn an_eviction_waits_for_the_old_pods_as_a_move_does() {
    let both = &[("cluster1", 9), ("cluster2", 1)];
    let mut fleet = Fleet::running([
        policy(&["Deployment"], both, json!({})),
        must_not_run_twice(2),
    ]);
    fleet.servers.are_pods_stuck = true;
    fleet.edit("Cluster", "cluster1", |it| {
        it["spec"]["taints"] = json!([{"key": "broken", "effect": "NoExecute"}])
    });
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), UNMOVED);

    fleet.servers.are_pods_stuck = false;
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), MOVED);
}

#[test]
fn a_share_that_cannot_fall_to_zero_keeps_its_successor_from_starting() {
    let mostly_first = &[("cluster1", 10), ("cluster2", 1)];
    let mut fleet = Fleet::running([
        policy(&["Deployment"], mostly_first, json!({})),
        must_not_run_twice(1),
    ]);
    let suspend = |fleet: &mut Fleet, clusters: &[&str]| {
        let suspension = json!({"dispatchingOnClusters": {"clusterNames": clusters}});
        fleet.edit("PropagationPolicy", "web", |it| {
            it["spec"]["suspension"] = suspension
        });
    };
    suspend(&mut fleet, &["cluster1"]);
    fleet.place(&[("cluster1", 1), ("cluster2", 10)]);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [Some(1), None, None]);

    suspend(&mut fleet, &[]);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [Some(0), Some(1), None]);
}

#[test]
fn a_database_stays_with_its_claims_even_if_its_work_is_deleted_by_hand() {
    let mut fleet = Fleet::running([
        policy(&["StatefulSet"], FROM, json!({})),
        workload("StatefulSet", 2),
    ]);
    fleet.place(TO);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("StatefulSet"), UNMOVED);
    fleet.delete("Work", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("StatefulSet"), UNMOVED);

    fleet.edit("PropagationPolicy", "web", |it| {
        it["spec"]["flotilla"] = json!({"move": "BreakBeforeMake"})
    });
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("StatefulSet"), MOVED);
    assert_eq!(fleet.counts("PersistentVolumeClaim"), [2, 2, 0]);
}

#[test]
fn a_change_of_weights_that_would_cost_a_claim_neither_shrinks_nor_grows_a_database() {
    let even = &[("cluster1", 1), ("cluster2", 1)];
    let mut database = workload("StatefulSet", 4);
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    let mut fleet = Fleet::running([policy(&["StatefulSet"], even, json!({})), database]);
    fleet.place(&[("cluster1", 1), ("cluster2", 3)]);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("StatefulSet"), [Some(2), Some(2), None]);
}

#[test]
fn a_claim_stays_behind_when_its_workload_moves() {
    let mut deployment = workload("Deployment", 2);
    deployment["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec = json!({"propagateDeps": true, "flotilla": {"move": "MakeBeforeBreak"}});
    let claim = object("PersistentVolumeClaim", "data");
    let mut fleet = Fleet::running([policy(&["Deployment"], FROM, spec), claim, deployment]);
    fleet.place(TO);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), MOVED);
    assert_eq!(fleet.counts("PersistentVolumeClaim"), [1, 1, 0]);
}

fn set_ready(fleet: &mut Fleet, status: &str) {
    let now = fleet.servers.model.now;
    fleet.edit("Cluster", "cluster1", |it| {
        let ready = &mut it["status"]["conditions"][0];
        (ready["status"], ready["lastTransitionTime"]) = (status.into(), json!(now));
    });
}

#[test]
fn failover_ends_no_hold_that_nothing_waits_for() {
    let in_each_of = |names: &[&str]| json!({"clusterAffinity": {"clusterNames": names}});
    let mut policy = policy(&["StatefulSet"], FROM, json!({"failover": {"cluster": {}}}));
    policy["spec"]["placement"] = in_each_of(&["cluster1", "cluster2"]);
    let mut fleet = Fleet::running([policy, workload("StatefulSet", 2)]);
    fleet.edit("PropagationPolicy", "web", |it| {
        it["spec"]["placement"] = in_each_of(&["cluster2"])
    });
    for status in ["True", "False", "True"] {
        set_ready(&mut fleet, status);
        fleet.pass_a_long_time();
        assert_eq!(fleet.replicas("StatefulSet"), [Some(2), Some(2), None]);
    }
}

#[test]
fn failover_ends_the_hold_on_a_move_from_a_cluster_that_stays_down_and_the_data_stays() {
    let fails_over = json!({"failover": {"cluster": {}}});
    for (more, while_down, afterwards) in [
        (fails_over, [Some(2), Some(2), None], MOVED),
        (json!({}), UNMOVED, UNMOVED),
    ] {
        let mut fleet = Fleet::running([
            policy(&["StatefulSet"], FROM, more),
            workload("StatefulSet", 2),
        ]);
        set_ready(&mut fleet, "False");
        fleet.place(TO);
        fleet.pass(SignedDuration::from_mins(4));
        assert_eq!(fleet.replicas("StatefulSet"), UNMOVED, "it is tolerated");
        fleet.pass(SignedDuration::from_mins(2));
        assert_eq!(fleet.replicas("StatefulSet"), while_down);

        set_ready(&mut fleet, "True");
        fleet.pass_a_long_time();
        assert_eq!(fleet.replicas("StatefulSet"), afterwards);
        assert_eq!(fleet.counts("PersistentVolumeClaim")[0], 2);
    }
}

#[test]
fn a_move_that_loses_its_policy_or_its_fit_starts_nothing_beside_the_old_copy() {
    let mostly_first: &[_] = &[("cluster1", 10), ("cluster2", 1)];
    let mostly_second: &[_] = &[("cluster1", 1), ("cluster2", 10)];
    let delete_the_policy: fn(&mut Fleet) = |it| it.delete("PropagationPolicy", "web");
    let make_a_typo: fn(&mut Fleet) = |it| it.place(&[("typo", 1)]);
    for (from, to) in [(FROM, TO), (mostly_first, mostly_second)] {
        for interrupt in [delete_the_policy, make_a_typo] {
            let mut fleet = Fleet::running([
                policy(&["StatefulSet"], from, json!({})),
                workload("StatefulSet", 1),
            ]);
            fleet.place(to);
            fleet.pass(SignedDuration::from_mins(1));
            interrupt(&mut fleet);
            fleet.pass_a_long_time();
            assert_eq!(fleet.replicas("StatefulSet"), [Some(1), None, None]);

            fleet.delete_work_in("cluster2");
            fleet.pass_a_long_time();
            assert_eq!(fleet.replicas("StatefulSet"), [Some(1), None, None]);
        }
    }
}

#[test]
fn a_binding_that_is_rebuilt_during_a_move_and_fits_nowhere_keeps_the_old_copy() {
    let mut fleet = Fleet::running([
        policy(
            &["Deployment"],
            &[("cluster1", 1), ("cluster2", 1)],
            json!({}),
        ),
        workload("Deployment", 4),
    ]);
    // Without its namespace on the hub, the new cluster gets no Work.
    fleet.delete("Namespace", "karmada-es-cluster3");
    fleet.place(&[("cluster2", 1), ("cluster3", 1)]);
    fleet.pass(SignedDuration::from_mins(1));
    fleet.place(&[("typo", 1)]);
    fleet.delete("ResourceBinding", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [Some(2), Some(2), None]);
}
