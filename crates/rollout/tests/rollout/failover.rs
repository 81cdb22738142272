//! Clusters that leave the placement during a rollout, and after it has failed.

use flotilla_api::RolloutPhase::{self, AwaitingApproval, Halted, Progressing, RolledBack};
use flotilla_api::StageState::{Active, Done, Failed, Pending, Skipped};
use flotilla_api::{Cluster, StageState};
use flotilla_runtime::Target;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first};

/// Does what the scheduler does about a cluster that is down.
fn fail_over(hub: &mut Hub, cluster: &str, shares: &[(&str, i32)]) {
    let down = json!({"type": "Ready", "status": "False", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let status = json!({"status": {"conditions": [down]}});
    hub.edit(&Target::hub::<Cluster>("", cluster), status);
    hub.wait(300);
    hub.place(shares);
}

/// `copies` has each cluster of the placement, with its image and its replicas.
#[track_caller]
fn expect(hub: &Hub, phase: RolloutPhase, copies: &[&str]) {
    let status = hub.status();
    let copy = |name: &str| {
        let replicas = hub.manifest(name)["spec"]["replicas"].take();
        format!("{name} {} {replicas}", hub.image(name))
    };
    let found: Vec<_> = status.clusters.iter().map(|it| copy(&it.name)).collect();
    assert_eq!(found, copies, "{status:#?}");
    assert_eq!(status.phase, phase, "{status:#?}");
}

fn states(hub: &Hub) -> Vec<StageState> {
    hub.status().stages.iter().map(|it| it.state).collect()
}

fn stage(name: &str, clusters: &[&str]) -> Value {
    json!({"name": name, "targetCluster": {"clusterNames": clusters}})
}

#[test]
fn a_canary_that_fails_over_fails_the_rollout_until_a_person_goes_on_without_it() {
    for (on_failure, phase) in [("Halt", Halted), ("Rollback", RolledBack)] {
        let mut hub = Hub::running(canary_first(on_failure));
        hub.set_image("v2");
        fail_over(&mut hub, "a", &[("b", 2), ("c", 1)]);
        expect(&hub, phase, &["b v1 2", "c v1 1"]);
        assert_eq!(states(&hub), [Failed, Pending]);
        let message = hub.status().message;
        assert!(
            message.contains("failed in stage canary: it lost all its clusters")
                && message.contains("flotilla rollout resume"),
            "{message}"
        );

        hub.request(|it| it.retry = true);
        expect(&hub, AwaitingApproval, &["b v1 2", "c v1 1"]);
        hub.request(|it| it.untried = true);
        expect(&hub, Progressing, &["b v2 2", "c v2 1"]);
        assert_eq!(states(&hub), [Skipped, Active]);
    }
}

#[test]
fn a_stage_does_not_escape_its_approval_by_losing_its_clusters() {
    let mut rollout = canary_first("Halt");
    rollout["stages"][0]["approval"] = "Manual".into();
    let mut hub = Hub::running(rollout);
    hub.set_image("v2");
    hub.expect(AwaitingApproval, ["v1"; 3]);
    fail_over(&mut hub, "a", &[("b", 2), ("c", 1)]);
    expect(&hub, Halted, &["b v1 2", "c v1 1"]);
}

#[test]
fn a_stage_fails_even_if_its_replicas_open_an_earlier_one_again() {
    let stages = [stage("canary", &["a", "d"]), stage("second", &["b"])];
    let mut hub = Hub::running(json!({"stages": stages}));
    hub.set_image("v2");
    hub.report("a", true);
    let mut waiting = hub.clone();
    let shares = [("a", 1), ("c", 1), ("d", 1)];
    fail_over(&mut hub, "b", &shares);
    expect(&hub, Halted, &["a v2 1", "c v1 1", "d v1 1"]);

    waiting.place(&[("a", 1), ("b", 1), ("c", 1), ("d", 1)]);
    assert_eq!(states(&waiting), [Active, Pending, Pending]);
    fail_over(&mut waiting, "b", &shares);
    assert_eq!(states(&waiting), [Pending, Failed, Pending]);
}

#[test]
fn the_rest_fails_if_its_clusters_leave_and_not_if_they_are_given_a_stage() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("v2");
    hub.report("a", true);
    let mut named = hub.clone();
    named.set_rollout(json!({"stages": [stage("canary", &["a"]), {"name": "main"}]}));
    named.expect(Progressing, ["v2"; 3]);

    hub.place(&[("a", 3)]);
    expect(&hub, Halted, &["a v2 3"]);
    assert_eq!(states(&hub), [Done, Failed]);
}

#[test]
fn a_stage_that_is_done_may_lose_its_clusters() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("v2");
    hub.report("a", true);
    fail_over(&mut hub, "a", &[("b", 2), ("c", 1)]);
    expect(&hub, Progressing, &["b v2 2", "c v2 1"]);
}

#[test]
fn a_cluster_that_takes_the_canarys_place_in_its_stage_tries_the_revision() {
    let mut hub = Hub::running(json!({"stages": [stage("canary", &["a", "d"])]}));
    hub.set_image("v2");
    fail_over(&mut hub, "a", &[("b", 1), ("c", 1), ("d", 1)]);
    expect(&hub, Progressing, &["b v1 1", "c v1 1", "d v2 1"]);
}

#[test]
fn replicas_that_move_run_the_revision_that_their_new_cluster_is_due() {
    for (seconds, phase) in [(0, Progressing), (600, Halted)] {
        let mut hub = Hub::running(canary_first("Halt"));
        hub.set_image("v2");
        hub.wait(seconds);
        fail_over(&mut hub, "b", &[("a", 2), ("c", 2), ("d", 1)]);
        expect(&hub, phase, &["a v2 2", "c v1 2", "d v1 1"]);
    }
}

#[test]
fn a_failed_revision_does_not_move_with_the_canarys_replicas() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("bad");
    hub.wait(600);
    fail_over(&mut hub, "a", &[("b", 2), ("c", 1), ("d", 1)]);
    expect(&hub, Halted, &["b v1 2", "c v1 1", "d v1 1"]);
    assert!(hub.status().message.contains("not healthy within 600 s"));
}
