//! What a manifest waits for, and what it must never wait for.

use std::sync::Arc;

use flotilla_api::{ObjectId, Reason, ResourceBinding, Work, conditions, group_of, keys, names};
use flotilla_model::{Model, Process};
use flotilla_runtime::Target;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::tests::{HOME, edit, placed, settle, works};

fn id_of(object: &Value) -> ObjectId {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let [namespace, name] = ["namespace", "name"].map(|it| text(&object["metadata"][it]));
    let version = text(&object["apiVersion"]);
    ObjectId::new(
        group_of(&version),
        &text(&object["kind"]),
        &namespace,
        &name,
    )
}

fn binding_of(object: &Value) -> Target {
    let id = id_of(object);
    Target::hub::<ResourceBinding>(&id.namespace, &names::binding(&id))
}

fn work_of(object: &Value) -> Target {
    Target::hub::<Work>(HOME, &names::work(&id_of(object)))
}

fn config(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name}})
}

fn api(image: &str, reference: Value) -> Value {
    let container = json!({"image": image, "envFrom": [{"configMapRef": reference}]});
    let pod = json!({"metadata": {"labels": {"app": "api"}}, "spec": {"containers": [container]}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "api"}, "spec": {"replicas": 1, "template": pod}})
}

/// Puts a template on the hub with a binding to cluster `a`, and plans its Works.
fn send(hub: &mut Model, object: &Value) {
    let (id, replicas) = (
        id_of(object),
        object["spec"]["replicas"].as_i64().unwrap_or(0),
    );
    let resource = json!({"apiVersion": object["apiVersion"], "kind": id.kind, "namespace": id.namespace, "name": id.name});
    let mut metadata = json!({"name": names::binding(&id)});
    let kind = match id.namespace.as_str() {
        "" => "ClusterResourceBinding",
        namespace => {
            metadata["namespace"] = namespace.into();
            "ResourceBinding"
        }
    };
    hub.put(object.clone()).put(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": kind, "metadata": metadata,
        "spec": {"resource": resource, "replicas": replicas, "clusters": [{"name": "a", "replicas": replicas}]},
    }));
    plan(hub, object);
}

fn plan(hub: &mut Model, object: &Value) {
    let _ = settle(hub, works, &id_of(object));
}

/// Has the member answer a Work with this reason, and these further fields in its report.
fn answer(hub: &mut Model, object: &Value, reason: &str, health: &str, mut report: Value) {
    let status = if reason == "AppliedSuccessful" {
        "True"
    } else {
        "False"
    };
    let applied = json!({"type": "Applied", "status": status, "reason": reason, "message": "no room", "lastTransitionTime": hub.now});
    let identifier = json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
    report["observedGeneration"] = 1.into();
    let status = json!({"conditions": [applied], "flotilla": report, "manifestStatuses": [{"identifier": identifier, "health": health}]});
    edit(
        hub,
        &work_of(object),
        json!({"metadata": {"generation": 1}, "status": status}),
    );
}

fn accept(hub: &mut Model, object: &Value, health: &str) {
    answer(hub, object, "AppliedSuccessful", health, json!({}));
}

fn refuse(hub: &mut Model, object: &Value) {
    answer(
        hub,
        object,
        Reason::AppliedFailed.as_str(),
        "Unknown",
        json!({}),
    );
}

fn manifest(hub: &Model, object: &Value) -> Value {
    let work = hub.get(&work_of(object));
    work.map_or(Value::Null, |it| {
        it["spec"]["workload"]["manifests"][0].clone()
    })
}

