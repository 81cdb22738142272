//! How a Cluster follows its member's nodes, pods and credentials.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, Writes, condition, eventually};
use serde_json::{Value, json};

use super::quiet::await_first_counts;

const QUICK: [&str; 3] = [
    "--cluster-status-update-frequency=500ms",
    "--cluster-failure-threshold=1s",
    "--cluster-success-threshold=1s",
];

#[track_caller]
fn check(fleet: &Fleet, read: impl Fn(&Value) -> Value, expected: Value) {
    eventually(&format!("cluster3 shows {expected}"), || {
        let seen = read(&fleet.hub().object("cluster", "cluster3")?);
        ensure!(seen == expected, "it shows {seen}");
        Ok(())
    });
}

fn each(list: &Value, read: impl Fn(&Value) -> Value) -> Value {
    list.as_array().into_iter().flatten().map(read).collect()
}

#[test]
fn capacity_follows_pods_and_cordons_and_a_restart_rewrites_nothing() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.controller().restart(&QUICK)?;
    let member = fleet.member("cluster3");
    let free_cpu = |cluster: &Value| {
        each(&cluster["status"]["flotilla"]["freeRoom"], |room| {
            json!([room["count"], room["free"]["cpu"]])
        })
    };

    let containers =
        json!([{"name": "app", "image": "nginx", "resources": {"requests": {"cpu": "30"}}}]);
    member.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": {"nodeName": "node1", "containers": containers}}).to_string())?;
    member.run(&["cordon", "node2"])?;
    check(&fleet, free_cpu, json!([[1, "2"], [1, "32"]]));
    check(
        &fleet,
        |cluster| cluster["status"]["resourceSummary"]["allocatable"]["cpu"].clone(),
        json!("64"),
    );

    member.run(&["uncordon", "node2"])?;
    member.run(&["delete", "pod", "big"])?;
    check(&fleet, free_cpu, json!([[3, "32"]]));

    await_first_counts(&fleet);
    let writes = fleet.hub().settled_writes(Duration::from_secs(1), &[])?;
    fleet.controller().restart(&QUICK)?;
    member.await_requests(4, &[("subresource", "/readyz")]);
    assert_eq!(fleet.hub().writes()?.since(&writes), Writes::default());
    Ok(())
}

#[test]
fn a_refused_token_is_said_and_tainted_until_it_is_replaced() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.controller().restart(&QUICK)?;
    let (hub, secrets) = (fleet.hub(), fleet.hub().ns("karmada-cluster"));
    let when =
        |status| json!([{"conditionType": "Ready", "operator": "In", "statusValues": [status]}]);
    let spec = json!({"addOnConditions": when("False"), "taints": [{"key": "down", "effect": "NoSchedule"}]});
    hub.apply(&json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterTaintPolicy", "metadata": {"name": "down"}, "spec": spec}).to_string())?;
    let taints = |cluster: &Value| {
        let mut keys = each(&cluster["spec"]["taints"], |taint| taint["key"].clone());
        keys.as_array_mut()
            .into_iter()
            .for_each(|keys| keys.sort_by_key(Value::to_string));
        keys
    };
    let says = |words: &'static str| {
        move |cluster: &Value| {
            json!(
                condition(cluster, "Ready")["message"]
                    .to_string()
                    .contains(words)
            )
        }
    };

    let data = secrets.object("secret", "cluster3")?["data"].take();
    secrets.patch(
        "secret",
        "cluster3",
        &json!({"stringData": {"token": "not-a-token"}}),
    )?;
    check(&fleet, says("401 Unauthorized"), json!(true));
    check(
        &fleet,
        taints,
        json!(["cluster.karmada.io/not-ready", "down"]),
    );
    secrets.patch("secret", "cluster3", &json!({"data": {"token": null}}))?;
    check(
        &fleet,
        says("Secret karmada-cluster/cluster3 has no usable key"),
        json!(true),
    );

    secrets.patch("secret", "cluster3", &json!({"data": data}))?;
    check(&fleet, taints, json!(["down"]));
    hub.delete("clustertaintpolicy", "down")?;
    check(&fleet, taints, json!([]));
    Ok(())
}
