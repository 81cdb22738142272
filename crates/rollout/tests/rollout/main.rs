//! The `rollout` and `binding` controllers together, on a hub whose members answer when a test says so.

#![allow(clippy::unwrap_used)]

mod dependencies;
mod environment;
mod failover;
mod failure;
mod hub;
mod interleaving;
mod record;
mod recreation;
mod same_apply;
mod untried;
mod writes;

use flotilla_api::RolloutPhase::{
    AwaitingApproval, Complete, Halted, Paused, Progressing, RolledBack, Soaking,
};
use flotilla_api::{StageState, Work};
use jiff::SignedDuration;
use serde_json::{Value, json};

use self::hub::{Hub, canary_first};

#[test]
fn a_revision_goes_stage_by_stage_after_its_soak_and_its_approval() {
    let stages = json!([
        {"name": "nowhere", "targetCluster": {"clusterNames": ["z"]}},
        {"name": "canary", "targetCluster": {"clusterNames": ["a"]}, "soakSeconds": 60},
        {"name": "main", "maxConcurrent": 1, "approval": "Manual"},
    ]);
    let mut hub = Hub::running(json!({"stages": stages}));
    hub.set_image("v2");
    hub.expect(Progressing, ["v2", "v1", "v1"]);
    assert_eq!(hub.status().stages[0].state, StageState::Skipped);
    assert!(hub.status().message.ends_with("in the placement: nowhere."));
    hub.report("a", true);
    hub.wait(59);
    hub.expect(Soaking, ["v2", "v1", "v1"]);
    hub.wait(1);
    hub.expect(AwaitingApproval, ["v2", "v1", "v1"]);
    hub.request(|it| it.approved.push("main".into()));
    hub.expect(Progressing, ["v2", "v2", "v1"]);
    hub.report("b", true);
    hub.expect(Progressing, ["v2"; 3]);
    hub.report("c", true);
    hub.expect(Complete, ["v2"; 3]);

    hub.set_image("v3");
    hub.report("a", true);
    hub.wait(60);
    hub.expect(AwaitingApproval, ["v3", "v2", "v2"]);
    assert_eq!(hub.status().summary, "AwaitingApproval main 1/3");
}

#[test]
fn a_halt_holds_while_the_workload_scales_moves_and_loses_a_work() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("bad");
    hub.wait(600);
    hub.expect(Halted, ["bad", "v1", "v1"]);
    hub.report("a", true);
    hub.place(&[("a", 2), ("b", 3), ("c", 4), ("d", 1)]);
    hub.model.remove(&hub.work_at("c"));
    hub.expect(Halted, ["bad", "v1", "v1"]);
    assert_eq!(hub.manifest("b")["spec"]["replicas"], 3);
    assert_eq!(hub.image("d"), "v1");

    hub.set_image("v1");
    hub.expect(Complete, ["v1"; 3]);
}

#[test]
fn a_rollback_returns_to_the_last_good_revision_and_can_be_tried_again() {
    let mut hub = Hub::running(canary_first("Rollback"));
    hub.set_image("bad");
    hub.set_image("worse");
    hub.wait(599);
    hub.expect(Progressing, ["worse", "v1", "v1"]);
    hub.wait(1);
    hub.expect(RolledBack, ["v1"; 3]);
    hub.request(|it| it.retry = true);
    hub.expect(Progressing, ["worse", "v1", "v1"]);
}

#[test]
fn undo_reaches_back_through_a_bounded_history() {
    let mut hub = Hub::running(json!({}));
    for version in 2..15 {
        hub.set_image(&format!("v{version}"));
        hub.report_all();
    }
    assert_eq!(
        (hub.status().history.len(), hub.revisions().len()),
        (10, 10)
    );
    let oldest = hub.status().good_revisions().last().map(str::to_owned);
    hub.request(|it| it.undo = oldest);
    hub.expect(RolledBack, ["v5"; 3]);

    hub.set_rollout(Value::Null);
    hub.request(|it| it.retry = true);
    assert_eq!(hub.image("a"), "v14");
    assert_eq!(hub.kept("ControllerRevision"), Vec::<Value>::new());
    assert_eq!(hub.binding().status.unwrap().rollout, None);
}

#[test]
fn a_pause_stops_new_clusters_and_the_deadline() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("v2");
    hub.request(|it| it.paused = true);
    hub.wait(1000);
    hub.report("a", true);
    hub.expect(Paused, ["v2", "v1", "v1"]);
    hub.request(|it| it.paused = false);
    hub.expect(Progressing, ["v2"; 3]);
}

#[test]
fn a_relapse_restarts_the_soak_and_scaling_does_not() {
    let mut rollout = canary_first("Halt");
    rollout["stages"][0]["soakSeconds"] = 60.into();
    let mut hub = Hub::running(rollout);
    hub.set_image("v2");
    hub.report("a", true);
    let began = hub.status().soaking_since;
    hub.wait(30);
    hub.place(&[("a", 5), ("b", 1), ("c", 1)]);
    hub.report("a", false);
    hub.report("a", true);
    assert_eq!(hub.status().soaking_since, began);
    for _ in 0..2 {
        hub.report("a", false);
        hub.report("a", true);
        hub.wait(59);
        hub.expect(Soaking, ["v2", "v1", "v1"]);
    }
    hub.report("a", false);
    hub.expect(Halted, ["v2", "v1", "v1"]);
}

