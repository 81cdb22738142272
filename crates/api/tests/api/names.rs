//! Generated names and digests.

use flotilla_api::{ObjectId, digest, names};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

fn deployment(name: &str) -> ObjectId {
    ObjectId::new("apps", "Deployment", "default", name)
}

#[test]
fn usual_names_are_karmadas() {
    let role = ObjectId::new(
        "rbac.authorization.k8s.io",
        "ClusterRole",
        "",
        "system:viewer",
    );
    assert_eq!(names::binding(&deployment("nginx")), "nginx-deployment");
    assert_eq!(names::binding(&role), "system.viewer-clusterrole");
    assert_eq!(names::work(&deployment("nginx")), "nginx-687f7fb96f");
    assert_eq!(
        names::work(&ObjectId::new("", "Namespace", "", "team-a")),
        "team-a-5cc7c7959b"
    );
    assert_eq!(names::work(&role), "system.viewer-68f59547f");
    assert_eq!(
        names::promoted_policy(&deployment("nginx"), "v1"),
        "nginx-6d7f8d5f5b"
    );
    assert_eq!(
        names::depended_by_label("default", "nginx-deployment"),
        "resourcebinding.karmada.io/depended-by-5bdc5c4dcf"
    );
}

#[test]
fn fallbacks_separate_objects_that_share_a_usual_name() {
    let other_group = ObjectId::new("apps.kruise.io", "Deployment", "default", "a.b");
    for twin in [deployment("a:b"), other_group] {
        let first = deployment("a.b");
        assert_eq!(names::binding(&first), names::binding(&twin));
        assert_ne!(
            names::binding_fallback(&first),
            names::binding_fallback(&twin)
        );
        assert_ne!(names::work_fallback(&first), names::work_fallback(&twin));
    }
}

#[test]
fn long_names_that_differ_at_the_end_stay_apart() {
    let [a, b] = ["a", "b"].map(|end| deployment(&format!("{}{end}", "x".repeat(252))));
    assert_ne!(names::binding(&a), names::binding(&b));
    assert_ne!(names::work(&a), names::work(&b));
}

#[test]
fn execution_namespace_names_its_cluster() {
    assert_eq!(names::execution_namespace("member1"), "karmada-es-member1");
    assert_eq!(names::cluster_of("karmada-es-member1"), Some("member1"));
    assert_eq!(names::cluster_of("karmada-es-"), None);
    assert_eq!(names::cluster_of("default"), None);
    assert!(
        ["karmada-system", "karmada-cluster", "karmada-es-a"]
            .into_iter()
            .all(names::is_reserved_namespace)
    );
    assert!(!names::is_reserved_namespace("karmada-apps"));
}

#[test]
fn cluster_name_is_a_short_dns_label() {
    assert_eq!(names::validate_cluster_name(&"a".repeat(48)), Ok(()));
    for name in ["", "A", "a.b", "-a", "a-", "a/b", &"a".repeat(49)] {
        assert!(names::validate_cluster_name(name).is_err(), "{name}");
    }
}

#[test]
fn digest_is_the_sha256_of_sorted_json() {
    // printf '{"a":1,"b":2}' | sha256sum
    assert_eq!(
        digest(&json!({"b": 2, "a": 1})),
        "43258cff783fe7036d8a43033f830adf"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_template_gets_legal_names(name in "[a-zA-Z0-9:._ é-]{1,8}|[a-z.]{230,260}|.{1,300}") {
        let id = deployment(&name);
        for name in [names::binding(&id), names::work(&id), names::binding_fallback(&id), names::work_fallback(&id)] {
            prop_assert!(names::is_subdomain(&name), "{name}");
        }
    }
}
