//! Strategies, terms, groups, Jobs and application failover, on clusters that stay as they are.

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{Fleet, eventually};
use serde_json::{Value, json};

/// The one member that has a Deployment, by its index, and the replicas there.
fn only_home(fleet: &Fleet, namespace: &str, name: &str) -> (usize, i64) {
    eventually(&format!("{name} is in one cluster"), || {
        let shares = fleet.shares(namespace, name)?;
        ensure!(
            shares.iter().flatten().count() == 1,
            "its shares are {shares:?}"
        );
        let mut homes = shares.into_iter().enumerate();
        homes
            .find_map(|(member, share)| Some((member, share?)))
            .context("it is nowhere")
    })
}

#[test]
fn dynamic_weights_stay_put_until_a_rebalancer_divides_anew() -> Result<()> {
    const EXAMPLE: &str = "dynamic-weights";
    let fleet = Fleet::shared();
    let hub = fleet.example(EXAMPLE)?;
    fleet.await_shares(EXAMPLE, "web", &[Some(2); 3]);

    let allow = |affinity: Value| {
        hub.patch(
            "pp",
            "web",
            &json!({"spec": {"placement": {"clusterAffinity": affinity}}}),
        )
    };
    allow(json!({"exclude": ["cluster3"]}))?;
    fleet.await_shares(EXAMPLE, "web", &[Some(3), Some(3), None]);
    allow(Value::Null)?;
    hub.await_field(
        "rb",
        "web-deployment",
        "/spec/placement/clusterAffinity",
        Value::Null,
    );
    let mut binding = eventually("the edit is scheduled", || {
        let binding = hub.object("rb", "web-deployment")?;
        ensure!(
            binding["status"]["schedulerObservedGeneration"] == binding["metadata"]["generation"]
        );
        Ok(binding)
    });
    let kept = ["cluster1", "cluster2"].map(|name| json!({"name": name, "replicas": 3}));
    assert_eq!(binding["spec"]["clusters"].take(), json!(kept));

    hub.apply_file("examples/rebalancer.yaml")?;
    hub.await_field(
        "workloadrebalancer",
        "web",
        "/status/observedWorkloads/0/result",
        "Successful",
    );
    fleet.await_shares(EXAMPLE, "web", &[Some(2); 3]);
    hub.patch(
        "workloadrebalancer",
        "web",
        &json!({"spec": {"ttlSecondsAfterFinished": 1}}),
    )?;
    eventually("the rebalancer has expired", || {
        hub.absent("workloadrebalancer", "web")
    });
    Ok(())
}

#[test]
fn aggregated_replicas_grow_in_the_cluster_that_has_them() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("aggregated")?;
    let (home, replicas) = only_home(&fleet, "aggregated", "web");
    assert_eq!(replicas, 4);

    hub.run(&["scale", "deploy", "web", "--replicas=5"])?;
    let mut expected = [None; 3];
    expected[home] = Some(5);
    fleet.await_shares("aggregated", "web", &expected);
    Ok(())
}

#[test]
fn replicas_overflow_and_the_next_term_takes_over_when_the_first_has_no_cluster() -> Result<()> {
    const EXAMPLE: &str = "cluster-affinities";
    const TERM: &str = "/status/schedulerObservingAffinityName";
    let fleet = Fleet::shared();
    let hub = fleet.example(EXAMPLE)?;
    fleet.await_shares(EXAMPLE, "web", &[Some(3), Some(1), None]);
    hub.await_field("rb", "web-deployment", TERM, "own");

    hub.run(&["scale", "deploy", "web", "--replicas=2"])?;
    fleet.await_shares(EXAMPLE, "web", &[Some(2), Some(0), None]);

    let term = |name: &str, cluster: &str| json!({"affinityName": name, "clusterNames": [cluster]});
    let terms = [term("own", "retired"), term("standby", "cluster3")];
    hub.patch(
        "pp",
        "web",
        &json!({"spec": {"placement": {"clusterAffinities": terms}}}),
    )?;
    fleet.await_shares(EXAMPLE, "web", &[None, None, Some(2)]);
    hub.await_field("rb", "web-deployment", TERM, "standby");
    Ok(())
}

#[test]
fn groups_created_at_once_end_up_together_or_apart() -> Result<()> {
    const EXAMPLE: &str = "workload-affinity";
    let fleet = Fleet::shared();
    let hub = fleet.example(EXAMPLE)?;
    let home = |name| only_home(&fleet, EXAMPLE, name).0;
    assert_eq!(home("api"), home("cache"));
    let mut voters = ["voter-a", "voter-b", "voter-c"].map(home);
    let vacated = voters[0];
    voters.sort_unstable();
    assert_eq!(voters, [0, 1, 2]);

    hub.run(&["create", "deployment", "voter-d", "--image=nginx:1.29"])?;
    hub.run(&["label", "deployment", "voter-d", "quorum=ledger"])?;
    let cause = "voter-a-deployment of its anti-affinity group is there";
    hub.await_condition(
        "rb",
        "voter-d-deployment",
        "Scheduled",
        &["False NoClusterFit", cause],
    );
    hub.delete("deploy", "voter-a")?;
    assert_eq!(home("voter-d"), vacated);
    Ok(())
}

