//! Placements that depend on the clusters' own settings and nodes.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, condition, eventually};
use serde_json::{Value, json};

fn set(fleet: &Fleet, cluster: &str, spec: Value) -> Result<()> {
    fleet
        .hub()
        .patch("cluster", cluster, &json!({"spec": spec}))
}

#[test]
fn spread_constraints_bind_clusters_and_regions() -> Result<()> {
    const EXAMPLE: &str = "spread-constraints";
    let fleet = Fleet::exclusive();
    let hub = fleet.example(EXAMPLE)?;
    hub.await_field("rb", "pair-deployment", "/status/totals/readyReplicas", 2);
    assert_eq!(fleet.shares(EXAMPLE, "pair")?.iter().flatten().count(), 2);
    hub.await_condition(
        "rb",
        "regional-deployment",
        "Scheduled",
        &["False", "no region to spread by"],
    );

    let regions = [
        ("cluster1", "north"),
        ("cluster2", "north"),
        ("cluster3", "south"),
    ];
    for (cluster, region) in regions {
        set(&fleet, cluster, json!({"region": region}))?;
    }
    hub.await_field("deploy", "regional", "/status/readyReplicas", 4);
    let shares = fleet.shares(EXAMPLE, "regional")?;
    assert!(
        matches!(
            shares[..],
            [Some(1..), None, Some(1..)] | [None, Some(1..), Some(1..)]
        ),
        "{shares:?}"
    );
    Ok(())
}

#[test]
fn no_schedule_stops_growth_and_no_execute_evicts_until_it_is_lifted() -> Result<()> {
    let fleet = Fleet::exclusive();
    let hub = fleet.example("taints")?;
    let taint = |effect: &str| {
        set(
            &fleet,
            "cluster3",
            json!({"taints": [{"key": "upkeep", "effect": effect}]}),
        )
    };
    for name in ["web", "agent"] {
        fleet.await_shares("taints", name, &[Some(1); 3]);
    }

    // A process that runs might hear of the scaling before the taint.
    fleet.controller().kill();
    taint("NoSchedule")?;
    hub.run(&["scale", "deploy", "web", "--replicas=7"])?;
    fleet.controller().restart(&[])?;
    fleet.await_shares("taints", "web", &[Some(3), Some(3), Some(1)]);

    taint("NoExecute")?;
    hub.run(&["scale", "deploy", "web", "--replicas=6"])?;
    fleet.await_shares("taints", "web", &[Some(3), Some(3), None]);
    assert_eq!(fleet.shares("taints", "agent")?, [Some(1); 3]);

    set(&fleet, "cluster3", json!({"taints": null}))?;
    fleet.await_shares("taints", "web", &[Some(2); 3]);
    Ok(())
}

#[test]
fn a_workload_with_components_goes_whole_to_one_cluster_that_has_room() -> Result<()> {
    const KIND: &str = "examples/custom-resource-kind.yaml";
    let fleet = Fleet::exclusive();
    fleet.hub().apply_file(KIND)?;
    eventually("the kind is served", || {
        fleet.hub().run(&["get", "workerpools.example.com"])
    });
    let hub = fleet.example("multi-component")?;
    let binding = hub.await_condition("rb", "render-workerpool", "FullyApplied", &["True"]);
    let [target] = binding["spec"]["clusters"]
        .as_array()
        .map_or(&[][..], Vec::as_slice)
    else {
        panic!("it is not in one cluster: {binding}");
    };
    let member = fleet
        .member(target["name"].as_str().unwrap())
        .ns("multi-component");
    member.await_field("workerpool", "render", "/spec/teams/1/workers", 8);

    // Each team fits in a cluster of 1,500 pod slots, and the two together do not.
    let teams = ["left", "right"].map(|name| json!({"name": name, "workers": 1000}));
    let pool = json!({"apiVersion": "example.com/v1", "kind": "WorkerPool", "metadata": {"name": "huge"}, "spec": {"teams": teams}});
    hub.apply(&pool.to_string())?;
    let every_pool = json!([{"apiVersion": "example.com/v1", "kind": "WorkerPool"}]);
    hub.patch(
        "pp",
        "render",
        &json!({"spec": {"resourceSelectors": every_pool}}),
    )?;
    hub.await_condition(
        "rb",
        "huge-workerpool",
        "Scheduled",
        &["False Unschedulable", "all components"],
    );

    hub.run(&["delete", "workerpools", "--all"])?;
    fleet.await_copies("multi-component", "workerpool", "render", &[]);
    hub.run(&[
        "delete",
        "crd/workerpools.example.com",
        "cpp/workerpools",
        "ric/workerpools",
    ])?;
    fleet.await_copies("", "crd", "workerpools.example.com", &[]);
    Ok(())
}

/// Ten Deployments of 2 replicas at 1 CPU each, under a policy with dynamic weights.
fn burst() -> String {
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "all"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "placement": {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}},
        },
    });
    let deployments = (0..10).map(|number| {
        let (name, requests) = (format!("web{number}"), json!({"requests": {"cpu": "1"}}));
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "nginx:1.29", "resources": requests}]},
            }},
        })
    });
    // The policy comes last, so that all are bound at the same moment.
    json!({"apiVersion": "v1", "kind": "List", "items": deployments.chain([policy]).collect::<Vec<_>>()}).to_string()
}

/// Without reservations each workload would see 7 CPUs against 15, and give the small cluster 1.
#[test]
fn a_burst_does_not_overfill_a_small_cluster_and_gpus_go_where_they_are() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet
        .hub()
        .run(&["delete", "cluster", "cluster3", "--timeout=90s"])?;
    fleet
        .controller()
        .restart(&["--cluster-status-update-frequency=1s"])?;
    for (cluster, room) in [
        ("cluster1", json!({"cpu": "7", "nvidia.com/gpu": "2"})),
        ("cluster2", json!({"cpu": "15"})),
    ] {
        let member = fleet.member(cluster);
        let patch = json!({"status": {"capacity": room, "allocatable": room}}).to_string();
        member.run(&[
            "patch",
            "node/node1",
            "--subresource=status",
            "--patch",
            &patch,
        ])?;
        member.delete("node", "node2")?;
        member.delete("node", "node3")?;
        let cpus = "/status/resourceSummary/allocatable/cpu";
        fleet
            .hub()
            .await_field("cluster", cluster, cpus, room["cpu"].clone());
    }

    let gpus = fleet.example("gpu")?;
    fleet.await_shares("gpu", "trainer", &[Some(2), None, None]);
    gpus.run(&["scale", "deploy", "trainer", "--replicas=3"])?;
    gpus.await_condition(
        "rb",
        "trainer-deployment",
        "Scheduled",
        &["False Unschedulable", "only 2 of 3"],
    );

    let namespace = fleet.namespace("burst")?;
    let hub = fleet.hub().ns(&namespace);
    hub.apply(&burst())?;
    eventually("every replica has found a node", || {
        let deployments = hub.list("deploy")?;
        let ready: i64 = deployments
            .iter()
            .filter_map(|it| it["status"]["readyReplicas"].as_i64())
            .sum();
        let bindings = hub.list("rb")?;
        let waiting = bindings
            .iter()
            .filter(|it| condition(it, "Scheduled")["status"] != "True");
        ensure!(
            ready == 20,
            "{ready} are ready, and {} bindings wait",
            waiting.count()
        );
        Ok(())
    });
    for (member, cpus) in [("cluster1", 7), ("cluster2", 15)] {
        let pods = fleet.member(member).ns(&namespace).list("pods")?.len();
        assert!(pods <= cpus, "{member} has {pods} pods");
    }
    Ok(())
}
