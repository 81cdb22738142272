//! How a dependency's binding follows the workloads that need it.

use super::*;

fn settings() -> Value {
    object("v1", "ConfigMap", "settings")
}

fn with_dependency(spec: Value) -> (Hub, Value, Value) {
    let (mut hub, web, main) = bound(merged(json!({"propagateDeps": true}), spec));
    hub.put(settings());
    hub.settle(&web);
    hub.settle(&settings());
    (hub, web, main)
}

#[test]
fn a_missing_dependency_is_named_and_attached_once_it_exists() {
    let (mut hub, web, _) = bound(json!({"propagateDeps": true}));
    hub.model.serve("v1", "ConfigMap", true);
    hub.settle(&web);
    assert_has(
        &hub.waiting(&web),
        &["True DependencyMissing", "ConfigMap shop/settings"],
    );
    hub.put(settings());
    assert_eq!(hub.settle(&settings()), ["create ResourceBinding"]);
    hub.settle(&web);
    assert_eq!(hub.waiting(&web), "");
    let binding = hub.binding(&settings());
    let clusters = json!([{"name": "one", "replicas": 2}]);
    assert_eq!(
        binding["spec"]["requiredBy"],
        json!([{"namespace": "shop", "name": "web-deployment", "clusters": clusters}])
    );
    assert_eq!(
        binding["metadata"]["labels"][names::depended_by_label("shop", "web-deployment")],
        "uid-web"
    );
}

#[test]
fn a_binding_that_no_workload_needs_is_emptied_and_keeps_preservation() {
    let (mut hub, web, main) = with_dependency(
        json!({"preserveResourcesOnDeletion": true, "suspension": {"dispatching": true}}),
    );
    assert_eq!(
        hub.binding(&settings())["spec"]["suspension"],
        json!({"dispatching": true})
    );
    hub.edit(&main, json!({"spec": {"propagateDeps": false}}));
    hub.settle(&web);
    assert_eq!(hub.settle(&settings()), ["patch ResourceBinding"]);
    let binding = hub.binding(&settings());
    assert!(binding["spec"]["requiredBy"].is_null() && binding["spec"]["suspension"].is_null());
    assert_eq!(binding["spec"]["preserveResourcesOnDeletion"], true);
    assert_eq!(
        binding["metadata"]["labels"],
        json!({keys::BINDING_ID: "uid-settings"})
    );
}

#[test]
fn parents_that_disagree_are_named_and_suspend_only_where_all_do() {
    let (mut hub, _, _) = with_dependency(json!({}));
    let api = deployment("api");
    let spec = json!({"priority": 1, "propagateDeps": true, "conflictResolution": "Overwrite", "suspension": {"dispatching": true}});
    hub.put(policy("forceful", spec));
    hub.put(api.clone());
    hub.settle(&api);
    hub.edit_binding(
        &api,
        json!({"spec": {"clusters": [{"name": "one"}, {"name": "two"}]}}),
    );
    hub.settle(&settings());
    let spec = &hub.binding(&settings())["spec"];
    assert_eq!(spec["conflictResolution"], "Overwrite");
    assert_eq!(
        spec["suspension"],
        json!({"dispatchingOnClusters": {"clusterNames": ["two"]}})
    );
    let warning = &hub.plan(&settings()).warnings[0];
    assert_eq!(warning.reason.as_str(), "DependencyPolicyConflict");
    assert_has(
        &warning.message,
        &[
            "ConflictResolution conflicted (Overwrite vs Abort)",
            "api-deployment has it",
            "web-deployment does not",
        ],
    );
}

#[test]
fn a_dependency_with_its_own_policy_keeps_that_policys_settings() {
    let (mut hub, _, _) = with_dependency(json!({"conflictResolution": "Overwrite"}));
    let own = policy("own", selecting(&settings()));
    hub.put(own.clone());
    hub.settle(&settings());
    let before = hub.binding(&settings());
    assert_eq!(before["spec"]["conflictResolution"], "Abort");
    assert_eq!(before["spec"]["requiredBy"][0]["name"], "web-deployment");

    hub.remove(&own);
    hub.edit(&settings(), json!({"data": {"colour": "blue"}}));
    hub.settle(&settings());
    let revision = |binding: &Value| binding["metadata"]["annotations"][keys::REVISION].clone();
    assert_ne!(
        revision(&hub.binding(&settings())),
        revision(&before),
        "edits go on flowing"
    );
}

#[test]
fn scripts_select_by_label_and_hear_of_kinds_that_cannot_follow() {
    let (mut hub, web, _) = bound(json!({"propagateDeps": true}));
    let source = "function GetDependencies(t) return {
        {apiVersion = 'v1', kind = 'Secret', labelSelector = {matchLabels = {app = 'web'}}},
        {apiVersion = 'v1', kind = 'Namespace', name = 'shop'},
        {apiVersion = 'v1', kind = 'Event', name = 'noise'},
    } end";
    hub.put(scripts("needs", "dependencyInterpretation", source));
    hub.model.serve("v1", "Event", true);
    let secret = |name, app| {
        merged(
            object("v1", "Secret", name),
            json!({"metadata": {"labels": {"app": app}}}),
        )
    };
    let (mine, other) = (secret("mine", "web"), secret("other", "api"));
    hub.put(mine.clone());
    hub.put(other.clone());
    hub.settle(&web);
    assert_has(
        &hub.waiting(&web),
        &[
            "True DependencyNotPropagated",
            "kind Event",
            "--skipped-propagating-apis",
            "kind Namespace",
        ],
    );
    assert_eq!(hub.settle(&mine), ["create ResourceBinding"]);
    assert_eq!(hub.settle(&other), NOTHING);
}

#[test]
fn a_dependency_in_another_namespace_is_named_and_holds_nothing_back() {
    let (mut hub, web, _) = bound(json!({"propagateDeps": true}));
    let source = "function GetDependencies(t) return {
        {apiVersion = 'v1', kind = 'ConfigMap', name = 'settings'},
        {apiVersion = 'v1', kind = 'ConfigMap', name = 'settings', namespace = 'other'},
    } end";
    hub.put(scripts("needs", "dependencyInterpretation", source));
    let foreign = merged(
        settings(),
        json!({"metadata": {"namespace": "other", "uid": "foreign"}}),
    );
    hub.put(settings());
    hub.put(foreign.clone());
    hub.settle(&web);
    assert_has(
        &hub.waiting(&web),
        &["True DependencyNotPropagated", "own namespace"],
    );
    assert_eq!(hub.settle(&settings()), ["create ResourceBinding"]);
    assert_eq!(hub.settle(&foreign), NOTHING);
}
