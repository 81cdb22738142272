//! What the hub shows of its members.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, eventually};
use serde_json::{Value, json};

#[test]
fn joined_members_are_listed_by_kubectl() -> Result<()> {
    let fleet = Fleet::shared();
    let names = fleet
        .hub()
        .run(&["get", "clusters", "-o=jsonpath={.items[*].metadata.name}"])?;
    assert_eq!(names, "cluster1 cluster2 cluster3");
    Ok(())
}

#[test]
fn a_cluster_shows_its_version_apis_nodes_and_capacity() -> Result<()> {
    let fleet = Fleet::shared();
    let version: Value =
        serde_json::from_str(&fleet.member("cluster1").run(&["get", "--raw=/version"])?)?;
    let status = eventually("the capacity is known", || {
        let status = fleet.hub().object("cluster", "cluster1")?["status"].take();
        ensure!(
            status["nodeSummary"] == json!({"totalNum": 3, "readyNum": 3}),
            "{}",
            status["nodeSummary"]
        );
        Ok(status)
    });
    assert_eq!(status["kubernetesVersion"], version["gitVersion"]);
    assert_eq!(status["resourceSummary"]["allocatable"]["cpu"], "96");
    let apis = status["apiEnablements"].as_array().unwrap();
    let apps = apis
        .iter()
        .find(|api| api["groupVersion"] == "apps/v1")
        .unwrap();
    assert!(
        apps["resources"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": "deployments", "kind": "Deployment"}))
    );
    Ok(())
}

#[test]
fn the_controller_serves_health_readiness_and_metrics() -> Result<()> {
    let fleet = Fleet::shared();
    let controller = fleet.controller();
    assert_eq!(controller.get("/healthz")?, "ok\n");
    assert_eq!(controller.get("/readyz")?, "ok\n");
    assert!(controller.get("/other").is_err());
    let reconciles = controller.metrics()?.sum(
        "flotilla_reconcile_duration_seconds_count",
        &[("controller", "cluster")],
    );
    assert!(reconciles >= Some(3.0), "{reconciles:?}");
    Ok(())
}
