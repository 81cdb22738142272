//! What selectors and tolerations match.

use std::collections::BTreeMap;

use flotilla_api::{
    Cluster, ClusterAffinity, Dependency, ObjectId, Rank, ResourceSelector, SelectorError, Taint,
    Toleration, keys, selector,
};
use kube::ResourceExt;

use crate::yaml;

fn labels() -> BTreeMap<String, String> {
    yaml("{env: prod, example.com/tier: web}")
}

fn cluster() -> Cluster {
    yaml(
        "{metadata: {name: a, labels: {env: prod}}, spec: {syncMode: Push, region: eu, zone: eu-1}}",
    )
}

#[test]
fn selector_text_follows_kubectl() {
    for (text, expected) in [
        (" ", true),
        ("env=prod", true),
        ("env == prod, example.com/tier", true),
        ("env!=prod", false),
        ("absent!=prod", true),
        ("env in (dev, prod),!legacy", true),
        ("env notin (dev,prod)", false),
        ("env=", false),
        ("!env", false),
    ] {
        assert_eq!(
            selector::matches(&selector::parse(text).unwrap(), &labels()),
            Ok(expected),
            "{text}"
        );
    }
}

#[test]
fn malformed_selector_text_is_an_error() {
    for text in [
        "env,",
        "=prod",
        "env prod",
        "env in (a",
        "env of (a)",
        "env=a b",
        "a/b/c",
        "!env=a",
    ] {
        assert!(selector::parse(text).is_err(), "{text}");
    }
}

#[test]
fn malformed_selector_is_reported_and_matches_no_cluster() {
    use SelectorError::*;
    for (kind, expression, error) in [
        ("label", "{key: env, operator: Is}", Operator("Is".into())),
        (
            "label",
            "{key: env, operator: NotIn}",
            MissingValues("env".into()),
        ),
        (
            "label",
            "{key: env, operator: Exists, values: [a]}",
            UnexpectedValues("env".into()),
        ),
        (
            "label",
            "{key: a b, operator: DoesNotExist}",
            Key("a b".into()),
        ),
        (
            "label",
            "{key: env, operator: NotIn, values: [a b]}",
            Value("a b".into()),
        ),
        (
            "field",
            "{key: planet, operator: NotIn, values: [a]}",
            Field,
        ),
        (
            "field",
            "{key: region, operator: Exists, values: [eu]}",
            FieldOperator,
        ),
        (
            "field",
            "{key: region, operator: NotIn}",
            MissingValues("region".into()),
        ),
    ] {
        let affinity: ClusterAffinity = yaml(&format!(
            "{kind}Selector: {{matchExpressions: [{expression}]}}"
        ));
        assert_eq!(affinity.validate(), Err(error));
        assert!(!affinity.matches(&cluster()), "{expression}");
    }
}

#[test]
fn every_part_of_an_affinity_must_hold() {
    let field = |key, operator, value| {
        format!(
            "fieldSelector: {{matchExpressions: [{{key: {key}, operator: {operator}, values: [{value}]}}]}}"
        )
    };
    for (affinity, expected) in [
        ("{}", true),
        ("clusterNames: [b]", false),
        ("{clusterNames: [a], exclude: [a]}", false),
        (
            "{clusterNames: [a], labelSelector: {matchLabels: {env: prod}}}",
            true,
        ),
        (
            "{clusterNames: [a], labelSelector: {matchLabels: {env: dev}}}",
            false,
        ),
        (&field("region", "In", "eu"), true),
        (&field("region", "NotIn", "eu"), false),
        (&field("provider", "In", "''"), false),
        (&field("provider", "NotIn", "aws"), true),
        (&field("zone", "In", "eu-1"), true),
        (&field("zone", "NotIn", "eu-1"), false),
    ] {
        assert_eq!(
            yaml::<ClusterAffinity>(affinity).matches(&cluster()),
            expected,
            "{affinity}"
        );
    }
}

#[test]
fn resource_selector_ranks_by_how_closely_it_names() {
    let template = ObjectId::new("apps", "Deployment", "shop", "web");
    for (policy_namespace, fields, expected) in [
        ("shop", "apiVersion: apps/v1", Some(Rank::Kind)),
        ("", "apiVersion: apps/v1beta2", Some(Rank::Kind)),
        ("", "apiVersion: apps.kruise.io/v1", None),
        ("", "apiVersion: apps/v1, namespace: other", None),
        ("other", "apiVersion: apps/v1, namespace: shop", None),
        (
            "shop",
            "apiVersion: apps/v1, labelSelector: {}",
            Some(Rank::Labels),
        ),
        (
            "shop",
            "apiVersion: apps/v1, labelSelector: {matchLabels: {env: dev}}",
            None,
        ),
        (
            "shop",
            "apiVersion: apps/v1, name: web, labelSelector: {matchLabels: {env: dev}}",
            Some(Rank::Name),
        ),
        ("shop", "apiVersion: apps/v1, name: db", None),
    ] {
        let selector: ResourceSelector = yaml(&format!("{{kind: Deployment, {fields}}}"));
        assert_eq!(
            selector.rank(policy_namespace, &template, &labels()),
            expected,
            "{fields}"
        );
    }
    assert!(Rank::Name > Rank::Labels && Rank::Labels > Rank::Kind);
}

#[test]
fn dependency_selects_only_in_its_namespace() {
    let secret = ObjectId::new("", "Secret", "shop", "tls");
    for (fields, expected) in [
        ("namespace: shop, name: tls", true),
        ("namespace: other, name: tls", false),
        (
            "namespace: shop, labelSelector: {matchLabels: {env: prod}}",
            true,
        ),
        ("labelSelector: {}", false),
        ("namespace: shop", false),
    ] {
        let dependency: Dependency = yaml(&format!("{{apiVersion: v1, kind: Secret, {fields}}}"));
        assert_eq!(dependency.selects(&secret, &labels()), expected, "{fields}");
    }
}

#[test]
fn tolerations_follow_kubernetes() {
    let taint: Taint = yaml("{key: gpu, value: a100, effect: NoExecute}");
    for (toleration, expected) in [
        ("{operator: Exists}", true),
        ("{key: gpu, operator: '', value: a100, effect: ''}", true),
        ("{key: gpu}", false),
        ("{key: cpu, operator: Exists}", false),
        ("{key: gpu, operator: Exists, effect: NoSchedule}", false),
        (
            "{key: gpu, operator: Exists, effect: PreferNoSchedule}",
            false,
        ),
        ("{key: gpu, operator: exists, value: a100}", false),
    ] {
        assert_eq!(
            yaml::<Toleration>(toleration).tolerates(&taint),
            expected,
            "{toleration}"
        );
    }
}

#[test]
fn cluster_annotation_limits_namespaces() {
    let mut cluster = cluster();
    assert_eq!(cluster.admits_namespace(&labels()), Ok(true));
    for (text, expected) in [
        ("env=prod", Some(true)),
        ("env=dev", Some(false)),
        ("env is", None),
    ] {
        cluster
            .annotations_mut()
            .insert(keys::NAMESPACES.into(), text.into());
        assert_eq!(cluster.admits_namespace(&labels()).ok(), expected, "{text}");
    }
}
