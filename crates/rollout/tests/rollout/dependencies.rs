//! A Secret that follows its workload's stages.

use flotilla_api::RolloutPhase::{Complete, Progressing, RolledBack};
use flotilla_api::{ObjectId, ResourceBinding, keys};
use flotilla_runtime::Target;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first, template, work_of};

pub(super) fn secret() -> Target {
    Target::hub::<Secret>("shop", "key")
}

fn put_secret(hub: &mut Hub, uid: &str, value: &str) {
    let metadata = json!({"namespace": "shop", "name": "key", "uid": uid});
    hub.model.put(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": value}}),
    );
    hub.settle();
}

/// What each cluster's Work has for the Secret.
pub(super) fn values(hub: &Hub) -> Value {
    let value = |cluster| {
        let work = hub.model.get(&work_of(&secret().id(), cluster));
        work.map(|work| work["spec"]["workload"]["manifests"][0]["data"]["key"].clone())
    };
    json!(["a", "b", "c"].map(value))
}

fn finish(hub: &mut Hub) {
    for cluster in ["a", "b", "c"] {
        hub.answer(&work_of(&secret().id(), cluster), true);
        hub.report(cluster, true);
    }
    assert_eq!(hub.status().phase, Complete);
}

pub(super) fn with_a_secret() -> Hub {
    let mut hub = Hub::new(canary_first("Rollback"));
    let pod = json!({"spec": {"imagePullSecrets": [{"name": "key"}]}});
    hub.edit(&template(), json!({"spec": {"template": pod}}));
    let resource =
        json!({"apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": "key"});
    let needs = json!([resource]).to_string();
    hub.edit_binding(json!({"metadata": {"annotations": {keys::DEPENDENCIES: needs}}}));
    let parent =
        json!({"namespace": "shop", "name": "web", "clusters": hub.binding().spec.clusters});
    hub.model.put(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": {"namespace": "shop", "name": "key"},
        "spec": {"resource": resource, "requiredBy": [parent]},
    }));
    put_secret(&mut hub, "first", "b2xk");
    finish(&mut hub);
    hub
}

#[test]
fn a_dependency_goes_first_in_each_stage_and_comes_back_with_its_workload() {
    let mut hub = with_a_secret();
    put_secret(&mut hub, "first", "bmV3");
    hub.set_image("v2");
    hub.expect(Progressing, ["v1"; 3]);
    assert_eq!(values(&hub), json!(["bmV3", "b2xk", "b2xk"]));
    hub.answer(&work_of(&secret().id(), "a"), true);
    hub.expect(Progressing, ["v2", "v1", "v1"]);
    hub.wait(600);
    hub.expect(RolledBack, ["v1"; 3]);
    assert_eq!(values(&hub), json!(["b2xk", "b2xk", "b2xk"]));
}

#[test]
fn a_renewed_secret_does_not_send_out_a_template_that_failed() {
    let mut hub = with_a_secret();
    hub.set_image("bad");
    hub.wait(600);
    put_secret(&mut hub, "first", "bmV3");
    hub.expect(RolledBack, ["v1"; 3]);
    let message = hub.status().message;
    assert!(message.contains("(Secret key) is held too"), "{message}");

    hub.set_image("v1");
    finish(&mut hub);
    assert_eq!(values(&hub), json!(["bmV3", "bmV3", "bmV3"]));
}

#[test]
fn a_cluster_variable_in_a_dependency_waits_for_its_workloads_stage() {
    let mut hub = with_a_secret();
    let label = |hub: &mut Hub, value: &str| {
        let labels = json!({"metadata": {"labels": {"key": value}}});
        hub.edit(&Target::hub::<flotilla_api::Cluster>("", "b"), labels);
        hub.settle();
    };
    label(&mut hub, "b25l");
    let patch =
        json!({"operator": "replace", "path": "/data/key", "value": "${{ cluster.labels.key }}"});
    hub.model.put(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"namespace": "shop", "name": "key", "annotations": {keys::VARIABLES: "true"}},
        "spec": {
            "resourceSelectors": [{"apiVersion": "v1", "kind": "Secret"}],
            "overrideRules": [{"targetCluster": {"clusterNames": ["b"]}, "overriders": {"plaintext": [patch]}}],
        },
    }));
    finish(&mut hub);
    label(&mut hub, "dHdv");
    assert_eq!(values(&hub), json!(["b2xk", "b25l", "b2xk"]));
    hub.report("a", true);
    assert_eq!(values(&hub), json!(["b2xk", "dHdv", "b2xk"]));
}

