//! Decoding, the defaults applied on reading, and the records kept in annotations.

use flotilla_api::{
    ApplicationFailover, Claim, Cluster, Extensions, OverrideSpec, Placement, PolicyRef,
    PropagationPolicy, ResourceBinding, Revision, SpreadConstraint, SpreadField, Strategy,
    Suspension, Work, keys,
};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::yaml;

#[test]
fn cluster_scoped_kinds_decode_into_the_namespaced_types() {
    let policy: PropagationPolicy = yaml(
        "{apiVersion: policy.karmada.io/v1alpha1, kind: ClusterPropagationPolicy, metadata: {name: p},
          spec: {resourceSelectors: [{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport}]}}",
    );
    assert_eq!(
        policy.policy_ref().to_string(),
        "ClusterPropagationPolicy p"
    );
    assert!(policy.spec.propagates_dependencies());

    let binding: ResourceBinding = yaml(
        "{apiVersion: work.karmada.io/v1alpha2, kind: ClusterResourceBinding, metadata: {name: b},
          spec: {resource: {apiVersion: v1, kind: Namespace, name: shop}, clusters: [{name: a}]}}",
    );
    assert_eq!(binding.spec.resource.id().to_string(), "Namespace shop");
    assert_eq!(
        serde_json::to_value(&binding.spec.clusters).unwrap(),
        json!([{"name": "a"}])
    );
}

#[test]
fn cluster_keeps_karmadas_spelling() {
    let spec: Value = yaml(
        "{syncMode: Push, id: x, apiEndpoint: 'https://a', insecureSkipTLSVerification: true,
          proxyURL: 'http://p', proxyHeader: {a: b}, secretRef: {namespace: s, name: t},
          taints: [{key: k, effect: NoExecute, timeAdded: '2025-01-01T00:00:00Z'}]}",
    );
    let status: Value = yaml(
        "apiEnablements: [{groupVersion: apps/v1, resources: [{name: deployments, kind: Deployment}]}]",
    );
    let cluster: Cluster =
        serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
    assert_eq!(serde_json::to_value(&cluster.spec).unwrap(), spec);
    assert!(cluster.serves("apps/v1", "Deployment") && !cluster.serves("apps/v2", "Deployment"));
    assert!(!cluster.is_ready());
}

#[test]
fn work_of_karmada_has_no_origin_and_a_garbled_mark_is_no_removal() {
    let work: Work = yaml(
        "{metadata: {namespace: karmada-es-a, annotations: {flotilla.dev/removal: '{'}},
          spec: {workload: {manifests: [{kind: Pod}]}},
          status: {manifestStatuses: [{identifier: {ordinal: 0, version: v1, kind: Pod, resource: '', name: p}}]}}",
    );
    assert_eq!(
        (work.cluster(), work.origin(), work.removal()),
        (Some("a"), None, None)
    );
}

#[test]
fn strategy_applies_the_conditional_defaults() {
    let dynamic = "weightPreference: {dynamicWeight: AvailableReplicas}";
    assert_eq!(Placement::default().strategy(), Strategy::Duplicated);
    for (fields, expected) in [
        ("", Strategy::Static),
        (dynamic, Strategy::Dynamic),
        (
            &format!("replicaDivisionPreference: Aggregated, {dynamic}"),
            Strategy::Aggregated,
        ),
        (
            &format!("replicaSchedulingType: Duplicated, {dynamic}"),
            Strategy::Duplicated,
        ),
    ] {
        let placement: Placement = yaml(&format!("replicaScheduling: {{{fields}}}"));
        assert_eq!(placement.strategy(), expected, "{fields}");
    }
}

#[test]
fn empty_spread_constraint_is_one_or_more_clusters() {
    let empty = SpreadConstraint::default();
    assert_eq!(
        (empty.field(), empty.min_groups(), empty.max_groups()),
        (Some(SpreadField::Cluster), 1, None)
    );
    assert_eq!(
        yaml::<SpreadConstraint>("spreadByLabel: rack").field(),
        None
    );
}

#[test]
fn only_a_graceful_purge_has_a_grace_period() {
    for (fields, expected) in [
        ("", Some(600)),
        ("purgeMode: Graciously, gracePeriodSeconds: 5", Some(5)),
        ("purgeMode: Immediately", None),
    ] {
        let failover: ApplicationFailover =
            yaml(&format!("{{decisionConditions: {{}}, {fields}}}"));
        assert_eq!(failover.grace_period(), expected, "{fields}");
    }
}

