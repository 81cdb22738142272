//! The time of one decision over 1,000 clusters.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use flotilla_api::Cluster;
use flotilla_scheduler::{Inputs, decide};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn typed<T: DeserializeOwned>(json: Value) -> Arc<T> {
    serde_json::from_value(json).expect("the JSON fits the type")
}

/// Serves ten API groups, and has two kinds of node.
fn cluster(number: i32) -> Arc<Cluster> {
    let api = |group: String| json!({"groupVersion": group, "resources": [{"name": "deployments", "kind": "Deployment"}]});
    let others = (0..9).map(|group| format!("group{group}.example.com/v1"));
    let nodes = |count: i32, cpu: i32| json!({"count": count, "free": {"cpu": format!("{cpu}m"), "memory": "61440Mi", "pods": "100"}});
    typed(json!({
        "metadata": {"name": format!("cluster-{number:04}"), "labels": {"size": (number % 3).to_string()}},
        "spec": {"syncMode": "Push", "region": format!("region-{}", number % 20)},
        "status": {
            "conditions": [{"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
            "apiEnablements": others.chain(["apps/v1".to_owned()]).map(api).collect::<Vec<_>>(),
            "flotilla": {"freeRoom": [nodes(10 + number % 7, 15_500), nodes(5, 3_000 + number)]},
        },
    }))
}

fn placements() -> [(&'static str, Value); 5] {
    let rule = |size: i64| json!({"targetCluster": {"labelSelector": {"matchLabels": {"size": size.to_string()}}}, "weight": 60 + 55 * size});
    let dynamic = json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    let spread = json!([{"spreadByField": "region", "minGroups": 3}, {"spreadByField": "cluster", "maxGroups": 9}]);
    [
        ("duplicated", json!({})),
        (
            "static",
            json!({"replicaScheduling": {"weightPreference": {"staticWeightList": [rule(0), rule(1), rule(2)]}}}),
        ),
        ("dynamic", json!({"replicaScheduling": dynamic})),
        (
            "aggregated",
            json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}),
        ),
        ("spread", json!({"spreadConstraints": spread})),
    ]
}

fn one_decision(criterion: &mut Criterion) {
    let clusters: Vec<_> = (0..1000).map(cluster).collect();
    for (name, placement) in placements() {
        for replicas in [100, 1_000_000] {
            let binding = typed(
                json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": {
                    "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "1"},
                    "replicas": replicas,
                    "replicaRequirements": {"resourceRequest": {"cpu": "100m", "memory": "256Mi"}},
                    "placement": placement,
                }}),
            );
            let inputs = Inputs {
                binding,
                clusters: clusters.clone(),
                ..Inputs::default()
            };
            assert_eq!(
                decide(&inputs).decision.failure,
                None,
                "{name} must measure a success"
            );
            criterion.bench_function(&format!("{name}/{replicas}"), |bencher| {
                bencher.iter(|| decide(black_box(&inputs)))
            });
        }
    }
}

criterion_group!(benches, one_decision);
criterion_main!(benches);
