//! What holds back a policy's settings, and what does not.

use super::*;

fn lazy() -> Value {
    json!({"activationPreference": "Lazy"})
}

fn wanted(hub: &Hub, template: &Value) -> Value {
    hub.binding(template)["spec"]["placement"]["clusterAffinity"]["clusterNames"][0].clone()
}

#[test]
fn an_edit_of_a_lazy_policy_waits_for_the_templates_author() {
    let (mut hub, web, main) = bound(lazy());
    assert_eq!(hub.waiting(&web), "");
    hub.edit(&main, json!({"spec": only("two")}));
    hub.edit(
        &web,
        json!({"metadata": {"generation": 7, "labels": {keys::DELETION_PROTECTED: "Always"}}}),
    );
    hub.settle(&web);
    assert_eq!(wanted(&hub, &web), "one");
    assert_has(&hub.waiting(&web), &["True LazyActivation", "shop/main"]);

    hub.edit(&web, json!({"spec": {"replicas": 3}}));
    hub.settle(&web);
    assert_eq!(wanted(&hub, &web), "two");
    assert_eq!(hub.waiting(&web), "");
}

#[test]
fn turning_lazy_defers_the_same_edit_but_never_a_suspension() {
    let (mut hub, web, main) = bound(json!({}));
    let edit = merged(
        merged(lazy(), only("two")),
        json!({"suspension": {"dispatching": true}}),
    );
    hub.edit(&main, json!({"spec": edit}));
    hub.settle(&web);
    assert_eq!(wanted(&hub, &web), "one");
    assert_eq!(hub.binding(&web)["spec"]["suspension"]["dispatching"], true);
}

#[test]
fn only_a_template_last_written_before_its_lazy_policy_waits() {
    let at = |year: u32| format!("{year}-01-01T00:00:00Z");
    for (manager, subresource, written, waits) in [
        ("kubectl", "", 2020, true),
        ("kubectl", "", 2021, false),
        ("kubectl", "status", 2022, true),
        ("flotilla", "", 2022, true),
    ] {
        let edit = json!({
            "manager": manager, "subresource": subresource, "time": at(written),
            "fieldsV1": {"f:spec": {"f:replicas": {}}},
        });
        let web = merged(
            deployment("web"),
            json!({"metadata": {"creationTimestamp": at(2019), "managedFields": [edit]}}),
        );
        let main = merged(
            policy("main", lazy()),
            json!({"metadata": {"creationTimestamp": at(2021)}}),
        );
        let mut hub = Hub::with([web.clone(), main]);
        hub.settle(&web);
        assert_eq!(
            hub.binding(&web)["spec"]["placement"].is_null(),
            waits,
            "{edit}"
        );
        assert_eq!(
            hub.waiting(&web).contains("LazyActivation"),
            waits,
            "{edit}"
        );
    }
}

#[test]
fn a_missing_override_holds_back_the_first_placement_and_is_then_left_to_the_renderer() {
    for preference in [json!({}), lazy()] {
        let web = deployment("web");
        let spec = merged(
            merged(only("one"), preference),
            json!({"dependentOverrides": ["registry"]}),
        );
        let mut hub = Hub::with([web.clone(), policy("main", spec)]);
        hub.settle(&web);
        assert_eq!(wanted(&hub, &web), Value::Null);
        assert_has(
            &hub.waiting(&web),
            &["True DependentOverrideMissing", "registry"],
        );

        let registry = merged(
            object("policy.karmada.io/v1alpha1", "OverridePolicy", "registry"),
            json!({"spec": {}}),
        );
        hub.put(registry.clone());
        hub.settle(&web);
        assert_eq!(wanted(&hub, &web), "one");

        hub.remove(&registry);
        let needed = &hub.binding(&web)["metadata"]["annotations"][keys::DEPENDENT_OVERRIDES];
        assert_eq!(needed, r#"[{"namespace":"shop","name":"registry"}]"#);
        hub.edit(&web, json!({"spec": {"replicas": 3}}));
        hub.settle(&web);
        assert_eq!(hub.binding(&web)["spec"]["replicas"], 3);
        assert_eq!(hub.waiting(&web), "");
    }
}

#[test]
fn a_takeover_that_waits_for_an_override_lets_edits_flow_under_the_old_placement() {
    let (mut hub, web, main) = bound(json!({}));
    hub.put(policy(
        "next",
        merged(only("two"), json!({"dependentOverrides": ["registry"]})),
    ));
    hub.remove(&main);
    hub.settle(&web);
    hub.model.now += Vacancy::DURATION;
    hub.edit(&web, json!({"spec": {"replicas": 3}}));
    hub.settle(&web);
    assert_eq!(wanted(&hub, &web), "one");
    assert_eq!(hub.binding(&web)["spec"]["replicas"], 3);
}

#[test]
fn a_missing_priority_class_is_reported_and_holds_nothing_back() {
    let priority =
        json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": "urgent"});
    let (mut hub, web, _) = bound(json!({"schedulePriority": priority}));
    assert_eq!(wanted(&hub, &web), "one");
    assert_has(&hub.waiting(&web), &["True PriorityClassMissing", "urgent"]);
    hub.put(merged(
        cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", "urgent"),
        json!({"value": 70}),
    ));
    hub.settle(&web);
    assert_eq!(
        hub.binding(&web)["spec"]["schedulePriority"]["priority"],
        70
    );
    assert_eq!(hub.waiting(&web), "");
}
