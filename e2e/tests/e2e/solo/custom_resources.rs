//! Cluster-scoped templates, and custom kinds with and without scripts.

use anyhow::Result;
use flotilla_e2e::{Fleet, Kubectl, eventually};
use serde_json::{Value, json};

const BOTH: [&str; 2] = ["cluster1", "cluster2"];

/// Applies an example that defines a kind, and waits until the hub serves it.
fn define(fleet: &Fleet, example: &str, crd: &str) -> Result<()> {
    fleet.hub().apply_file(format!("examples/{example}.yaml"))?;
    fleet
        .hub()
        .await_condition("crd", crd, "Established", &["True"]);
    eventually("the kind is served", || fleet.hub().run(&["get", crd]));
    Ok(())
}

fn undefine(fleet: &Fleet, example: &str, crd: &str) -> Result<()> {
    let file = format!("{}/../examples/{example}.yaml", env!("CARGO_MANIFEST_DIR"));
    fleet.hub().run(&["delete", "--filename", &file])?;
    fleet.await_copies("", "crd", crd, &[]);
    Ok(())
}

/// Plays the member's operator.
fn report(member: &Kubectl, kind: &str, name: &str, status: Value) -> Result<()> {
    let patch = json!({"status": status}).to_string();
    member
        .run(&[
            "patch",
            kind,
            name,
            "--subresource=status",
            "--type=merge",
            "--patch",
            &patch,
        ])
        .map(drop)
}

#[test]
fn a_role_and_a_crd_propagate_and_the_kind_needs_no_script() -> Result<()> {
    let fleet = Fleet::exclusive();
    define(&fleet, "cluster-wide", "caches.example.com")?;
    fleet.await_copies("", "clusterrole", "example:cache-reader", &BOTH);
    fleet.await_copies("", "crd", "caches.example.com", &BOTH);

    let hub = fleet.example("no-script")?;
    for (cluster, ready) in [("cluster1", "True"), ("cluster2", "False")] {
        let member = fleet.member(cluster).ns("no-script");
        member.await_field("caches", "sessions", "/spec/size", 2);
        report(
            &member,
            "caches",
            "sessions",
            json!({"size": 2, "conditions": [{"type": "Ready", "status": ready}]}),
        )?;
    }
    hub.await_field("caches", "sessions", "/status/size", 4);
    hub.await_field(
        "rb",
        "sessions-cache",
        "/status/aggregatedStatus/0/health",
        "Healthy",
    );
    hub.await_field(
        "rb",
        "sessions-cache",
        "/status/aggregatedStatus/1/health",
        "Unhealthy",
    );
    hub.await_condition("caches", "sessions", "Ready", &["False"]);
    hub.await_field("cpp", "caches", "/status/healthy", 2);

    hub.delete("caches", "sessions")?;
    fleet.await_copies("no-script", "caches", "sessions", &[]);
    undefine(&fleet, "cluster-wide", "caches.example.com")
}

#[test]
fn scripts_do_all_eight_operations_and_an_endless_one_stops_only_its_own_kind() -> Result<()> {
    let fleet = Fleet::exclusive();
    define(&fleet, "custom-resource-kind", "workerpools.example.com")?;
    let hub = fleet.example("custom-resource")?;
    let [first, second] = BOTH.map(|cluster| fleet.member(cluster).ns("custom-resource"));

    hub.await_field(
        "rb",
        "jobs-workerpool",
        "/spec/replicaRequirements/resourceRequest/cpu",
        "100m",
    );
    hub.await_field(
        "rb",
        "pipeline-workerpool",
        "/spec/components/1/name",
        "writers",
    );
    second.await_field("workerpools", "pipeline", "/spec/teams/0/workers", 2);
    fleet.await_copies("custom-resource", "cm", "queues", &BOTH);
    for (member, running) in [(&first, 2), (&second, 1)] {
        member.await_field("workerpools", "jobs", "/spec/workers", 2);
        report(
            member,
            "workerpools",
            "jobs",
            json!({"running": running, "private": true}),
        )?;
    }
    hub.await_field("workerpools", "jobs", "/status", json!({"running": 3}));
    for (index, running, health) in [(0, 2, "Healthy"), (1, 1, "Unhealthy")] {
        let item = format!("/status/aggregatedStatus/{index}");
        hub.await_field(
            "rb",
            "jobs-workerpool",
            &format!("{item}/status"),
            json!({"running": running}),
        );
        hub.await_field("rb", "jobs-workerpool", &format!("{item}/health"), health);
    }
    first.patch("workerpools", "jobs", &json!({"spec": {"paused": true}}))?;
    hub.patch("workerpools", "jobs", &json!({"spec": {"workers": 6}}))?;
    first.await_field("workerpools", "jobs", "/spec/workers", 3);
    assert_eq!(first.object("workerpools", "jobs")?["spec"]["paused"], true);

    let mute = json!({"healthInterpretation": {"luaScript": "function InterpretHealth(pool) end"}});
    hub.patch(
        "ric",
        "workerpools",
        &json!({"spec": {"customizations": mute}}),
    )?;
    hub.await_condition("rb", "jobs-workerpool", "Healthy", &["InterpretHealth"]);
    hub.await_condition(
        "ric",
        "workerpools",
        "Ready",
        &["False ScriptFailed", "InterpretHealth"],
    );

    let endless = json!({
        "healthInterpretation": null,
        "replicaResource": {"luaScript": "function GetReplicas(pool) while true do end end"},
    });
    hub.patch(
        "ric",
        "workerpools",
        &json!({"spec": {"customizations": endless}}),
    )?;
    hub.await_condition(
        "rb",
        "jobs-workerpool",
        "Waiting",
        &["True InterpretFailed", "endless loop"],
    );
    hub.await_condition(
        "ric",
        "workerpools",
        "Ready",
        &["False ScriptFailed", "GetReplicas", "endless loop"],
    );
    fleet.await_stall(
        "custom-resource",
        "workerpool/jobs",
        &["GetReplicas", "endless loop"],
    );
    hub.patch("cm", "queues", &json!({"data": {"names": "mail"}}))?;
    first.await_field("cm", "queues", "/data/names", "mail");
    first.await_field("workerpools", "jobs", "/spec/workers", 3);

    fleet
        .hub()
        .apply_file("examples/custom-resource-kind.yaml")?;
    hub.await_condition("ric", "workerpools", "Ready", &["True"]);
    hub.run(&["delete", "workerpools", "--all"])?;
    for pool in ["jobs", "pipeline"] {
        fleet.await_copies("custom-resource", "workerpools", pool, &[]);
    }
    undefine(&fleet, "custom-resource-kind", "workerpools.example.com")
}
