//! Policies across a restart, under the controller's flags, and against fleet-wide objects.

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, condition, eventually};
use serde_json::{Value, json};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn policy(name: &str, api_version: &str, kind: &str) -> String {
    let policy = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": name},
        "spec": {"resourceSelectors": [{"apiVersion": api_version, "kind": kind}]},
    });
    policy.to_string()
}

#[test]
fn a_lazy_policy_stays_lazy_across_a_restart() -> Result<()> {
    let fleet = Fleet::exclusive();
    let hub = fleet.example("lazy-activation")?;
    let place = |clusters: &[&str]| {
        hub.patch(
            "pp",
            "web",
            &json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": clusters}}}}),
        )
    };
    fleet.await_copies("lazy-activation", "deploy", "web", &["cluster1"]);
    place(&["cluster1", "cluster2"])?;
    hub.await_condition("rb", "web-deployment", "Waiting", &["True LazyActivation"]);

    // A suspension is never deferred, so its arrival shows that the new process has seen the policy.
    fleet.controller().kill();
    hub.patch(
        "pp",
        "web",
        &json!({"spec": {"suspension": {"dispatchingOnClusters": {"clusterNames": ["cluster3"]}}}}),
    )?;
    fleet.controller().restart(&[])?;
    hub.await_field(
        "rb",
        "web-deployment",
        "/spec/suspension/dispatchingOnClusters/clusterNames/0",
        "cluster3",
    );
    let binding = hub.object("rb", "web-deployment")?;
    assert_eq!(
        binding["spec"]["placement"]["clusterAffinity"]["clusterNames"],
        json!(["cluster1"])
    );

    hub.run(&["scale", "deployment", "web", "--replicas=2"])?;
    fleet.await_copies(
        "lazy-activation",
        "deploy",
        "web",
        &["cluster1", "cluster2"],
    );
    Ok(())
}

#[test]
fn what_is_on_a_skip_list_stays_on_the_hub_and_its_policy_says_so() -> Result<()> {
    let fleet = Fleet::exclusive();
    fleet.controller().restart(&[
        "--skipped-propagating-apis=batch;v1/Secret",
        "--skipped-propagating-namespaces=kube-.*,private-.*",
    ])?;
    let (private, public) = (fleet.namespace("private")?, fleet.namespace("public")?);
    let (in_private, in_public) = (fleet.hub().ns(&private), fleet.hub().ns(&public));
    in_public.run(&["create", "secret", "generic", "password"])?;
    in_public.apply(&policy("secrets", "v1", "Secret"))?;
    for hub in [&in_private, &in_public] {
        hub.run(&["create", "configmap", "settings"])?;
        hub.apply(&policy("maps", "v1", "ConfigMap"))?;
    }
    fleet.await_copies(
        &public,
        "cm",
        "settings",
        &["cluster1", "cluster2", "cluster3"],
    );
    in_public.await_condition("pp", "secrets", "Ready", &["False SkippedKind"]);
    in_private.await_condition("pp", "maps", "Ready", &["False SkippedNamespace"]);
    in_public.absent("rb", "password-secret")?;
    in_private.absent("rb", "settings-configmap")?;
    fleet.member("cluster1").absent("namespace", &private)?;

    let error = fleet
        .flotilla(&["controller", "--skipped-propagating-apis=Secret"])?
        .failure()?;
    assert!(error.contains("v1/Kind1,Kind2"), "{error}");
    Ok(())
}

#[test]
fn a_template_that_refuses_its_markers_is_propagated_all_the_same() -> Result<()> {
    let fleet = Fleet::exclusive();
    let namespace = fleet.namespace("sealed")?;
    let hub = fleet.hub().ns(&namespace);
    let guard = |kind: &str, spec: Value| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "sealed"}, "spec": spec}).to_string()
    };
    let updates = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"], "resourceNames": ["sealed"]});
    let rule = json!({"matchConstraints": {"resourceRules": [updates]}, "validations": [{"expression": "false"}]});
    hub.apply(&guard("ValidatingAdmissionPolicy", rule))?;
    hub.apply(&guard(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "sealed", "validationActions": ["Deny"]}),
    ))?;
    hub.run(&["create", "configmap", "sealed"])?;
    eventually("the hub refuses updates", || {
        hub.output(&["label", "cm", "sealed", "a=b", "--dry-run=server"], "")?
            .failure()
    });

    hub.apply(&policy("maps", "v1", "ConfigMap"))?;
    fleet.await_copies(
        &namespace,
        "cm",
        "sealed",
        &["cluster1", "cluster2", "cluster3"],
    );
    assert_eq!(
        hub.object("cm", "sealed")?["metadata"]["labels"],
        Value::Null
    );
    Ok(())
}

#[test]
fn overrides_apply_in_order_follow_cluster_labels_and_fail_in_the_open() -> Result<()> {
    let fleet = Fleet::exclusive();
    let hub = fleet.example("overrides")?;
    let [first, second] = ["cluster1", "cluster2"].map(|name| fleet.member(name).ns("overrides"));
    first.await_field("deploy", "web", IMAGE, "nginx:1.27");
    second.await_field("deploy", "web", IMAGE, "mirror.example.com/nginx:1.27");
    let copy = second.object("deploy", "web")?;
    let container = &copy["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["command"], json!(["serve"]));
    assert_eq!(container["args"], json!(["--port=9090", "--quiet"]));
    assert_eq!(copy["metadata"]["labels"]["site"], "second");
    assert_eq!(
        copy["metadata"]["annotations"]["limits"],
        r#"{"requests":50}"#
    );
    hub.await_condition("op", "web", "Ready", &["True"]);

    hub.run(&["label", "cluster", "cluster1", "example.com/tier=canary"])?;
    first.await_field("deploy", "web", IMAGE, "nginx:1.28");
    hub.run(&["label", "cluster", "cluster1", "example.com/tier-"])?;
    first.await_field("deploy", "web", IMAGE, "nginx:1.27");

    hub.await_condition("rb", "web-deployment", "FullyApplied", &["True"]);
    let impossible =
        json!({"plaintext": [{"path": "/spec/nowhere/deep", "operator": "replace", "value": 1}]});
    hub.patch(
        "op",
        "web",
        &json!({"spec": {"overrideRules": [{"overriders": impossible}]}}),
    )?;
    let binding = hub.await_condition(
        "rb",
        "web-deployment",
        "Rendered",
        &["False", "/spec/nowhere/deep"],
    );
    ensure!(
        condition(&binding, "FullyApplied")["status"] == "False",
        "{}",
        binding["status"]
    );
    second.await_field("deploy", "web", IMAGE, "mirror.example.com/nginx:1.27");
    Ok(())
}