#[test]
fn a_jobs_completions_are_divided_and_it_is_not_moved_once_finished() -> Result<()> {
    const EXAMPLE: &str = "job-completions";
    let fleet = Fleet::shared();
    let hub = fleet.example(EXAMPLE)?;
    for (member, parallelism, completions) in [("cluster1", 2, 7), ("cluster2", 1, 3)] {
        let member = fleet.member(member).ns(EXAMPLE);
        member.await_field("job", "batch", "/spec/parallelism", parallelism);
        member.await_field("job", "batch", "/spec/completions", completions);
    }
    let job = hub.await_condition("job", "batch", "Complete", &["True"]);
    assert_eq!(job["status"]["succeeded"], 10);

    let placed = hub.object("rb", "batch-job")?["spec"]["clusters"].take();
    let rule = json!({"targetCluster": {"clusterNames": ["cluster3"]}, "weight": 1});
    let scheduling = json!({"weightPreference": {"staticWeightList": [rule]}});
    hub.patch(
        "pp",
        "batch",
        &json!({"spec": {"placement": {"replicaScheduling": scheduling}}}),
    )?;
    let mut binding = eventually("the edit is scheduled", || {
        let binding = hub.object("rb", "batch-job")?;
        ensure!(
            binding["spec"]["placement"]
                .to_string()
                .contains("cluster3")
        );
        ensure!(
            binding["status"]["schedulerObservedGeneration"] == binding["metadata"]["generation"]
        );
        Ok(binding)
    });
    assert_eq!(binding["spec"]["clusters"].take(), placed);
    Ok(())
}

#[test]
fn what_another_scheduler_decides_is_delivered_and_left_alone() -> Result<()> {
    const EXAMPLE: &str = "other-scheduler";
    let fleet = Fleet::shared();
    let hub = fleet.example(EXAMPLE)?;
    hub.await_field(
        "rb",
        "web-deployment",
        "/spec/schedulerName",
        "my-scheduler",
    );
    let clusters = json!([{"name": "cluster2", "replicas": 2}]);
    hub.patch(
        "rb",
        "web-deployment",
        &json!({"spec": {"clusters": clusters}}),
    )?;
    hub.await_field("deploy", "web", "/status/readyReplicas", 2);
    assert_eq!(fleet.shares(EXAMPLE, "web")?, [None, Some(2), None]);
    let binding = hub.object("rb", "web-deployment")?;
    assert_eq!(
        binding["metadata"]["annotations"]["flotilla.dev/decision"],
        Value::Null
    );
    Ok(())
}

#[test]
fn a_failing_workload_moves_with_its_state_under_each_purge_mode() -> Result<()> {
    const EXAMPLE: &str = "application-failover";
    const STATE: &str = "/metadata/labels/example.com~1was-unavailable";
    let fleet = Fleet::shared();
    // A copy is failing from its start, and has no state to carry over until its member has written
    // a status. So the example's short toleration comes only then.
    let example = include_str!("../../../../examples/application-failover.yaml");
    let patient = example.replace("tolerationSeconds: 2}", "tolerationSeconds: 600}");
    fleet.hub().apply(&patient)?;
    for name in ["graceful", "direct", "kept"] {
        fleet.hub().ns(EXAMPLE).await_field(
            "rb",
            &format!("{name}-deployment"),
            "/status/aggregatedStatus/0/status/unavailableReplicas",
            1,
        );
    }
    let hub = fleet.example(EXAMPLE)?;
    let backup = fleet.member("cluster2").ns(EXAMPLE);
    for name in ["graceful", "direct", "kept"] {
        backup.await_field("deploy", name, "/status/readyReplicas", 1);
    }
    let has_left = |name: &str| {
        fleet.await_shares(EXAMPLE, name, &[None, Some(1), None]);
        hub.await_field(
            "rb",
            &format!("{name}-deployment"),
            "/spec/gracefulEvictionTasks",
            Value::Null,
        );
        backup.await_field("deploy", name, STATE, "1");
    };
    has_left("graceful");
    has_left("direct");

    hub.await_condition("rb", "kept-deployment", "Moving", &["suppressDeletion"]);
    assert_eq!(fleet.shares(EXAMPLE, "kept")?, [Some(1), Some(1), None]);
    let release = json!([{"op": "replace", "path": "/spec/gracefulEvictionTasks/0/suppressDeletion", "value": false}]);
    hub.run(&[
        "patch",
        "rb",
        "kept-deployment",
        "--type=json",
        "--patch",
        &release.to_string(),
    ])?;
    has_left("kept");
    hub.await_condition(
        "rb",
        "kept-deployment",
        "Scheduled",
        &["True", "cluster1: the workload failed there"],
    );
    Ok(())
}
