//! Templates that are deleted and created again, and first placements that take over.

use flotilla_api::RolloutPhase::{Complete, Halted, Progressing};
use serde_json::{Value, json};

use super::hub::{Hub, binding, canary_first, template};

/// Deletes the template and its binding, and creates both again some seconds later.
pub(super) fn recreate(hub: &mut Hub, image: &str, seconds: i64) {
    let mut successor = hub.model.get(&template()).cloned().unwrap();
    successor["metadata"]["uid"] = "successor".into();
    successor["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    let mut bound = json!(hub.binding());
    bound["metadata"] = json!({"namespace": "shop", "name": "web", "uid": "second"});
    bound["status"] = Value::Null;
    hub.model.remove(&template());
    hub.model.remove(&binding());
    hub.wait(seconds);
    hub.model.put(successor).put(bound);
    hub.settle();
}

#[test]
fn a_template_that_is_created_again_goes_by_its_stages_while_the_old_copies_serve() {
    let mut hub = Hub::running(canary_first("Halt"));
    let before = hub.manifest("b");
    recreate(&mut hub, "bad", 20);
    hub.expect(Progressing, ["bad", "v1", "v1"]);
    hub.wait(600);
    hub.expect(Halted, ["bad", "v1", "v1"]);
    assert_eq!(hub.manifest("b"), before);

    hub.set_image("v2");
    hub.report_all();
    hub.expect(Complete, ["v2"; 3]);
}

#[test]
fn a_template_that_comes_back_after_its_copies_have_gone_is_staged_unless_it_was_good() {
    let mut hub = Hub::running(canary_first("Rollback"));
    let (mut same, mut late) = (hub.clone(), hub.clone());
    recreate(&mut same, "v1", 30);
    same.expect(Complete, ["v1"; 3]);

    recreate(&mut hub, "bad", 30);
    hub.wait(600);
    assert_eq!(hub.status().phase, Halted);
    assert_eq!(hub.images(), [Some("bad".to_owned()), None, None]);

    recreate(&mut late, "v2", 30);
    late.report_all();
    late.expect(Complete, ["v2"; 3]);
}

#[test]
fn a_first_placement_that_may_overwrite_what_runs_goes_by_its_stages() {
    let mut hub = Hub::unplaced(canary_first("Rollback"));
    hub.edit_binding(json!({"spec": {"conflictResolution": "Overwrite"}}));
    hub.place(&[("a", 1), ("b", 1), ("c", 1)]);
    assert_eq!(hub.images(), [Some("v1".to_owned()), None, None]);
    hub.report_all();
    hub.expect(Complete, ["v1"; 3]);
}

#[test]
fn a_cluster_that_joins_the_first_rollout_of_overridden_copies_waits_for_its_stage() {
    let mut hub = Hub::running(Value::Null);
    for cluster in ["a", "b", "c"] {
        hub.model.put(super::registry(cluster, "mirror.example"));
    }
    hub.report_all();
    hub.edit_binding(json!({"spec": {"flotilla": {"rollout": canary_first("Halt")}}}));
    hub.set_image("v2");
    hub.place(&[("a", 1), ("b", 1), ("c", 1), ("d", 1)]);
    assert_eq!(hub.model.get(&hub.work_at("d")), None);
    hub.report("a", true);
    assert_eq!(hub.image("d"), "v2");
}
