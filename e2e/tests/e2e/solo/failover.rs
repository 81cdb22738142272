//! Members that die and come back.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, Kubectl, Loan, eventually, holds};
use serde_json::{Value, json};

use super::outages::CutOff;

const EXAMPLE: &str = "cluster-failover";
const BINDING: &str = "web-deployment";

/// The fleet, with a controller that notices a change of health within seconds.
fn watchful_fleet() -> Result<Loan> {
    let fleet = Fleet::exclusive();
    fleet.controller().restart(&[
        "--cluster-status-update-frequency=1s",
        "--cluster-failure-threshold=1s",
        "--cluster-success-threshold=1s",
    ])?;
    fleet.controller().wait_until_ready()?;
    Ok(fleet)
}

fn ready_replicas(cluster: &Kubectl) -> Result<i64> {
    let deployment = cluster
        .ns(EXAMPLE)
        .get("deploy", "web")?
        .unwrap_or_default();
    Ok(deployment["status"]["readyReplicas"].as_i64().unwrap_or(0))
}

fn targets(clusters: &[&str], replicas: i32) -> Value {
    clusters
        .iter()
        .map(|name| json!({"name": name, "replicas": replicas}))
        .collect()
}

fn running_example(fleet: &Fleet) -> Result<Kubectl<'_>> {
    let hub = fleet.example(EXAMPLE)?;
    fleet.await_shares(EXAMPLE, "web", &[Some(2), Some(2), None]);
    hub.await_field("deploy", "web", "/status/readyReplicas", 4);
    Ok(hub)
}

/// Two tests in one, since both begin with the same workload.
#[test]
fn replicas_leave_a_dead_member_and_return_but_not_while_most_members_are_down() -> Result<()> {
    let fleet = watchful_fleet()?;
    let hub = running_example(&fleet)?;
    let [first, second, third] =
        ["cluster1", "cluster2", "cluster3"].map(|name| fleet.member(name));

    first.kill();
    eventually("the dead member's replicas no longer count", || {
        // The dip may pass between two looks.
        holds!(ready_replicas(&hub)? < 4 || ready_replicas(&third)? == 2)
    });
    eventually("the replicas run elsewhere", || {
        let reported = ready_replicas(&hub)?;
        let running = ready_replicas(&second)? + ready_replicas(&third)?;
        assert!(
            reported <= running,
            "the hub reports {reported} of {running}"
        );
        ensure!(reported == 4, "{reported} are ready");
        Ok(())
    });
    hub.await_field(
        "rb",
        BINDING,
        "/spec/clusters",
        targets(&["cluster2", "cluster3"], 2),
    );
    third
        .ns(EXAMPLE)
        .await_field("configmap", "settings", "/data/greeting", "hello");

    first.start()?;
    eventually("they have returned", || {
        // The hub may trail a copy that has just gone, and three copies have run.
        let reported = ready_replicas(&hub)?;
        assert!((4..=6).contains(&reported), "the hub reports {reported}");
        third.ns(EXAMPLE).absent("deploy", "web")
    });
    fleet.await_shares(EXAMPLE, "web", &[Some(2), Some(2), None]);
    fleet.await_copies(EXAMPLE, "configmap", "settings", &["cluster1", "cluster2"]);
    hub.await_field("deploy", "web", "/status/readyReplicas", 4);
    hub.await_field("rb", BINDING, "/spec/gracefulEvictionTasks", Value::Null);

    // The idle member goes first, so that most are down from the moment that the workload is hit.
    let idle = CutOff::new(&fleet, "cluster3")?;
    hub.await_condition("cluster", "cluster3", "Ready", &["False"]);
    let busy = CutOff::new(&fleet, "cluster1")?;
    let why =
        "cluster1: not Ready, but failover is paused while more than half of the clusters are down";
    hub.await_condition("rb", BINDING, "Scheduled", &[why]);
    fleet.await_stall(
        EXAMPLE,
        "deploy/web",
        &["cluster1", "the cluster is not Ready"],
    );
    fleet.await_stall(EXAMPLE, "cluster/cluster1", &["it is not Ready"]);
    assert_eq!(
        hub.object("rb", BINDING)?["spec"]["clusters"],
        targets(&["cluster1", "cluster2"], 2)
    );
    hub.await_field("deploy", "web", "/status/readyReplicas", 2);
    let last = CutOff::new(&fleet, "cluster2")?;
    eventually("no replica counts", || holds!(ready_replicas(&hub)? == 0));

    last.reconnect()?;
    busy.reconnect()?;
    idle.reconnect()?;
    eventually("the members are back", || fleet.clusters_are_ready());
    Ok(())
}

#[test]
fn a_taint_policy_evicts_from_a_member_while_it_is_down() -> Result<()> {
    let fleet = watchful_fleet()?;
    let hub = fleet.example("cluster-taint-policy")?;
    hub.run(&["scale", "deploy", "web", "--replicas=6"])?;
    fleet.await_shares("cluster-taint-policy", "web", &[Some(2); 3]);

    let outage = CutOff::new(&fleet, "cluster3")?;
    hub.await_field(
        "rb",
        BINDING,
        "/spec/clusters",
        targets(&["cluster1", "cluster2"], 3),
    );
    hub.await_field(
        "rb",
        BINDING,
        "/spec/gracefulEvictionTasks/0/message",
        "cluster3: tainted example.com/outage:NoExecute",
    );

    outage.reconnect()?;
    hub.await_field("cluster", "cluster3", "/spec/taints", Value::Null);
    fleet.await_shares("cluster-taint-policy", "web", &[Some(2); 3]);
    Ok(())
}
