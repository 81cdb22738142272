//! Stages that run no pod.

use flotilla_api::RolloutPhase::{AwaitingApproval, Complete, Halted, Progressing, Soaking};
use flotilla_api::{ObjectId, ResourceBinding};
use flotilla_runtime::Target;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first, work_of};

#[track_caller]
fn expect_held(hub: &Hub, cause: &str) {
    let status = hub.status();
    let command = "`flotilla rollout approve deployment.apps/web -n shop`";
    assert!(status.is_held_untried(), "{status:#?}");
    assert!(
        status.message.contains(cause) && status.message.contains(command),
        "{status:#?}"
    );
}

#[test]
fn a_canary_with_a_share_of_0_lets_nothing_through_until_a_person_does() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.place(&[("a", 0), ("b", 1), ("c", 1)]);
    hub.set_image("bad");
    hub.request(|it| it.approved.push("(rest)".into()));
    hub.report("a", true);
    hub.wait(1000);
    hub.expect(AwaitingApproval, ["bad", "v1", "v1"]);
    expect_held(&hub, "stage canary ran no pod, as a has 0 replicas");
    hub.request(|it| it.untried = true);
    hub.expect(Progressing, ["bad"; 3]);
}

#[test]
fn a_workload_at_0_is_tried_by_its_canary_when_it_is_scaled_up() {
    let mut rollout = canary_first("Halt");
    rollout["stages"][0]["soakSeconds"] = 60.into();
    let mut hub = Hub::running(rollout);
    let with_replicas = json!({"spec": {"replicaRequirements": {}}});
    hub.edit_binding(with_replicas);
    hub.place(&[("a", 0), ("b", 0), ("c", 0)]);
    hub.set_image("v2");
    hub.report_all();
    hub.wait(100);
    hub.place(&[("a", 1), ("b", 1), ("c", 1)]);
    hub.expect(Progressing, ["v2", "v1", "v1"]);

    let mut failing = hub.clone();
    failing.wait(600);
    failing.expect(Halted, ["v2", "v1", "v1"]);
    hub.report("a", true);
    hub.wait(59);
    hub.expect(Soaking, ["v2", "v1", "v1"]);
    hub.wait(1);
    hub.expect(Progressing, ["v2"; 3]);
}

#[test]
fn max_concurrent_is_not_used_up_by_clusters_that_run_nothing() {
    let mut hub = Hub::running(json!({"stages": [{"name": "all", "maxConcurrent": 1}]}));
    hub.edit_binding(json!({"spec": {"replicaRequirements": {}}}));
    hub.place(&[("a", 0), ("b", 0), ("c", 0)]);
    hub.set_image("v2");
    hub.report_all();
    hub.expect(AwaitingApproval, ["v2", "v1", "v1"]);
    expect_held(&hub, "stage all ran no pod");
}

#[test]
fn a_stage_with_no_cluster_has_proved_nothing() {
    let stage = |name: &str, cluster: &str| json!({"name": name, "targetCluster": {"clusterNames": [cluster]}});
    for stages in [
        json!([stage("canary", "misspelt")]),
        json!([stage("canary", "d"), stage("second", "a")]),
    ] {
        let mut hub = Hub::running(json!({"stages": stages}));
        hub.set_image("v2");
        hub.expect(AwaitingApproval, ["v1"; 3]);
        expect_held(&hub, "stage canary has no cluster");
    }
}

#[test]
fn a_later_stage_need_not_run_a_pod_of_what_the_canary_has_proved() {
    let mut rollout = canary_first("Halt");
    let second = json!({"name": "second", "targetCluster": {"clusterNames": ["b"]}});
    rollout["stages"].as_array_mut().unwrap().push(second);
    let mut hub = Hub::running(rollout);
    hub.place(&[("a", 1), ("b", 0), ("c", 1)]);
    hub.set_image("v2");
    hub.report_all();
    hub.expect(Complete, ["v2"; 3]);
}

#[test]
fn a_canary_that_breaks_after_its_stage_is_done_stops_the_next() {
    let mut rollout = canary_first("Halt");
    let main = json!({"name": "main", "approval": "Manual"});
    rollout["stages"].as_array_mut().unwrap().push(main);
    let mut hub = Hub::running(rollout);
    hub.set_image("v2");
    hub.report("a", true);
    hub.expect(AwaitingApproval, ["v2", "v1", "v1"]);
    hub.report("a", false);
    hub.request(|it| it.approved.push("main".into()));
    hub.wait(600);
    hub.expect(Halted, ["v2", "v1", "v1"]);
}

#[test]
fn a_healthy_copy_of_any_kind_is_no_proof_until_it_has_run_a_pod() {
    let (long_ago, later) = ("1900-01-01T00:00:00Z", "2200-01-01T00:00:00Z");
    let ran = |at| json!({"lastScheduleTime": at, "lastSuccessfulTime": later});
    let nodes = |count: i32| json!({"desiredNumberScheduled": count});
    let updated = |count: i32| json!({"heldBack": 5, "updatedReplicas": count});
    for (group, kind, idle, running) in [
        ("apps", "DaemonSet", nodes(0), nodes(1)),
        ("apps", "StatefulSet", updated(0), updated(1)),
        ("batch", "CronJob", ran(long_ago), ran(later)),
    ] {
        let mut hub = Hub::running(Value::Null);
        let api_version = format!("{group}/v1");
        let object = |version: i32| json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "x"}, "spec": {"version": version}});
        let resource =
            json!({"apiVersion": api_version, "kind": kind, "namespace": "shop", "name": "x"});
        hub.model.put(object(1)).put(json!({
            "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"namespace": "shop", "name": "x"},
            "spec": {"resource": resource, "clusters": [{"name": "a"}, {"name": "b"}], "flotilla": {"rollout": canary_first("Halt")}},
        }));
        let id = ObjectId::new(group, kind, "shop", "x");
        hub.answer(&work_of(&id, "a"), true);
        hub.model.put(object(2));
        for (status, phase) in [(idle, "AwaitingApproval"), (running, "Progressing")] {
            hub.reflect(&work_of(&id, "a"), status);
            let binding = hub.model.get(&Target::hub::<ResourceBinding>("shop", "x"));
            let rollout = &binding.unwrap()["status"]["rollout"];
            assert_eq!(rollout["phase"], phase, "{kind}: {rollout}");
        }
    }
}
