//! What never leads to a deletion, and the holds that end by themselves.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::fleet::{CLUSTERS, Fleet, object, policy, workload};

const BOTH: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1)];
const ONE_EACH: [Option<i64>; 3] = [Some(1), Some(1), None];

fn web(spec: Value) -> Fleet {
    let fleet = Fleet::running([
        policy(&["Deployment"], BOTH, spec),
        workload("Deployment", 2),
    ]);
    assert_eq!(fleet.replicas("Deployment"), ONE_EACH);
    fleet
}

fn with_secret(mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "keys"}}]);
    workload
}

fn drop_the_secret(workload: &mut Value) {
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([]);
}

#[test]
fn a_typo_in_cluster_names_removes_nothing_unless_the_policy_asks_for_that() {
    let mut fleet = web(json!({}));
    fleet.place(&[("clutser1", 1)]);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), ONE_EACH);

    fleet.edit("PropagationPolicy", "web", |it| {
        it["spec"]["flotilla"] = json!({"onNoFit": "Remove"})
    });
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [None; 3]);
}

#[test]
fn deleting_a_policy_removes_nothing_until_the_binding_is_deleted_too() {
    let mut fleet = web(json!({}));
    fleet.delete("PropagationPolicy", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), ONE_EACH);

    fleet.delete("ResourceBinding", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [None; 3]);
}

#[test]
fn scaling_to_zero_keeps_every_copy() {
    let mut fleet = web(json!({}));
    fleet.edit("Deployment", "web", |it| it["spec"]["replicas"] = 0.into());
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [Some(0), Some(0), None]);
}

#[test]
fn copies_wait_30_seconds_for_a_successor_that_would_adopt_them() {
    let mut fleet = web(json!({"flotilla": {"onRecreate": "Adopt"}}));
    fleet.delete("Deployment", "web");
    fleet.pass(SignedDuration::from_secs(25));
    assert_eq!(fleet.replicas("Deployment"), ONE_EACH);
    fleet.pass(SignedDuration::from_secs(15));
    assert_eq!(fleet.replicas("Deployment"), [None; 3]);
}

#[test]
fn a_paused_hub_neither_changes_nor_deletes_a_copy() {
    let mut fleet = web(json!({}));
    let pause = |fleet: &mut Fleet, is_paused: bool| {
        fleet.edit("ConfigMap", "flotilla-hub", |it| {
            it["data"]["paused"] = is_paused.to_string().into()
        });
    };
    pause(&mut fleet, true);
    fleet.edit("Deployment", "web", |it| it["spec"]["replicas"] = 4.into());
    fleet.pass_a_long_time();
    fleet.delete("Deployment", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), ONE_EACH);

    pause(&mut fleet, false);
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("Deployment"), [None; 3]);
}

#[test]
fn nothing_fails_over_while_most_clusters_are_down() {
    let mut fleet = web(json!({"failover": {"cluster": {}}}));
    fleet.edit("PropagationPolicy", "web", |it| {
        it["spec"]["placement"]["clusterAffinity"]["clusterNames"] = json!(CLUSTERS)
    });
    let since = fleet.servers.model.now;
    let set_ready = |fleet: &mut Fleet, cluster: &str, status: &str| {
        fleet.edit("Cluster", cluster, |it| {
            let ready = &mut it["status"]["conditions"][0];
            (ready["status"], ready["lastTransitionTime"]) = (status.into(), json!(since));
        });
    };
    let targets =
        |fleet: &Fleet| fleet.object("ResourceBinding", "web")["spec"]["clusters"].clone();
    let before = targets(&fleet);
    set_ready(&mut fleet, "cluster1", "False");
    set_ready(&mut fleet, "cluster2", "False");
    fleet.pass_a_long_time();
    assert_eq!(targets(&fleet), before);

    set_ready(&mut fleet, "cluster2", "True");
    fleet.pass_a_long_time();
    assert_eq!(
        targets(&fleet),
        json!([{"name": "cluster2", "replicas": 2}])
    );
}

#[test]
fn a_secret_stays_with_its_workload_when_a_policy_without_dependencies_takes_that_over() {
    let here = &[("cluster1", 1)];
    let mut fleet = Fleet::running([
        policy(&["Deployment"], here, json!({"propagateDeps": true})),
        object("Secret", "keys"),
        with_secret(workload("Deployment", 1)),
    ]);
    let mut broad = policy(&["Deployment"], here, json!({}));
    broad["metadata"]["name"] = "broad".into();
    fleet.create(broad);
    fleet.delete("PropagationPolicy", "web");
    fleet.pass_a_long_time();
    assert_eq!(fleet.counts("Secret"), [1, 0, 0]);

    fleet.edit("Deployment", "web", drop_the_secret);
    fleet.pass_a_long_time();
    assert_eq!(fleet.counts("Secret"), [0; 3]);
}

#[test]
fn a_held_database_keeps_the_secret_that_its_template_has_dropped() {
    let mut first_choice = policy(&["StatefulSet"], &[], json!({"propagateDeps": true}));
    let terms =
        ["cluster1", "cluster2"].map(|it| json!({"affinityName": it, "clusterNames": [it]}));
    first_choice["spec"]["placement"] = json!({"clusterAffinities": terms});
    let database = with_secret(workload("StatefulSet", 1));
    let mut fleet = Fleet::running([first_choice, object("Secret", "keys"), database]);
    let taint = |fleet: &mut Fleet, taints| {
        fleet.edit("Cluster", "cluster1", |it| it["spec"]["taints"] = taints)
    };
    taint(
        &mut fleet,
        json!([{"key": "upkeep", "effect": "NoExecute"}]),
    );
    fleet.pass(SignedDuration::from_mins(1));
    fleet.edit("StatefulSet", "web", drop_the_secret);
    fleet.delete("Secret", "keys");
    fleet.pass_a_long_time();
    assert_eq!(fleet.replicas("StatefulSet"), [Some(1), None, None]);
    assert_eq!(fleet.counts("Secret"), [1, 0, 0]);

    taint(&mut fleet, json!([]));
    fleet.pass_a_long_time();
    assert_eq!(fleet.counts("Secret"), [0; 3]);
}

#[test]
fn when_nothing_changes_nothing_is_written_even_by_a_restart() {
    let mut fleet = web(json!({}));
    let before = fleet.servers.model.version();
    fleet.pass_a_long_time();
    assert_eq!(fleet.servers.model.version(), before);
}
