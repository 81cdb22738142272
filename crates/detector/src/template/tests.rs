//! Claiming, releasing and identity.

mod activation;
mod dependencies;
mod reserved;
mod rollouts;
mod succession;

use flotilla_api::{Vacancy, keys, names};
use flotilla_runtime::{Target, Unknown};
use serde_json::{Value, json};

use super::*;
use crate::testing::*;

const NOTHING: [&str; 0] = [];
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn only(cluster: &str) -> Value {
    json!({"placement": {"clusterAffinity": {"clusterNames": [cluster]}}})
}

/// Deployment `web`, bound under policy `main` and scheduled to cluster `one`.
fn bound(spec: Value) -> (Hub, Value, Value) {
    let (web, main) = (deployment("web"), policy("main", merged(only("one"), spec)));
    let mut hub = Hub::with([web.clone(), main.clone()]);
    hub.settle(&web);
    hub.edit_binding(
        &web,
        json!({"spec": {"clusters": [{"name": "one", "replicas": 2}]}}),
    );
    (hub, web, main)
}

fn claimant(object: &Value) -> &str {
    object["metadata"]["annotations"][keys::POLICY_NAME]
        .as_str()
        .unwrap_or_default()
}

#[test]
fn a_new_template_costs_one_claim_and_one_complete_binding() {
    let web = deployment("web");
    let mut hub = Hub::with([web.clone(), policy("main", json!({}))]);
    assert_eq!(
        hub.settle(&web),
        ["patch Deployment", "create ResourceBinding"]
    );
    let Value::Object(binding) = hub.binding(&web) else {
        panic!("no binding")
    };
    let (meta, spec) = (&binding["metadata"], &binding["spec"]);
    assert_eq!(meta["finalizers"], json!([keys::BINDING_FINALIZER]));
    assert_eq!(
        meta["labels"],
        json!({keys::BINDING_ID: "uid-web", keys::POLICY_ID: "uid-main"})
    );
    assert_eq!(meta["ownerReferences"][0]["blockOwnerDeletion"], true);
    assert_eq!(
        [
            &spec["replicas"],
            &spec["replicaRequirements"],
            &spec["placement"]
        ],
        [&json!(2), &json!({"namespace": "shop"}), &json!({})]
    );
    hub.edit(&web, json!({"status": {"readyReplicas": 2}}));
    assert_eq!(hub.settle(&web), NOTHING);
}

#[test]
fn a_role_gets_a_binding_and_no_markers() {
    let role = cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", "a:b");
    let mut hub = Hub::with([role.clone(), cluster_policy("roles", selecting(&role))]);
    assert_eq!(hub.settle(&role), ["create ClusterResourceBinding"]);
    assert_eq!(
        hub.binding(&role)["spec"]["replicaRequirements"],
        Value::Null
    );
}

#[test]
fn markers_on_a_template_are_corrected_and_never_believed() {
    let annotations = json!({keys::POLICY_NAMESPACE: "shop", keys::POLICY_NAME: "low"});
    let web = merged(
        deployment("web"),
        json!({"metadata": {"labels": {keys::POLICY_ID: "uid-low"}, "annotations": annotations}}),
    );
    let mut hub = Hub::with([
        web.clone(),
        policy("low", json!({})),
        policy("high", json!({"priority": 1})),
    ]);
    hub.settle(&web);
    assert_eq!(
        [claimant(&hub.get(&web)), claimant(&hub.binding(&web))],
        ["high", "high"]
    );
}

#[test]
fn objects_that_policies_must_leave_alone_get_no_binding() {
    let namespace = cluster_scoped("v1", "Namespace", "team");
    let labelled = |object: &Value, key: &str| {
        merged(
            object.clone(),
            json!({"metadata": {"labels": {key: "True"}}}),
        )
    };
    for (template, is_bound) in [
        (
            merged(
                deployment("web"),
                json!({"metadata": {"namespace": "kube-public"}}),
            ),
            false,
        ),
        (
            merged(
                deployment("web"),
                json!({"metadata": {"deletionTimestamp": LONG_AGO}}),
            ),
            false,
        ),
        (labelled(&deployment("web"), keys::CLAIMED_BY), false),
        (object("v1", "Event", "noise"), false),
        (labelled(&namespace, keys::SKIP_AUTO_PROPAGATION), true),
        (namespace, false),
    ] {
        let mut hub = Hub::with([
            template.clone(),
            cluster_policy("all", selecting(&template)),
        ]);
        assert_eq!(!hub.settle(&template).is_empty(), is_bound, "{template}");
    }
}

