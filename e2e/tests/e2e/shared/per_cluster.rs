//! One rule that comes out differently in each cluster: replica limits and cluster variables.

use anyhow::Result;
use flotilla_e2e::Fleet;
use serde_json::json;

use super::drift::example;

#[test]
fn replica_limits_bound_the_shares_and_remove_nothing_when_they_cannot() -> Result<()> {
    let fleet = Fleet::shared();
    let app = example(&fleet, "replica-limits")?;
    let limit = |limit| {
        app.edit_policy(json!({"flotilla": {"onNoFit": "Remove", "replicaLimits": [limit]}}))
    };
    app.await_split(&[("cluster1", 3), ("cluster2", 2), ("cluster3", 1)]);

    let even = [("cluster1", 2), ("cluster2", 2), ("cluster3", 2)];
    limit(json!({"max": 2}))?;
    app.await_split(&even);
    limit(json!({"max": 0}))?;
    app.await_condition("Scheduled", "False", "limited to 0 by replicaLimits");
    app.has_split(&even)?;
    limit(json!({"min": 3}))?;
    app.await_condition("Scheduled", "False", "the minimums add up to 9");
    app.has_split(&even)?;

    app.scale(0)?;
    app.await_split(&[("cluster1", 0), ("cluster2", 0), ("cluster3", 0)]);
    app.await_condition("Scheduled", "True", "");
    Ok(())
}

#[test]
fn cluster_variables_follow_the_cluster_and_fail_in_the_open() -> Result<()> {
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    let fleet = Fleet::shared();
    let app = example(&fleet, "cluster-variables")?;
    let (hub, first) = (app.hub(), app.member("cluster1"));
    for cluster in ["cluster1", "cluster2"] {
        let member = app.member(cluster);
        member.await_field("deploy", "web", "/metadata/labels/site", cluster);
    }

    // No other test selects by this label.
    for mirror in ["a.example.com", "b.example.com"] {
        let label = format!("example.com/mirror={mirror}");
        hub.run(&["label", "cluster", "cluster1", "--overwrite", &label])?;
        first.await_field("deploy", "web", IMAGE, format!("{mirror}/nginx:1.27"));
    }
    hub.run(&["label", "cluster", "cluster1", "example.com/mirror-"])?;
    first.await_field("deploy", "web", IMAGE, "nginx:1.27");

    let annotate = |value: &str| {
        let overriders =
            json!({"annotationsOverrider": [{"operator": "add", "value": {"note": value}}]});
        hub.patch(
            "op",
            "web",
            &json!({"spec": {"overrideRules": [{"overriders": overriders}]}}),
        )
    };
    annotate("${{ cluster.annotations.example.com/note }}")?;
    app.await_condition(
        "FullyApplied",
        "False",
        "has no annotation example.com/note",
    );
    annotate("${{ cluster.nmae }}")?;
    hub.await_condition(
        "op",
        "web",
        "Ready",
        &["False Invalid", "variable is malformed"],
    );
    hub.run(&["annotate", "op", "web", "flotilla.dev/variables-"])?;
    first.await_field(
        "deploy",
        "web",
        "/metadata/annotations/note",
        "${{ cluster.nmae }}",
    );
    hub.await_condition("op", "web", "Ready", &["True"]);
    Ok(())
}
