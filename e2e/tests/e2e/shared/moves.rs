//! The order in which a workload leaves one cluster and enters another.

mod together;

use anyhow::Result;
use flotilla_e2e::{App, Fleet, eventually, holds};
use serde_json::json;

use super::quotas;

const FROM: &[(&str, i64)] = &[("cluster2", 2)];
const TO: &[(&str, i64)] = &[("cluster3", 2)];

#[test]
fn the_old_copy_runs_until_the_new_one_is_healthy() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "make-first", FROM)?;
    quotas::refuse_deployments(&app, "cluster3")?;
    app.place(TO)?;
    app.await_condition("Moving", "True", "waiting for cluster3 to be healthy");
    app.await_condition("FullyApplied", "False", "exceeded quota");
    app.has_split(FROM)?;

    app.scale(1)?;
    app.await_split(&[("cluster2", 1)]);
    quotas::lift(&app, "cluster3")?;
    app.await_split(&[("cluster3", 1)]);
    Ok(())
}

#[test]
fn an_immediate_move_does_not_wait_for_the_new_copy() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::running(&fleet, "immediate", FROM)?;
    quotas::refuse_deployments(&app, "cluster3")?;
    app.edit_policy(json!({"flotilla": {"move": "Immediate"}}))?;
    app.place(TO)?;
    app.await_split(&[]);
    Ok(())
}

#[test]
fn what_must_not_run_twice_leaves_after_a_dry_run_and_before_its_successor_starts() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "break-first")?;
    let mut deployment = app.deployment(2);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    app.apply(&[app.policy(FROM), deployment])?;
    app.await_split(FROM);
    quotas::refuse_deployments(&app, "cluster3")?;
    app.place(TO)?;
    app.await_condition("Moving", "True", "to accept a dry run");
    app.has_split(FROM)?;

    let old = app.member("cluster2");
    let pod = old.list("pods")?[0]["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    old.patch(
        "pod",
        &pod,
        &json!({"metadata": {"finalizers": ["example.com/slow"]}}),
    )?;
    quotas::lift(&app, "cluster3")?;
    eventually("the old pod is terminating", || {
        holds!(old.object("pod", &pod)?["metadata"]["deletionTimestamp"].is_string())
    });
    app.await_condition("Moving", "True", "cluster2 to stop first");
    app.member("cluster3").absent("deploy", "web")?;
    old.patch("pod", &pod, &json!({"metadata": {"finalizers": null}}))?;
    app.await_split(TO);
    Ok(())
}

#[test]
fn a_move_never_deletes_a_volume_until_a_person_confirms_it() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "volume")?;
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    let (mut policy, mut deployment) = (app.policy(FROM), app.deployment(2));
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["flotilla"] = json!({"move": "MakeBeforeBreak"});
    deployment["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    app.apply(&[claim, policy, deployment])?;
    app.await_split(FROM);
    app.place(TO)?;
    app.await_split(TO);

    let old = app.member("cluster2");
    eventually("its deletion is held", || {
        let listed = fleet.flotilla(&["deletions", "list", "cluster2", "-n", &app.namespace])?;
        holds!(listed.success()?.contains("hold data"))
    });
    assert!(old.object("pvc", "data")?["metadata"]["deletionTimestamp"].is_null());
    fleet
        .flotilla(&["deletions", "confirm", "cluster2", "-n", &app.namespace])?
        .success()?;
    eventually("the claim is gone", || old.absent("pvc", "data"));
    app.member("cluster3").object("pvc", "data").map(drop)
}

#[test]
fn a_service_stays_with_the_old_copy_of_its_policys_workload() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "companion")?;
    let mut policy = app.policy(FROM);
    policy["spec"]["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "Service"}]);
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}});
    app.apply(&[policy, service, app.deployment(2)])?;
    app.await_split(FROM);
    fleet.await_copies(&app.namespace, "service", "web", &["cluster2"]);
    quotas::refuse_deployments(&app, "cluster3")?;
    app.place(TO)?;
    eventually("the new Service is there", || {
        app.member("cluster3").object("service", "web")
    });
    app.hub()
        .await_condition("rb", "web-service", "Moving", &["True"]);
    app.member("cluster2").object("service", "web")?;
    quotas::lift(&app, "cluster3")?;
    eventually("the old one has gone", || {
        app.member("cluster2").absent("service", "web")
    });
    app.has_split(TO)
}

#[test]
fn a_share_that_falls_to_zero_stops_before_what_must_not_run_twice_starts_elsewhere() -> Result<()>
{
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "handed-on")?;
    let mut deployment = app.deployment(1);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    app.apply(&[app.policy(&[("cluster2", 10), ("cluster3", 1)]), deployment])?;
    app.await_split(&[("cluster2", 1)]);
    app.edit_policy(
        json!({"suspension": {"dispatchingOnClusters": {"clusterNames": ["cluster2"]}}}),
    )?;
    app.place(&[("cluster2", 1), ("cluster3", 10)])?;
    app.await_condition("Moving", "True", "cluster2 to stop first");
    app.has_split(&[("cluster2", 1)])?;
    app.edit_policy(json!({"suspension": null}))?;
    app.await_split(&[("cluster2", 0), ("cluster3", 1)]);
    Ok(())
}
