//! Changes to Clusters and to interpreter scripts.

use flotilla_api::RolloutPhase::{Complete, Progressing, RolledBack};
use flotilla_api::{Cluster, CopyScripts, keys};
use flotilla_runtime::Target;
use serde_json::{Value, json};

use super::hub::{Hub, canary_first};
use super::registry;

fn label(hub: &mut Hub, clusters: &[&str], labels: Value) {
    for cluster in clusters {
        let at = Target::hub::<Cluster>("", cluster);
        hub.edit(&at, json!({"metadata": {"labels": labels}}));
    }
    hub.settle();
}

/// Clusters labelled `mirrored` pull from the registry that their label `registry` names.
fn mirrored() -> Hub {
    let mut hub = Hub::new(canary_first("Rollback"));
    let labels = json!({"mirrored": "yes", "registry": "one.example"});
    label(&mut hub, &["a", "b", "d"], labels);
    let mut policy = registry("all", "${{ cluster.labels.registry }}");
    policy["metadata"]["annotations"] = json!({keys::VARIABLES: "true"});
    policy["spec"]["overrideRules"][0]["targetCluster"] =
        json!({"labelSelector": {"matchLabels": {"mirrored": "yes"}}});
    hub.model.put(policy);
    hub.report_all();
    hub.expect(Complete, ["one.example/v1", "one.example/v1", "v1"]);
    hub
}

#[test]
fn a_change_of_a_variable_goes_by_the_stages_and_is_rolled_back() {
    let mut hub = mirrored();
    label(&mut hub, &["a", "b"], json!({"registry": "two.example"}));
    hub.expect(Progressing, ["two.example/v1", "one.example/v1", "v1"]);
    let change = hub.status().history.pop().unwrap().change;
    assert_eq!(change, "Cluster a, Cluster b");

    let mut failing = hub.clone();
    failing.wait(600);
    failing.expect(RolledBack, ["one.example/v1", "one.example/v1", "v1"]);
    hub.report_all();
    hub.expect(Complete, ["two.example/v1", "two.example/v1", "v1"]);
}

#[test]
fn a_label_that_changes_which_overrides_apply_waits_for_its_clusters_stage() {
    let mut hub = mirrored();
    label(
        &mut hub,
        &["b"],
        json!({"mirrored": null, "registry": null}),
    );
    label(
        &mut hub,
        &["c"],
        json!({"mirrored": "yes", "registry": "two.example"}),
    );
    hub.expect(Progressing, ["one.example/v1", "one.example/v1", "v1"]);
    hub.report("a", true);
    hub.expect(Progressing, ["one.example/v1", "v1", "two.example/v1"]);
}

#[test]
fn a_label_that_changes_no_copy_and_a_cluster_that_joins_or_leaves_are_no_revision() {
    let mut hub = mirrored();
    label(&mut hub, &["b"], json!({"registry": "two.example"}));
    hub.report_all();
    let number = hub.status().number;
    label(&mut hub, &["a", "b"], json!({"team": "shop"}));
    label(&mut hub, &["c"], json!({"registry": "unused.example"}));
    hub.place(&[("a", 1), ("c", 1), ("d", 1)]);
    assert_eq!(
        (hub.status().number, hub.status().phase),
        (number, Complete)
    );
    assert_eq!(hub.image("d"), "one.example/v1");
}

#[test]
fn a_change_of_a_script_goes_by_the_stages() {
    let mut hub = Hub::running(canary_first("Rollback"));
    let revise = "function ReviseReplica(obj, n) obj.spec.replicas = n; obj.spec.template.spec.containers[1].image = 'scripted'; return obj end";
    let retain = "function Retain(desired, observed) return desired end";
    hub.model.put(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": "web"},
        "spec": {
            "target": {"apiVersion": "apps/v1", "kind": "Deployment"},
            "customizations": {"replicaRevision": {"luaScript": revise}, "retention": {"luaScript": retain}},
        },
    }));
    hub.place(&[("a", 2), ("b", 2), ("c", 2)]);
    hub.expect(Progressing, ["scripted", "v1", "v1"]);
    assert_eq!(hub.work("b").pinned_scripts(), Some(CopyScripts::default()));
    assert!(json!(hub.work("a").pinned_scripts())["retention"].is_object());
    hub.wait(600);
    hub.expect(RolledBack, ["v1"; 3]);
}
