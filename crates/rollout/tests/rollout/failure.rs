//! What may not send out a revision that has failed, and what may.

use flotilla_api::RolloutPhase::{Halted, Progressing, RolledBack};
use serde_json::{Value, json};

use super::hub::{Hub, canary_first};
use super::registry;

fn failed(on_failure: &str) -> Hub {
    let mut hub = Hub::running(canary_first(on_failure));
    hub.set_image("bad");
    hub.wait(600);
    hub
}

#[test]
fn removing_rollout_does_not_send_a_revision_that_failed() {
    for (on_failure, phase, canary) in [("Halt", Halted, "bad"), ("Rollback", RolledBack, "v1")] {
        let mut hub = failed(on_failure);
        hub.set_rollout(Value::Null);
        hub.edit_binding(json!({"status": null}));
        hub.place(&[("a", 1), ("b", 4), ("c", 1), ("d", 1)]);
        hub.expect(phase, [canary, "v1", "v1"]);
        assert_eq!(hub.manifest("b")["spec"]["replicas"], 4);
        assert_eq!(hub.image("d"), "v1");
        let message = hub.status().message;
        let release = "at once with `flotilla rollout resume deployment.apps/web -n shop`";
        assert!(message.contains(release), "{message}");

        let mut mended = hub.clone();
        mended.set_image("v2");
        hub.request(|it| it.retry = true);
        for (hub, image) in [(mended, "v2"), (hub, "bad")] {
            assert_eq!(hub.images(), [0; 3].map(|_| Some(image.to_owned())));
            assert_eq!(hub.kept("ControllerRevision"), Vec::<Value>::new());
        }
    }
}

#[test]
fn a_new_override_does_not_send_out_a_template_that_failed_until_it_is_tried_again() {
    let mut hub = failed("Rollback");
    hub.model.put(registry("a", "a.example"));
    hub.expect(RolledBack, ["v1"; 3]);
    hub.request(|it| it.retry = true);
    hub.expect(Progressing, ["a.example/bad", "v1", "v1"]);
}

#[test]
fn an_override_that_failed_is_mended_by_its_own_change_and_by_no_other() {
    let mut hub = Hub::running(canary_first("Rollback"));
    hub.model.put(registry("a", "bad.example"));
    hub.settle();
    hub.wait(600);
    hub.model.put(registry("b", "b.example"));
    hub.expect(RolledBack, ["v1"; 3]);
    hub.model.put(registry("a", "a.example"));
    hub.expect(Progressing, ["a.example/v1", "v1", "v1"]);
}

#[test]
fn a_failure_that_is_mended_leaves_no_condition_though_its_record_was_dropped() {
    let mut hub = failed("Halt");
    hub.set_rollout(Value::Null);
    hub.edit_binding(json!({"status": {"rollout": null}}));
    hub.set_image("v2");
    assert_eq!(hub.images(), [0; 3].map(|_| Some("v2".to_owned())));
    assert_eq!(hub.binding().status.unwrap().conditions, []);
}
