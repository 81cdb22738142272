//! A binding that is deleted, or whose status another writer erases.

use flotilla_api::RolloutPhase::{self, AwaitingApproval, Paused, Progressing, RolledBack};
use flotilla_api::keys;
use serde_json::json;

use super::hub::{Hub, binding, canary_first};

#[track_caller]
fn survives(hub: &Hub, phase: RolloutPhase, images: [&str; 3]) {
    let (mut erased, mut rebuilt) = (hub.clone(), hub.clone());
    erased.edit_binding(json!({"status": {"rollout": null}}));
    rebuilt.rebuild_binding(&hub.binding());
    for mut after in [erased, rebuilt] {
        after.expect(phase, images);
        assert_eq!(after.status(), hub.status());
        for cluster in ["a", "b", "c"] {
            assert_eq!(after.work(cluster).spec, hub.work(cluster).spec);
        }
    }
}

#[test]
fn a_pause_a_wait_for_approval_and_a_failure_survive_the_loss_of_the_status_or_the_binding() {
    let mut rollout = canary_first("Rollback");
    let main = json!({"name": "main", "approval": "Manual", "maxConcurrent": 1});
    rollout["stages"].as_array_mut().unwrap().push(main);
    let mut hub = Hub::running(rollout);
    hub.request(|it| it.paused = true);
    hub.set_image("v2");
    survives(&hub, Paused, ["v1"; 3]);
    hub.request(|it| it.paused = false);
    hub.report("a", true);
    survives(&hub, AwaitingApproval, ["v2", "v1", "v1"]);
    hub.request(|it| it.approved.push("main".into()));
    survives(&hub, Progressing, ["v2", "v2", "v1"]);
    hub.wait(600);
    survives(&hub, RolledBack, ["v1"; 3]);
}

#[test]
fn a_pause_that_the_controller_first_sees_on_a_terminating_binding_is_kept() {
    let mut hub = Hub::running(canary_first("Halt"));
    let metadata = json!({
        "annotations": {keys::ROLLOUT: r#"{"paused":true}"#},
        "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": [keys::BINDING_FINALIZER],
    });
    let before = hub.binding();
    hub.edit_binding(json!({"metadata": metadata}));
    hub.settle();
    assert_eq!(hub.model.get(&binding()), None);
    hub.rebuild_binding(&before);
    hub.set_image("v2");
    hub.expect(Paused, ["v1"; 3]);
}

#[test]
fn scaling_does_not_write_the_record() {
    let mut hub = Hub::running(canary_first("Halt"));
    let before = hub.kept("ControllerRevision");
    hub.place(&[("a", 2), ("b", 2), ("c", 2)]);
    hub.report_all();
    assert_eq!(hub.kept("ControllerRevision"), before);
}

#[test]
fn a_binding_that_has_lost_its_rollout_field_waits_for_the_detector() {
    let mut hub = Hub::running(canary_first("Halt"));
    hub.set_image("v2");
    super::same_apply::claim(&mut hub, canary_first("Halt"));
    hub.set_rollout(serde_json::Value::Null);
    assert_eq!(hub.image("b"), "v1");
    hub.set_rollout(canary_first("Halt"));
    hub.expect(Progressing, ["v2", "v1", "v1"]);
}