fn image(hub: &Model, object: &Value) -> Value {
    manifest(hub, object)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

fn rendered(hub: &Model, object: &Value) -> String {
    let all = &hub.get(&binding_of(object)).unwrap()["status"]["conditions"];
    let mut all = all.as_array().into_iter().flatten();
    let found = all.find(|it| it["type"] == conditions::RENDERED);
    found.map(Value::to_string).unwrap_or_default()
}

#[test]
fn a_first_revision_waits_for_its_dependency_and_a_short_wait_writes_nothing() {
    let (mut hub, settings) = (placed(), config("settings"));
    let first = api("v1", json!({"name": "settings"}));
    send(&mut hub, &settings);
    send(&mut hub, &first);
    assert_eq!(
        (image(&hub, &first), rendered(&hub, &first)),
        (Value::Null, String::new())
    );
    accept(&mut hub, &settings, "Healthy");
    plan(&mut hub, &first);
    assert_eq!(
        (image(&hub, &first), rendered(&hub, &first)),
        ("v1".into(), String::new())
    );
}

#[test]
fn a_refused_dependency_keeps_the_running_revision_which_still_scales() {
    let (mut hub, settings) = (placed(), config("settings"));
    send(&mut hub, &api("v1", json!({"name": "nobody-sends-this"})));
    send(&mut hub, &settings);
    refuse(&mut hub, &settings);
    let mut second = api("v2", json!({"name": "settings"}));
    second["spec"]["replicas"] = 4.into();
    send(&mut hub, &second);
    assert_eq!(image(&hub, &second), "v1");
    assert_eq!(manifest(&hub, &second)["spec"]["replicas"], 4);

    second["metadata"]["annotations"] = json!({flotilla_api::ORDERED: "false"});
    send(&mut hub, &second);
    assert_eq!(image(&hub, &second), "v2");
}

#[test]
fn a_wait_that_lasts_names_the_dependency_the_refusal_and_the_way_out() {
    let (mut hub, settings) = (placed(), config("settings"));
    let first = api("v1", json!({"name": "settings"}));
    send(&mut hub, &settings);
    refuse(&mut hub, &settings);
    send(&mut hub, &first);
    let mut process = Process::start(vec![Arc::new(works())], &hub);
    process
        .run_for(&mut hub, SignedDuration::from_secs(1))
        .unwrap();
    assert_eq!(rendered(&hub, &first), "");
    process
        .run_for(&mut hub, SignedDuration::from_secs(1))
        .unwrap();
    let said: Value = serde_json::from_str(&rendered(&hub, &first)).unwrap();
    assert_eq!(said["reason"], "DependencyRefused");
    assert_eq!(
        said["message"],
        "a: it waits for ConfigMap shop/settings, which is refused (no room). To send it all the \
         same, run `kubectl annotate deployment.apps/api -n shop flotilla.dev/ordered=false`"
    );
}

#[test]
fn what_is_optional_or_the_members_own_or_not_yet_healthy_holds_nothing_back() {
    let failed = Reason::AppliedFailed.as_str();
    for (is_optional, reason, report) in [
        (true, failed, json!({})),
        (false, failed, json!({"occupied": true})),
        (false, "AppliedSuccessful", json!({})),
    ] {
        let (mut hub, settings) = (placed(), config("settings"));
        let first = api("v1", json!({"name": "settings", "optional": is_optional}));
        send(&mut hub, &settings);
        send(&mut hub, &first);
        assert_eq!(image(&hub, &first), Value::Null, "it is tried first");
        answer(&mut hub, &settings, reason, "Unhealthy", report.clone());
        plan(&mut hub, &first);
        assert_eq!(image(&hub, &first), "v1", "{reason} {report}");
    }
}

#[test]
fn an_unbound_dependency_is_waited_for_only_if_a_policy_will_claim_it() {
    for (selected, labels, expected) in [
        ("settings", json!({}), Value::Null),
        ("other", json!({}), "v1".into()),
        ("settings", json!({keys::CLAIMED_BY: "tool"}), "v1".into()),
    ] {
        let (mut hub, mut settings) = (placed(), config("settings"));
        settings["metadata"]["labels"] = labels;
        let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": selected});
        hub.put(settings).put(json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
            "metadata": {"namespace": "shop", "name": "settings"}, "spec": {"resourceSelectors": [selector]},
        }));
        let first = api("v1", json!({"name": "settings"}));
        send(&mut hub, &first);
        assert_eq!(image(&hub, &first), expected, "{selected}");
    }
}

#[test]
fn objects_that_need_each_other_both_arrive() {
    let (mut hub, settings) = (placed(), config("settings"));
    let script = "function GetDependencies(o) return {{apiVersion='apps/v1', kind='Deployment', name='api'}} end";
    hub.put(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": "back"},
        "spec": {"target": {"apiVersion": "v1", "kind": "ConfigMap"}, "customizations": {"dependencyInterpretation": {"luaScript": script}}},
    }));
    let first = api("v1", json!({"name": "settings"}));
    send(&mut hub, &settings);
    send(&mut hub, &first);
    assert_eq!(image(&hub, &first), "v1");
    hub.remove(&work_of(&settings));
    plan(&mut hub, &settings);
    assert!(manifest(&hub, &settings).is_object());
}

#[test]
fn a_webhook_waits_for_its_server_and_an_edit_that_calls_nothing_new_does_not() {
    let (mut hub, server) = (placed(), api("v1", json!({"name": "none"})));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": "hook"}, "spec": {"selector": {"app": "api"}}});
    let hook = |path: &str, policy: &str| {
        let service = json!({"namespace": "shop", "name": "hook", "path": path});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "check"},
            "webhooks": [{"clientConfig": {"service": service}, "failurePolicy": policy}],
        })
    };
    let sent = |hub: &mut Model, hook: Value| {
        send(hub, &hook);
        manifest(hub, &hook)["webhooks"] == hook["webhooks"]
    };
    send(&mut hub, &service);
    send(&mut hub, &server);
    accept(&mut hub, &service, "Healthy");
    accept(&mut hub, &server, "Unhealthy");
    assert!(!sent(&mut hub, hook("/a", "Fail")));
    accept(&mut hub, &server, "Healthy");
    assert!(sent(&mut hub, hook("/a", "Fail")));
    accept(&mut hub, &server, "Unhealthy");
    assert!(sent(&mut hub, hook("/a", "Ignore")));
    assert!(!sent(&mut hub, hook("/b", "Ignore")));
}

