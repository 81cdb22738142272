//! Which policy claims a template, what follows the template, and what the policy says.

use anyhow::Result;
use flotilla_e2e::{Fleet, Kubectl};
use serde_json::{Value, json};

const CLAIMANT: &str = "/metadata/annotations/propagationpolicy.karmada.io~1name";

fn await_counts(hub: &Kubectl, policy: &str, counts: [i32; 4]) {
    for (field, count) in ["matched", "claimed", "lost", "healthy"]
        .into_iter()
        .zip(counts)
    {
        hub.await_field("pp", policy, &format!("/status/{field}"), count);
    }
}

#[test]
fn a_typo_in_a_selector_shows_in_the_policys_status() -> Result<()> {
    let fleet = Fleet::shared();
    let namespace = fleet.namespace("typo")?;
    let hub = fleet.hub().ns(&namespace);
    let policy = |name: &str| {
        let policy = json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "main"},
            "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name}]},
        });
        policy.to_string()
    };
    hub.run(&["create", "configmap", "settings"])?;
    hub.apply(&policy("setings"))?;
    hub.await_condition(
        "pp",
        "main",
        "Ready",
        &["False NoMatch", r#"did you mean "settings"?"#],
    );

    hub.apply(&policy("settings"))?;
    hub.await_condition("pp", "main", "Ready", &["True Matched"]);
    await_counts(&hub, "main", [1, 1, 0, 1]);
    Ok(())
}

#[test]
fn the_highest_priority_claims_and_a_relabelled_template_is_matched_again() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("priorities")?;
    fleet.await_copies("priorities", "deploy", "web", &["cluster2"]);
    await_counts(&hub, "everything", [1, 0, 1, 0]);

    hub.run(&["label", "deployment", "web", "tier-"])?;
    hub.await_field("deploy", "web", CLAIMANT, "everything");
    fleet.await_copies("priorities", "deploy", "web", &["cluster1"]);

    hub.delete("pp", "everything")?;
    hub.await_condition("rb", "web-deployment", "Waiting", &["True NoPolicy"]);
    hub.await_field("deploy", "web", CLAIMANT, Value::Null);
    fleet.await_copies("priorities", "deploy", "web", &["cluster1"]);
    Ok(())
}

#[test]
fn a_policy_preempts_whenever_its_priority_is_the_higher() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("preemption")?;
    hub.await_field("rb", "web-deployment", CLAIMANT, "urgent");

    hub.patch("pp", "urgent", &json!({"spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "other"}]}}))?;
    hub.await_field("rb", "web-deployment", CLAIMANT, "usual");
    fleet.example("preemption")?;
    hub.await_field("rb", "web-deployment", CLAIMANT, "urgent");
    fleet.await_copies("preemption", "deploy", "web", &["cluster2"]);
    Ok(())
}

#[test]
fn no_copy_is_created_or_changed_without_its_dependent_override() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("dependent-overrides")?;
    let member = fleet.member("cluster1").ns("dependent-overrides");
    hub.await_condition(
        "rb",
        "web-deployment",
        "Waiting",
        &["True DependentOverrideMissing", "registry"],
    );
    member.absent("deploy", "web")?;

    let image =
        json!({"component": "Registry", "operator": "replace", "value": "mirror.example.com"});
    let registry = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "registry"},
        "spec": {"overrideRules": [{"overriders": {"imageOverrider": [image]}}]},
    });
    hub.apply(&registry.to_string())?;
    member.await_field(
        "deploy",
        "web",
        "/spec/template/spec/containers/0/image",
        "mirror.example.com/nginx:1.27",
    );
    member.await_field("deploy", "web", "/metadata/generation", 1);

    hub.delete("op", "registry")?;
    let said = [
        "False DependentOverrideMissing",
        "dependent-overrides/registry",
    ];
    hub.await_condition("rb", "web-deployment", "Rendered", &said);
    hub.run(&["scale", "deployment", "web", "--replicas=2"])?;
    hub.apply(&registry.to_string())?;
    member.await_field("deploy", "web", "/spec/replicas", 2);
    // Scaling was the only change that it ever saw.
    member.await_field("deploy", "web", "/metadata/generation", 2);
    Ok(())
}

#[test]
fn a_priority_class_reaches_the_binding_and_a_missing_one_blocks_nothing() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("schedule-priority")?;
    hub.await_field(
        "rb",
        "web-deployment",
        "/spec/schedulePriority/priority",
        1000,
    );

    hub.delete("priorityclass", "example-urgent")?;
    hub.await_condition(
        "rb",
        "web-deployment",
        "Waiting",
        &["True PriorityClassMissing", "example-urgent"],
    );
    hub.run(&["scale", "deployment", "web", "--replicas=2"])?;
    fleet
        .member("cluster1")
        .ns("schedule-priority")
        .await_field("deploy", "web", "/spec/replicas", 2);
    Ok(())
}

#[test]
fn dependencies_follow_their_workload_through_edits_and_a_move() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("dependencies")?;
    let await_all_in = |cluster| {
        for (kind, name) in [
            ("deploy", "web"),
            ("cm", "settings"),
            ("secret", "password"),
            ("sa", "web"),
        ] {
            fleet.await_copies("dependencies", kind, name, &[cluster]);
        }
    };
    await_all_in("cluster1");

    hub.patch("cm", "settings", &json!({"data": {"COLOUR": "green"}}))?;
    fleet.member("cluster1").ns("dependencies").await_field(
        "cm",
        "settings",
        "/data/COLOUR",
        "green",
    );

    hub.patch(
        "pp",
        "web",
        &json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["cluster3"]}}}}),
    )?;
    await_all_in("cluster3");

    hub.delete("secret", "password")?;
    hub.await_condition(
        "rb",
        "web-deployment",
        "Waiting",
        &["True DependencyMissing", "Secret dependencies/password"],
    );
    Ok(())
}

#[test]
fn a_member_keeps_its_own_replica_count_under_the_retain_label() -> Result<()> {
    let fleet = Fleet::shared();
    let hub = fleet.example("retain-replicas")?;
    let member = fleet.member("cluster1").ns("retain-replicas");
    for (kind, name) in [("deployment", "web"), ("statefulset", "store")] {
        member.await_field(kind, name, "/spec/replicas", 1);
        member.run(&["scale", kind, name, "--replicas=3"])?;
        hub.run(&["set", "image", kind, name, "app=nginx:1.28"])?;
        member.await_field(
            kind,
            name,
            "/spec/template/spec/containers/0/image",
            "nginx:1.28",
        );
        assert_eq!(member.object(kind, name)?["spec"]["replicas"], 3, "{kind}");
    }
    Ok(())
}
