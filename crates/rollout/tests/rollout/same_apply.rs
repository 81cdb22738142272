//! A `rollout` that comes in the same apply as a change.

use flotilla_api::RolloutPhase::Progressing;
use flotilla_api::{Claim, PolicyRef};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first, template};

/// Gives the binding a policy, whose settings the detector has yet to copy.
pub(super) fn claim(hub: &mut Hub, rollout: Value) {
    hub.model.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"namespace": "shop", "name": "web"},
        "spec": {"resourceSelectors": [], "flotilla": {"rollout": rollout}},
    }));
    let policy = PolicyRef {
        namespace: "shop".to_owned(),
        name: "web".to_owned(),
    };
    let mut metadata = hub.binding().metadata;
    Claim {
        policy,
        uid: "policy".into(),
    }
    .write(&mut metadata);
    hub.edit_binding(json!({"metadata": metadata}));
}

fn edit_as(hub: &mut Hub, manager: &str, spec: Value) {
    let entry = |manager: &str, time: &str| json!({"manager": manager, "operation": "Update", "time": time});
    let managers = [
        entry("kubectl-client-side-apply", "2020-01-01T00:00:00Z"),
        entry(manager, "2020-01-02T00:00:00Z"),
    ];
    hub.edit(
        &template(),
        json!({"metadata": {"managedFields": managers}, "spec": spec}),
    );
}

fn image(image: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "app", "image": image}]}}})
}

#[test]
fn a_change_is_staged_by_a_rollout_that_follows_it_in_the_same_apply() {
    let mut hub = Hub::running(Value::Null);
    edit_as(&mut hub, "kubectl-client-side-apply", image("bad"));
    hub.settle();
    hub.set_rollout(canary_first("Halt"));
    hub.expect(Progressing, ["bad", "v1", "v1"]);
}

#[test]
fn a_change_waits_for_a_rollout_that_is_in_the_policy_and_not_yet_in_the_binding() {
    let mut hub = Hub::running(Value::Null);
    claim(&mut hub, canary_first("Halt"));
    hub.set_image("bad");
    hub.wait(60);
    hub.set_rollout(canary_first("Halt"));
    hub.expect(Progressing, ["bad", "v1", "v1"]);
}

#[test]
fn an_applied_change_waits_a_second_and_a_lone_edit_or_scaling_not_at_all() {
    let mut hub = Hub::running(Value::Null);
    let (mut lone, mut scaled) = (hub.clone(), hub.clone());
    edit_as(&mut lone, "kubectl-set", image("v2"));
    lone.settle();
    assert_eq!(lone.image("b"), "v2");
    edit_as(&mut scaled, "helm", json!({}));
    scaled.place(&[("a", 2), ("b", 2), ("c", 2)]);
    assert_eq!(scaled.manifest("b")["spec"]["replicas"], 2);

    edit_as(&mut hub, "helm", image("v2"));
    let (version, start) = (hub.model.version(), hub.model.now);
    hub.settle();
    let end = start + SignedDuration::from_secs(1);
    assert_eq!(
        (hub.model.version(), hub.process.next_timer()),
        (version, Some(end))
    );
    hub.wait(1);
    assert_eq!(hub.images(), [0; 3].map(|_| Some("v2".to_owned())));
}