#[test]
fn a_move_carries_the_replicas_that_run_until_the_new_copy_has_them() {
    let (mut hub, mut workload) = (placed(), api("v1", json!({"name": "none"})));
    workload["spec"]["replicas"] = 2.into();
    send(&mut hub, &workload);
    let report = json!({"autoscaled": {"replicas": 9}});
    answer(&mut hub, &workload, "AppliedSuccessful", "Healthy", report);
    let mut other = hub
        .get(&Target::hub::<flotilla_api::Cluster>("", "a"))
        .cloned()
        .unwrap();
    other["metadata"] = json!({"name": "b"});
    hub.put(other).put(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "karmada-es-b"}}),
    );
    let there = Target::hub::<Work>("karmada-es-b", &names::work(&id_of(&workload)));
    for (shares, carried) in [
        (json!([{"name": "b", "replicas": 2}]), json!(9)),
        (
            json!([{"name": "a", "replicas": 1}, {"name": "b", "replicas": 1}]),
            json!(5),
        ),
        (
            json!([{"name": "a", "replicas": 2}, {"name": "b", "replicas": 2}]),
            Value::Null,
        ),
    ] {
        let mut hub = hub.clone();
        let found =
            |hub: &Model| hub.get(&there).unwrap()["spec"]["flotilla"]["carriedReplicas"].clone();
        edit(
            &mut hub,
            &binding_of(&workload),
            json!({"spec": {"clusters": shares}}),
        );
        plan(&mut hub, &workload);
        assert_eq!(found(&hub), carried, "{shares}");
        let status = hub.get(&work_of(&workload)).unwrap()["status"].clone();
        edit(
            &mut hub,
            &there,
            json!({"metadata": {"generation": 1}, "status": status}),
        );
        plan(&mut hub, &workload);
        assert_eq!(found(&hub), Value::Null, "{shares}");
    }
}

#[test]
fn a_deleted_dependency_stays_until_the_revision_that_does_without_it_has_arrived() {
    let (mut hub, old) = (placed(), config("old"));
    let running = api("v1", json!({"name": "old"}));
    let applied = |hub: &mut Model, it| answer(hub, it, "AppliedSuccessful", "Healthy", json!({}));
    for object in [&old, &running] {
        send(&mut hub, object);
        applied(&mut hub, object);
    }
    let kind = hub.serve("v1", "ConfigMap", true);
    hub.remove(&Target::new(
        flotilla_runtime::Site::Hub,
        &kind,
        "shop",
        "old",
    ));
    let may_go = |hub: &mut Model| {
        plan(hub, &old);
        crate::tests::answer_questions(hub, &id_of(&old), &json!({}));
        plan(hub, &old);
        let mark = crate::tests::stored(hub, &work_of(&old)).removal();
        mark.unwrap().approved.is_some()
    };
    assert!(may_go(&mut hub.clone()), "as in one cluster");

    let next = api("v2", json!({"name": "new"}));
    hub.put(next.clone());
    assert!(!may_go(&mut hub));
    // The fixture counts no generations, so the answer has to be there before the Work changes.
    answer(&mut hub, &next, "AppliedFailed", "Healthy", json!({}));
    plan(&mut hub, &next);
    assert!(!may_go(&mut hub));
    applied(&mut hub, &next);
    assert!(may_go(&mut hub));
}

#[test]
fn a_drain_takes_no_right_from_a_service_account_that_is_still_there() {
    let rbac = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "reader"}});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "shop", "name": "api"}});
    let (role, mut grant) = (rbac("ClusterRole"), rbac("ClusterRoleBinding"));
    grant["subjects"] = json!([{"kind": "ServiceAccount", "namespace": "shop", "name": "api"}]);
    grant["roleRef"] = json!({"kind": "ClusterRole", "name": "reader"});
    let mut hub = placed();
    for object in [&account, &role, &grant] {
        send(&mut hub, object);
    }
    let taint = json!({"key": keys::TAINT_DRAINING, "effect": "NoExecute"});
    let cluster = Target::hub::<flotilla_api::Cluster>("", "a");
    edit(&mut hub, &cluster, json!({"spec": {"taints": [taint]}}));
    let may_go = |hub: &mut Model, object| {
        edit(hub, &binding_of(object), json!({"spec": {"clusters": []}}));
        plan(hub, object);
        crate::tests::answer_questions(hub, &id_of(object), &json!({}));
        plan(hub, object);
        let mark = crate::tests::stored(hub, &work_of(object)).removal();
        mark.unwrap().approved.is_some()
    };
    for (object, user) in [(&grant, &account), (&role, &grant)] {
        assert!(!may_go(&mut hub, object));
        hub.remove(&work_of(user));
        assert!(may_go(&mut hub, object));
    }
}
