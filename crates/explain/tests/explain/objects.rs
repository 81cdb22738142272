//! What is said of a policy and of a cluster.

use flotilla_api::Severity;
use insta::assert_snapshot;
use serde_json::json;

use crate::fleet::{Fleet, cluster, condition, deployment, merged, policy, text};

#[test]
fn a_policy_tells_of_its_worst_template_and_of_what_it_has_lost() {
    let (web, late) = (policy("web", json!({})), policy("late", json!({})));
    let mut fleet = Fleet::with([deployment(), web.clone()]);
    fleet.put(late.clone());
    fleet.deliver_all();
    assert_eq!(fleet.explain(&web).verdict, Severity::Healthy);
    assert_snapshot!("lost", text(&fleet.explain(&late)));

    let refusal = condition("Applied", "False", "AppliedFailed", "conflict: it exists");
    fleet.deliver(
        "east",
        false,
        &json!({"conditions": [refusal], "flotilla": {"occupied": true}}),
    );
    let told = fleet.explain(&web);
    assert_eq!(told.verdict, Severity::Stalled);
    assert_snapshot!("stalled_template", text(&told));
}

#[test]
fn a_cluster_tells_of_its_state_and_so_do_its_workloads() {
    let mut fleet = Fleet::with([deployment(), policy("web", json!({}))]);
    fleet.deliver_all();
    let told = fleet.explain(&cluster("east"));
    assert_eq!(told.verdict, Severity::Healthy);
    assert_snapshot!("cluster", text(&told));

    let down = condition(
        "Ready",
        "False",
        "ClusterNotReachable",
        "The API server does not answer",
    );
    fleet.put(merged(
        cluster("east"),
        json!({"status": {"conditions": [down]}}),
    ));
    fleet.settle();
    let told = fleet.explain(&cluster("east"));
    assert_eq!(told.verdict, Severity::Stalled);
    assert!(text(&told).starts_with("east is unreachable.\n"), "{told}");
    assert_snapshot!("member_down", text(&fleet.explain(&deployment())));
}
