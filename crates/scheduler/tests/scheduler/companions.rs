//! Objects without replicas, beside the workloads of their policy.

use serde_json::{Value, json};

use crate::world::{World, spread, terms};

fn companion(placement: Value) -> World {
    let mut world = World::new(0, placement, "A9 B9 C9");
    world.set("replicaRequirements", Value::Null);
    world
}

fn beside<'a>(world: &'a mut World, clusters: &str) -> &'a mut World {
    world.inputs.workloads_in = clusters.chars().map(String::from).collect();
    world
}

fn one_cluster() -> Value {
    spread(json!({}), &[("cluster", 1, 1)])
}

#[test]
fn it_has_the_terms_that_the_workloads_use_and_no_timer_of_its_own() {
    let mut service = companion(terms(json!({}), &["A", "BC"]));
    service.check("A0");
    beside(&mut service, "B").check("B0 C0");
    service.wait(3600).check("B0 C0");
    beside(&mut service, "AB").check("A0 B0 C0");
    beside(&mut service, "A").check("A0");
}

#[test]
fn it_follows_the_choice_of_spread_constraints_and_stays_while_no_workload_is_placed() {
    let mut service = companion(one_cluster());
    service.decide();
    beside(&mut service, "C").check("C0");
    beside(&mut service, "").check("C0");
    beside(&mut service, "AB").check("A0 B0");
}

#[test]
fn it_is_not_evicted_or_cordoned_off_from_a_workload() {
    let mut service = companion(json!({}));
    service.taint("A", "NoSchedule").check("B0 C0");
    beside(&mut service, "A").check("A0 B0 C0");
    service.taint("A", "NoExecute").check("A0 B0 C0");
    let outcome = beside(&mut service, "").check("B0 C0");
    assert_eq!(outcome.decision.unbraked, ["A"]);
}

#[test]
fn it_never_follows_into_a_cluster_that_its_policy_does_not_allow() {
    let mut service = companion(json!({"clusterAffinity": {"clusterNames": ["B"]}}));
    beside(&mut service, "A").check("B0");
}

#[test]
fn a_cluster_that_was_chosen_without_regard_to_the_workloads_is_kept_until_a_rebalance() {
    let mut service = companion(terms(json!({}), &["A", "B"]));
    service.running("A0");
    beside(&mut service, "B").check("A0 B0");
    service.wait(3600).check("A0 B0");
    service.rebalance().check("B0");
}

#[test]
fn a_cron_job_follows_but_never_runs_in_more_clusters_for_that() {
    let mut job = companion(one_cluster());
    let resource = &mut job.binding().spec.resource;
    (resource.api_version, resource.kind) = ("batch/v1".into(), "CronJob".into());
    for name in ["A", "B", "C"] {
        let served = json!([{"groupVersion": "batch/v1", "resources": [{"name": "cronjobs", "kind": "CronJob"}]}]);
        job.cluster(name).status.as_mut().unwrap().api_enablements = crate::world::typed(served);
    }
    beside(&mut job, "C").check("C0");
    beside(&mut job, "B").check("B0");
    beside(&mut job, "BC").check("B0");
}

#[test]
fn a_custom_resource_gets_no_second_copy_when_the_workloads_part() {
    let mut database = companion(one_cluster());
    database.inputs.template.is_custom = true;
    beside(&mut database, "B").check("B0");
    beside(&mut database, "BC").check("B0");
}