#[test]
fn suspension_covers_all_clusters_or_those_named() {
    let some: Suspension = yaml("dispatchingOnClusters: {clusterNames: [a]}");
    assert!(some.covers("a") && !some.covers("b"));
    assert!(yaml::<Suspension>("dispatching: true").covers("b"));
}

#[test]
fn a_policy_without_extensions_gets_the_defaults() {
    assert_eq!(*Extensions::unset(), yaml::<Extensions>("{}"));
    assert_eq!(Extensions::unset().on_no_fit, flotilla_api::OnNoFit::Hold);
}

#[test]
fn a_copys_identity_and_markers_cannot_be_ignored() {
    for (pointer, expected) in [
        ("/spec/replicas", true),
        ("/data/karmada.io~1x", true),
        ("/metadata/labels/team", true),
        ("/metadata/annotations/notkarmada.io~1a", true),
        ("", false),
        ("spec", false),
        ("/kind", false),
        ("/metadata/name", false),
        ("/metadata/labels", false),
        ("/metadata/labels/karmada.io~1managed", false),
        ("/metadata/annotations/work.karmada.io~1name", false),
        ("/metadata/annotations/flotilla.dev~1hub", false),
    ] {
        assert_eq!(flotilla_api::may_be_ignored(pointer), expected, "{pointer}");
    }
}

#[test]
fn deprecated_overriders_are_one_rule_unless_there_are_rules() {
    let overriders = "overriders: {fieldOverrider: [{fieldPath: /data/a}]}";
    let alone: OverrideSpec = yaml(overriders);
    assert_eq!(
        alone.rules().collect::<Vec<_>>(),
        [(None, &alone.overriders)]
    );
    assert!(!alone.has_unused_overriders());

    let both: OverrideSpec = yaml(&format!(
        "{{{overriders}, overrideRules: [{{overriders: {{}}}}]}}"
    ));
    assert_eq!(
        both.rules().collect::<Vec<_>>(),
        [(None, &both.override_rules[0].overriders)]
    );
    assert!(both.has_unused_overriders());
}

#[test]
fn claim_replaces_that_of_the_other_scope_and_erases_cleanly() {
    let mut meta = ObjectMeta::default();
    for namespace in ["shop", "", "shop"] {
        let policy = PolicyRef {
            namespace: namespace.into(),
            name: "p".into(),
        };
        let claim = Claim {
            policy,
            uid: "1".into(),
        };
        claim.write(&mut meta);
        assert_eq!(Claim::read(&meta), Some(claim));
        assert_eq!(meta.labels.as_ref().unwrap().len(), 1);
    }
    Claim::erase(&mut meta);
    assert_eq!(meta, ObjectMeta::default());
}

#[test]
fn revision_follows_only_what_the_author_wrote() {
    let of = |metadata: &str, rest: &str| {
        Revision::of(&yaml(&format!(
            "{{kind: A, metadata: {{name: a, {metadata}}}, {rest}}}"
        )))
    };
    let base = of("", "spec: 1").content;
    for (metadata, rest, same) in [
        (
            "labels: {}, annotations: {}",
            "spec: 1, status: {ready: 1}",
            true,
        ),
        (
            "uid: u, resourceVersion: '2', generation: 3, finalizers: [f], ownerReferences: [{}], managedFields: [{}]",
            "spec: 1",
            true,
        ),
        (
            &format!(
                "labels: {{{}: x}}, annotations: {{{}: x, {}: x}}",
                keys::POLICY_ID,
                keys::CLUSTER_POLICY_NAME,
                keys::LAST_APPLIED
            ),
            "spec: 1",
            true,
        ),
        ("labels: {a: b}", "spec: 1", false),
        ("annotations: {a: b}", "spec: 1", false),
        ("", "spec: 2", false),
        ("", "spec: 1, data: {}", false),
    ] {
        assert_eq!(
            of(metadata, rest).content == base,
            same,
            "{metadata} {rest}"
        );
    }
    assert_eq!(of("generation: 3", "").generation, 3);
}

#[test]
fn binding_annotations_are_read_back() {
    let mut binding = ResourceBinding::default();
    let revision = Revision {
        content: "abc".into(),
        generation: 2,
    };
    let dependencies: Vec<_> = yaml("[{apiVersion: v1, kind: Secret, namespace: shop, name: tls}]");
    binding.set_revision(Some(&revision));
    binding.set_dependencies(&dependencies);
    assert_eq!(
        (binding.revision(), binding.dependencies()),
        (Some(revision), dependencies)
    );

    binding.set_revision(None);
    binding.set_dependencies(&[]);
    assert!(binding.annotations().is_empty());
}