#[test]
fn a_soak_that_ran_out_with_no_controller_gives_the_members_time_to_report() {
    let mut rollout = canary_first("Halt");
    rollout["stages"][0]["soakSeconds"] = 60.into();
    let mut hub = Hub::running(rollout);
    hub.set_image("v2");
    hub.report("a", true);
    let before = hub.status();
    assert_eq!(before.phase, Soaking);

    hub.model.now += SignedDuration::from_secs(100);
    hub.restart();
    hub.wait(4);
    assert_eq!(hub.status(), before);
    hub.wait(1);
    hub.expect(Progressing, ["v2"; 3]);
}

#[test]
fn a_malformed_stage_is_not_skipped() {
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "Is"}]});
    let stage = json!({"name": "canary", "targetCluster": {"labelSelector": selector}});
    let mut hub = Hub::running(json!({"stages": [stage]}));
    hub.set_image("v2");
    hub.expect(Halted, ["v1"; 3]);
}

#[test]
fn what_comes_with_the_first_placement_does_not_wait() {
    let mut hub = Hub::new(canary_first("Halt"));
    hub.set_image("v2");
    hub.expect(Complete, ["v2"; 3]);
    hub.wait(60);
    hub.set_image("v3");
    hub.expect(Progressing, ["v3", "v2", "v2"]);
}

fn registry(cluster: &str, value: &str) -> Value {
    let image = json!({"component": "Registry", "operator": "replace", "value": value});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"namespace": "shop", "name": cluster},
        "spec": {"overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": {"imageOverrider": [image]}}]},
    })
}

#[test]
fn an_override_waits_for_its_stage_and_the_work_does_not_pass_for_current() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.model.put(registry("b", "b.example"));
    hub.expect(Progressing, ["v1"; 3]);
    let template = |work: Work| work.spec.flotilla.unwrap().template.revision;
    assert_ne!(template(hub.work("b")), template(hub.work("a")));
    hub.report("a", true);
    hub.expect(Progressing, ["v1", "b.example/v1", "v1"]);
    assert_eq!(hub.status().history[1].change, "overrides");
}

#[test]
fn adding_a_rollout_changes_no_manifest_and_stages_a_change_that_comes_with_it() {
    let mut hub = Hub::running(Value::Null);
    hub.model.put(registry("a", "a.example"));
    hub.report_all();
    assert_eq!(hub.kept("ControllerRevision"), Vec::<Value>::new());
    let before = ["a", "b"].map(|cluster| hub.manifest(cluster));

    let mut alone = hub.clone();
    alone.set_rollout(canary_first("Rollback"));
    alone.expect(Complete, ["a.example/v1", "v1", "v1"]);
    assert_eq!(["a", "b"].map(|cluster| alone.manifest(cluster)), before);

    hub.edit_binding(json!({"spec": {"flotilla": {"rollout": canary_first("Rollback")}}}));
    hub.set_image("bad");
    hub.expect(Progressing, ["a.example/bad", "v1", "v1"]);
    assert_eq!(hub.manifest("b"), before[1]);
    hub.wait(600);
    hub.expect(RolledBack, ["a.example/v1", "v1", "v1"]);
}

#[test]
fn a_binding_that_has_lost_its_record_starts_from_its_works() {
    let mut hub = Hub::running(canary_first("Rollback"));
    hub.set_image("bad");
    hub.lose(|it| it["data"]["status"].is_object());
    hub.edit_binding(json!({"status": null}));
    hub.expect(Progressing, ["bad", "v1", "v1"]);
    hub.wait(600);
    hub.expect(RolledBack, ["v1"; 3]);
}

#[test]
fn a_copy_whose_revision_is_lost_still_scales_and_says_why() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("v2");
    hub.lose(|_| true);
    hub.place(&[("a", 1), ("b", 7), ("c", 1)]);
    hub.expect(Progressing, ["v2", "v1", "v1"]);
    assert_eq!(hub.manifest("b")["spec"]["replicas"], 7);
    let conditions = hub.binding().status.unwrap().conditions;
    assert!(conditions.iter().any(|it| it.reason == "RevisionMissing"));
}

#[test]
fn a_canary_whose_override_fails_still_scales_and_halts_the_rollout_with_that_cause() {
    let mut hub = Hub::running(canary_first("Halt"));
    let mut broken = registry("a", "unused");
    broken["spec"]["overrideRules"][0]["overriders"] =
        json!({"plaintext": [{"operator": "remove", "path": "/spec/no/such"}]});
    hub.model.put(broken);
    hub.place(&[("a", 4), ("b", 1), ("c", 1)]);
    hub.wait(600);
    hub.expect(Halted, ["v1"; 3]);
    assert_eq!(hub.manifest("a")["spec"]["replicas"], 4);
    assert!(
        hub.status().message.contains("OverridePolicy shop/a"),
        "{:?}",
        hub.status()
    );
}

#[test]
fn a_cluster_scoped_template_is_staged_too() {
    let mut hub = Hub::running(Value::Null);
    let class = |value: i32| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": value});
    let resource =
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "name": "high"});
    hub.model.put(class(1)).put(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ClusterResourceBinding", "metadata": {"name": "high"},
        "spec": {"resource": resource, "clusters": [{"name": "a"}, {"name": "b"}], "flotilla": {"rollout": canary_first("Halt")}},
    }));
    let id = flotilla_api::ObjectId::new("scheduling.k8s.io", "PriorityClass", "", "high");
    hub.answer(&hub::work_of(&id, "a"), true);
    hub.model.put(class(2));
    hub.settle();
    let value = |cluster| {
        let work = hub.model.get(&hub::work_of(&id, cluster)).unwrap();
        work["spec"]["workload"]["manifests"][0]["value"].clone()
    };
    assert_eq!(["a", "b"].map(value), [2, 1]);
}