#[test]
fn a_released_binding_keeps_what_runs_until_another_policy_takes_it() {
    let (mut hub, web, main) = bound(json!({}));
    let before = hub.binding(&web)["spec"].clone();
    hub.remove(&main);
    hub.edit(&web, json!({"spec": {"replicas": 9}}));
    hub.settle(&web);
    assert_eq!(hub.binding(&web)["spec"], before);
    assert_eq!(
        [claimant(&hub.get(&web)), claimant(&hub.binding(&web))],
        ["", ""]
    );
    assert_has(
        &hub.waiting(&web),
        &["True NoPolicy", "delete this binding"],
    );

    hub.put(policy("next", json!({})));
    hub.model.now += Vacancy::DURATION;
    hub.settle(&web);
    assert_eq!(hub.binding(&web)["spec"]["replicas"], 9);
    assert_eq!(hub.binding(&web)["spec"]["clusters"], before["clusters"]);
    assert_eq!(hub.waiting(&web), "");
}

#[test]
fn nothing_is_released_or_bound_in_a_terminating_namespace() {
    let (mut hub, web, main) = bound(json!({}));
    hub.put(merged(
        cluster_scoped("v1", "Namespace", "shop"),
        json!({"metadata": {"deletionTimestamp": LONG_AGO}}),
    ));
    hub.remove(&main);
    assert_eq!(hub.settle(&web), NOTHING);
}

#[test]
fn the_binding_of_an_earlier_template_is_deleted_and_never_updated() {
    let (mut hub, web, _) = bound(json!({}));
    hub.put(merged(web.clone(), json!({"metadata": {"uid": "second"}})));
    assert_eq!(hub.settle(&web), ["delete ResourceBinding"]);
    // The binding controller takes its finalizer off.
    hub.remove(&hub.binding(&web));
    assert_eq!(
        hub.settle(&web),
        ["patch Deployment", "create ResourceBinding"]
    );
    hub.remove(&web);
    assert_eq!(hub.settle(&web), ["delete ResourceBinding"]);
    hub.remove(&hub.binding(&web));
    assert!(hub.plan(&web).gone);
}

#[test]
fn a_binding_that_lingers_names_what_holds_it() {
    let (mut hub, web, _) = bound(json!({}));
    hub.edit_binding(
        &web,
        json!({"metadata": {"deletionTimestamp": LONG_AGO, "finalizers": ["example.com/audit"]}}),
    );
    hub.edit(&web, json!({"spec": {"replicas": 9}}));
    assert_eq!(hub.settle(&web), ["patch-status ResourceBinding"]);
    assert_has(
        &hub.waiting(&web),
        &["True BindingTerminating", "example.com/audit"],
    );
    assert_has(&hub.plan(&web).warnings[0].message, &["example.com/audit"]);
}

#[test]
fn a_missing_kind_is_not_a_deletion() {
    let (hub, web, _) = bound(json!({}));
    let mut hub = Hub::with([hub.binding(&web)]);
    assert_eq!(hub.settle(&web), ["patch-status ResourceBinding"]);
    assert_has(&hub.waiting(&web), &["True KindMissing"]);
}

#[test]
fn an_orphaned_binding_stays_until_the_gate_has_read_it() {
    let (mut hub, web, _) = bound(json!({}));
    hub.edit_binding(&web, json!({"metadata": {"ownerReferences": null}}));
    assert_eq!(
        hub.settle(&web),
        ["patch ResourceBinding"],
        "a live template is its owner again"
    );

    hub.edit_binding(&web, json!({"metadata": {"ownerReferences": null}}));
    hub.put(work(&web, "one", 2));
    hub.remove(&web);
    assert_eq!(hub.settle(&web), NOTHING);
    hub.put(marked(work(&web, "one", 2), "TemplateOrphaned"));
    assert_eq!(hub.settle(&web), ["delete ResourceBinding"]);
}

#[test]
fn a_rebuilt_binding_starts_from_the_works_and_their_policy() {
    let web = deployment("web");
    let of_main = json!({"spec": {"flotilla": {"policy": {"namespace": "shop", "name": "main"}}}});
    let mut hub = Hub::with([
        web.clone(),
        policy("main", json!({"dependentOverrides": ["since-deleted"]})),
        policy("better", json!({"priority": 1})),
        merged(work(&web, "one", 2), of_main),
        marked(work(&web, "two", 1), "NoLongerPlaced"),
        merged(
            work(&web, "three", 1),
            json!({"spec": {"flotilla": {"role": "Required"}}}),
        ),
    ]);
    hub.settle(&web);
    assert_eq!(
        hub.binding(&web)["spec"]["clusters"],
        json!([{"name": "one", "replicas": 2}])
    );
    assert_eq!(claimant(&hub.binding(&web)), "main");
}

