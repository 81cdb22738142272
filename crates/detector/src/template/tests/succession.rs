//! What becomes of the templates of a deleted policy. Every plan here starts with no memory, as
//! after a restart.

use jiff::SignedDuration;

use super::*;

const MOMENT: SignedDuration = SignedDuration::from_secs(1);

/// `main` has just been deleted, and `broad` would place the Deployment elsewhere.
fn vacated() -> (Hub, Value, Value) {
    let (mut hub, web, main) = bound(json!({}));
    hub.put(policy("broad", merged(only("two"), json!({"priority": 9}))));
    hub.remove(&main);
    hub.settle(&web);
    (hub, web, main)
}

#[test]
fn no_other_policy_takes_a_deleted_ones_templates_for_thirty_seconds() {
    let (mut hub, web, _) = vacated();
    let end = hub.model.now + SignedDuration::from_secs(30);
    hub.model.now = end - MOMENT;
    assert_eq!(hub.settle(&web), NOTHING);
    assert_eq!(hub.plan(&web).recheck, Some(end));
    assert_eq!(
        hub.binding(&web)["spec"]["placement"],
        only("one")["placement"]
    );
    let release = "kubectl annotate rb web-deployment -n shop flotilla.dev/vacancy-";
    assert_has(
        &hub.waiting(&web),
        &["True PolicyDeleted", "shop/main", "shop/broad", release],
    );

    hub.model.now = end;
    hub.settle(&web);
    assert_eq!(claimant(&hub.binding(&web)), "broad");
    assert_eq!(hub.waiting(&web), "");
}

#[test]
fn a_successor_of_its_name_keeps_the_templates_however_late_it_is_seen() {
    for delay in [MOMENT, Vacancy::DURATION * 10] {
        let (mut hub, web, main) = vacated();
        hub.put(merged(main, json!({"metadata": {"uid": "second"}})));
        hub.model.now += delay;
        hub.settle(&web);
        let binding = hub.binding(&web);
        assert_eq!(binding["metadata"]["labels"][keys::POLICY_ID], "second");
        assert_eq!(
            binding["metadata"]["annotations"][keys::VACANCY],
            Value::Null
        );
        assert_eq!(hub.waiting(&web), "");
    }
}

#[test]
fn a_policy_that_was_replaced_unseen_keeps_its_templates() {
    let (mut hub, web, main) = bound(json!({}));
    hub.put(policy("better", json!({"priority": 1})));
    hub.edit(&main, json!({"metadata": {"uid": "second"}}));
    hub.settle(&web);
    assert_eq!(
        hub.binding(&web)["metadata"]["labels"][keys::POLICY_ID],
        "second"
    );
}

#[test]
fn a_policy_that_comes_after_the_deletion_waits_too_even_to_preempt() {
    let (mut hub, web, main) = bound(json!({}));
    hub.remove(&main);
    hub.settle(&web);
    let by_name = [deployments(json!({"name": "web"}))];
    let preempts = json!({"preemption": "Always", "priority": 9, "resourceSelectors": by_name});
    hub.put(policy("urgent", preempts));
    hub.settle(&web);
    assert_has(&hub.waiting(&web), &["True PolicyDeleted", "shop/urgent"]);
}

#[test]
fn removing_the_annotation_ends_the_wait() {
    let (mut hub, web, _) = vacated();
    hub.edit_binding(
        &web,
        json!({"metadata": {"annotations": {keys::VACANCY: null}}}),
    );
    hub.settle(&web);
    assert_eq!(claimant(&hub.binding(&web)), "broad");
}

#[test]
fn a_policy_that_is_edited_to_match_no_more_hands_over_at_once() {
    let (mut hub, web, main) = bound(json!({}));
    hub.put(policy("other", json!({})));
    let elsewhere = [deployments(json!({"name": "api"}))];
    hub.edit(&main, json!({"spec": {"resourceSelectors": elsewhere}}));
    hub.settle(&web);
    assert_eq!(claimant(&hub.binding(&web)), "other");
}

#[test]
fn the_wait_holds_when_the_binding_went_with_the_policy() {
    let web = deployment("web");
    let of_main = json!({"spec": {"flotilla": {"policy": {"namespace": "shop", "name": "main"}}}});
    let running = merged(work(&web, "one", 2), of_main);
    let mut hub = Hub::with([web.clone(), policy("broad", only("two")), running]);
    hub.settle(&web);
    assert_has(&hub.waiting(&web), &["True PolicyDeleted"]);

    hub.put(policy("main", only("one")));
    hub.settle(&web);
    assert_eq!(claimant(&hub.binding(&web)), "main");
    assert_eq!(
        hub.binding(&web)["spec"]["clusters"],
        json!([{"name": "one", "replicas": 2}])
    );
}
