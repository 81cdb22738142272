//! What scripts and clients that were written for Karmada read.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, UNPULLABLE, eventually, holds};
use serde_json::{Value, json};

const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
pub(crate) const BOTH: &[(&str, i64)] = &[("cluster1", 1), ("cluster2", 1)];

/// Waits until `kubectl describe` shows events with these reasons, each with its words.
#[track_caller]
pub(crate) fn await_events(hub: &Kubectl, (kind, name): (&str, &str), expected: &[(&str, &str)]) {
    eventually(&format!("{kind} {name} has its events"), || {
        let described = hub.run(&["describe", kind, name])?;
        for (reason, words) in expected {
            let is_it = |line: &str| line.contains(&format!(" {reason} ")) && line.contains(words);
            ensure!(described.lines().any(is_it), "no {reason} in {described}");
        }
        Ok(())
    });
}

pub(crate) fn settings() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})
}

pub(crate) fn with_settings(mut deployment: Value) -> Value {
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    deployment
}

pub(crate) fn image_in(cluster: &str, image: &str) -> Value {
    let set = json!({"operator": "replace", "path": "/spec/template/spec/containers/0/image", "value": image});
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "image"},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [{"targetCluster": {"clusterNames": [cluster]}, "overriders": {"plaintext": [set]}}],
        },
    })
}

#[test]
fn policies_bindings_and_rebalancers_have_the_fields_that_scripts_read() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "fields")?;
    let (hub, mut policy) = (app.hub(), app.policy(BOTH));
    policy["metadata"]["labels"] = json!({POLICY_ID: "from-another-hub"});
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["preserveResourcesOnDeletion"] = false.into();
    app.apply(&[settings(), policy, with_settings(app.deployment(2))])?;
    let id = eventually("the policy has its UID as a label", || {
        let metadata = hub.object("pp", "web")?["metadata"].take();
        holds!(metadata["labels"][POLICY_ID] == metadata["uid"])?;
        Ok(metadata["uid"].as_str().unwrap_or_default().to_owned())
    });
    for binding in ["web-deployment", "settings-configmap"] {
        hub.await_field("rb", binding, "/spec/preserveResourcesOnDeletion", false);
    }
    let listed = hub.list_labelled("rb", &format!("{POLICY_ID}={id}"))?;
    assert_eq!(listed.len(), 1);
    assert_eq!(
        listed[0]["spec"]["replicaRequirements"]["namespace"],
        *app.namespace
    );

    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": app.namespace, "name": "web"});
    app.apply(&[json!({
        "apiVersion": "apps.karmada.io/v1alpha1", "kind": "WorkloadRebalancer",
        "metadata": {"name": app.namespace}, "spec": {"workloads": [workload]},
    })])?;
    let created =
        hub.object("workloadrebalancer", &app.namespace)?["metadata"]["creationTimestamp"].take();
    eventually("the request is answered", || {
        let binding = app.binding()?;
        holds!(binding["spec"]["rescheduleTriggeredAt"] == created)?;
        holds!(binding["status"]["lastScheduledTime"].as_str() >= created.as_str())
    });
    hub.delete("workloadrebalancer", &app.namespace)?;

    let (other, mut policy) = (app.sibling("api"), app.sibling("api").policy(BOTH));
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["preserveResourcesOnDeletion"] = true.into();
    policy["spec"]["conflictResolution"] = "Overwrite".into();
    app.apply(&[policy, with_settings(other.deployment(0))])?;
    let conflicts = [
        "ConflictResolution conflicted (Overwrite vs Abort)",
        "PreserveResourcesOnDeletion conflicted (true vs false)",
    ];
    let conflicts = conflicts.map(|words| ("DependencyPolicyConflict", words));
    await_events(&hub, ("rb", "settings-configmap"), &conflicts);
    other.edit_policy(json!({"preserveResourcesOnDeletion": false}))?;
    hub.await_field(
        "rb",
        "settings-configmap",
        "/spec/preserveResourcesOnDeletion",
        false,
    );
    Ok(())
}

#[test]
fn a_deployment_that_has_never_served_fails_over_after_its_toleration() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "never-served")?;
    let mut policy = app.policy(BOTH);
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [term("cluster1"), term("cluster2")]});
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["dependentOverrides"] = json!(["image"]);
    policy["spec"]["failover"] =
        json!({"application": {"decisionConditions": {"tolerationSeconds": 2}}});
    let broken = image_in("cluster1", &format!("{UNPULLABLE}app:1"));
    app.apply(&[broken, policy, app.deployment(1)])?;
    eventually("it runs in the second cluster", || {
        holds!(app.copy("cluster2")?["status"]["readyReplicas"] == 1)
    });
    Ok(())
}