#[test]
fn a_taken_name_falls_back() {
    let (mut hub, _, _) = bound(json!({}));
    let twin = object("example.com/v1", "Deployment", "web");
    hub.put(twin.clone());
    hub.put(policy("twin", selecting(&twin)));
    hub.settle(&twin);
    let target = Target::hub::<ResourceBinding>("shop", &names::binding_fallback(&id(&twin)));
    assert_eq!(
        hub.model.get(&target).unwrap()["spec"]["resource"]["apiVersion"],
        "example.com/v1"
    );
}

#[test]
fn a_binding_that_another_tool_manages_is_left_alone() {
    let (mut hub, web, _) = bound(json!({}));
    hub.edit_binding(
        &web,
        json!({"metadata": {"labels": {keys::BINDING_MANAGED_BY: "other"}}}),
    );
    hub.remove(&web);
    assert_eq!(hub.settle(&web), NOTHING);
}

#[test]
fn a_refresh_keeps_what_others_wrote() {
    let (mut hub, web, main) = bound(json!({}));
    hub.edit_binding(&web, json!({"spec": {"suspension": {"scheduling": true}}}));
    let affinity = json!({"workloadAffinity": {"antiAffinity": {"groupByLabelKey": "app"}}});
    hub.edit(
        &main,
        json!({"spec": {"suspension": {"dispatching": true}, "placement": affinity}}),
    );
    assert_eq!(hub.settle(&web), ["patch ResourceBinding"]);
    let spec = &hub.binding(&web)["spec"];
    assert_eq!(
        spec["suspension"],
        json!({"dispatching": true, "scheduling": true})
    );
    assert_eq!(
        spec["workloadAffinityGroups"],
        json!({"antiAffinityGroup": "app=web"})
    );
    assert_eq!(spec["clusters"][0]["name"], "one");
}

#[test]
fn a_failing_script_freezes_a_binding_and_holds_back_a_first_placement() {
    let (mut hub, web, _) = bound(json!({}));
    let (api, before) = (deployment("api"), hub.binding(&web));
    let broken = scripts(
        "broken",
        "replicaResource",
        "function GetReplicas(t) error('no count') end",
    );
    hub.put(broken.clone());
    hub.put(api.clone());
    hub.edit(&web, json!({"spec": {"replicas": 9}}));
    assert_eq!(hub.settle(&web), ["patch-status ResourceBinding"]);
    hub.settle(&api);
    assert_eq!(hub.binding(&web)["spec"], before["spec"]);
    assert_eq!(hub.binding(&api)["spec"]["placement"], Value::Null);
    assert_has(
        &hub.waiting(&api),
        &["True InterpretFailed", "broken", "no count"],
    );

    hub.remove(&broken);
    hub.settle(&api);
    assert_eq!(hub.binding(&api)["spec"]["replicas"], 2);
}

#[test]
fn nothing_is_planned_from_a_template_too_deep_to_decode() -> Result<(), Unknown> {
    let (mut hub, web, _) = bound(json!({}));
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    hub.edit(&web, json!({"spec": {"deep": deep}}));
    let plan = hub.model.plan(Templates(Settings::default()), &id(&web))?;
    assert!(plan.writes.is_empty());
    assert_has(&plan.warnings[0].message, &["cannot be decoded"]);
    Ok(())
}

#[test]
fn a_divided_workload_whose_script_is_deleted_keeps_its_shares() {
    let pool = object("example.com/v1", "Pool", "pool");
    let counting = merged(
        scripts(
            "count",
            "replicaResource",
            "function GetReplicas(t) return 4 end",
        ),
        json!({"spec": {"target": {"apiVersion": "example.com/v1", "kind": "Pool"}}}),
    );
    let main = policy(
        "main",
        merged(
            selecting(&pool),
            json!({"placement": {"replicaScheduling": {}}}),
        ),
    );
    let mut hub = Hub::with([pool.clone(), counting.clone(), main.clone()]);
    hub.settle(&pool);
    hub.edit_binding(
        &pool,
        json!({"spec": {"clusters": [{"name": "one", "replicas": 4}]}}),
    );
    hub.remove(&counting);
    hub.settle(&pool);
    assert_eq!(hub.binding(&pool)["spec"]["replicas"], 4);
    assert_has(
        &hub.waiting(&pool),
        &["True InterpretFailed", "no longer known"],
    );

    hub.edit(&main, json!({"spec": {"placement": null}}));
    hub.settle(&pool);
    assert_eq!(hub.waiting(&pool), "");
}