#[test]
fn what_a_secret_was_is_kept_only_in_secrets() {
    let mut hub = with_a_secret();
    put_secret(&mut hub, "first", "bmV3");
    assert_eq!(hub.kept("Secret").len(), 2);
    let elsewhere = json!([hub.kept("ControllerRevision"), hub.binding()]).to_string();
    assert!(!elsewhere.contains("b2xk") && !elsewhere.contains("bmV3"));
    assert_eq!(hub.status().history.last().unwrap().change, "Secret key");
}

#[test]
fn a_replaced_dependency_goes_with_its_stage_and_a_deleted_one_at_the_end() {
    let mut hub = with_a_secret();
    let mut replaced = hub.clone();
    put_secret(&mut replaced, "second", "bmV3");
    assert_eq!(values(&replaced), json!(["bmV3", "b2xk", "b2xk"]));

    hub.model.remove(&secret());
    hub.report("a", true);
    assert_eq!(values(&hub), json!(["b2xk", "b2xk", "b2xk"]));
    hub.report_all();
    assert_eq!(values(&hub), json!([null, null, null]));
}

#[test]
fn a_deleted_workload_leaves_no_revision_behind() {
    let mut hub = with_a_secret();
    assert!(!hub.kept("ControllerRevision").is_empty());
    hub.model.remove(&template());
    for name in ["web", "key"] {
        hub.model
            .remove(&Target::hub::<ResourceBinding>("shop", name));
    }
    hub.settle();
    hub.wait(30);
    assert_eq!(hub.revisions(), Vec::<Value>::new());
    hub.wait(3600);
    assert_eq!(hub.kept("ControllerRevision"), Vec::<Value>::new());
}

/// Adds the Deployment `api`, which needs the Secret too and whose canary is `c`.
fn share_the_secret(hub: &mut Hub) -> ObjectId {
    let mut api = hub.model.get(&template()).cloned().unwrap();
    api["metadata"] = json!({"namespace": "shop", "name": "api"});
    let mut binding = json!(hub.binding());
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": ["c"]}});
    let changes = json!({
        "metadata": {"name": "api", "uid": null}, "status": null,
        "spec": {"resource": {"name": "api"}, "flotilla": {"rollout": {"stages": [canary]}}},
    });
    json_patch::merge(&mut binding, &changes);
    let parents = ["api", "web"].map(
        |name| json!({"namespace": "shop", "name": name, "clusters": binding["spec"]["clusters"]}),
    );
    hub.model.put(api).put(binding);
    let key = Target::hub::<ResourceBinding>("shop", "key");
    hub.edit(&key, json!({"spec": {"requiredBy": parents}}));
    let id = ObjectId::new("apps", "Deployment", "shop", "api");
    for cluster in ["a", "b", "c"] {
        hub.answer(&work_of(&id, cluster), true);
    }
    id
}

#[test]
fn a_shared_dependency_changes_where_both_workloads_are_due_it_and_holds_neither_up() {
    let mut hub = with_a_secret();
    let api = share_the_secret(&mut hub);
    put_secret(&mut hub, "first", "bmV3");
    assert_eq!(values(&hub), json!(["b2xk", "b2xk", "b2xk"]));
    hub.report("a", true);
    assert_eq!(values(&hub), json!(["b2xk", "b2xk", "bmV3"]));
    for cluster in ["c", "a", "b"] {
        hub.answer(&work_of(&api, cluster), true);
    }
    assert_eq!(values(&hub), json!(["bmV3", "bmV3", "bmV3"]));

    let mut failing = hub.clone();
    failing.wait(600);
    assert_eq!(failing.status().phase, RolledBack);
    assert_eq!(values(&failing), json!(["b2xk", "b2xk", "b2xk"]));
    hub.report_all();
    assert_eq!(hub.status().phase, Complete);
}
