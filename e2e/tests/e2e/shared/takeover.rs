//! Taking over what already runs in a member: by `promote`, and from Karmada.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, OUTCOME_ANNOTATION, eventually};
use serde_json::{Value, json};

pub(crate) fn pods(member: &Kubectl) -> Result<BTreeSet<String>> {
    let pods = member.list("pods")?;
    let living = pods
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(living
        .map(|pod| pod["metadata"]["uid"].to_string())
        .collect())
}

pub(crate) fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// Waits until the member's controller has seen the Deployment as it is, and fails if that took a
/// second ReplicaSet.
fn has_not_rolled(app: &App, cluster: &str) -> Result<()> {
    eventually("the member has seen it", || {
        let copy = app.copy(cluster)?;
        ensure!(copy["status"]["observedGeneration"] == copy["metadata"]["generation"]);
        Ok(())
    });
    ensure!(app.member(cluster).list("replicasets")?.len() == 1);
    Ok(())
}

#[test]
fn promote_adopts_a_workload_and_its_dependencies_with_no_pod_restarted() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "promote")?;
    let (hub, member) = (app.hub(), app.member("cluster2"));
    eventually("the namespace is there", || {
        member.object("namespace", &app.namespace)
    });
    let mut web = app.deployment(2);
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]);
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "TWICE", "value": "1"}, {"name": "TWICE", "value": "2"}]);
    let pod = json!({
        "metadata": {"annotations": {OUTCOME_ANNOTATION: "running"}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]},
    });
    member.apply(&list(&[
        web,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"a": "1"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "hunter2"}}),
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"ttlSecondsAfterFinished": 600, "template": pod}}),
    ]))?;
    app.await_split(&[("cluster2", 2)]);
    let running = eventually("the Job runs too", || {
        let found = pods(&member)?;
        ensure!(found.len() == 3);
        Ok(found)
    });
    let objects = [
        ("deploy", "web"),
        ("cm", "settings"),
        ("secret", "login"),
        ("job", "once"),
    ];
    let uids = || -> Result<Vec<Value>> {
        let uid = |(kind, name): (&str, &str)| {
            anyhow::Ok(member.object(kind, name)?["metadata"]["uid"].take())
        };
        objects.into_iter().map(uid).collect()
    };
    let before = uids()?;

    // This policy would send all of it to another cluster, and this override would restart it.
    let mut broad = app.sibling("broad").policy(&[("cluster1", 1)]);
    broad["spec"]["priority"] = 7.into();
    broad["spec"]["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "Secret"}]);
    let retag =
        json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "9"}]});
    let retag = json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "retag"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "overrideRules": [{"overriders": retag}]},
    });
    app.apply(&[broad, retag])?;
    let promote = |words: &[&str]| {
        fleet.flotilla(
            &[
                &["promote", "-C", "cluster2", "-n", app.namespace.as_str()],
                words,
            ]
            .concat(),
        )
    };
    let set = member.list("replicasets")?.remove(0);
    for (words, refusal) in [
        (
            ["deploy", "web"],
            "would change .spec.template.spec.containers[0].image",
        ),
        (["deploy", "other"], "there is no Deployment"),
        (
            ["rs", set["metadata"]["name"].as_str().unwrap()],
            "belongs to Deployment web",
        ),
    ] {
        let said = promote(&words)?.failure()?;
        assert!(said.contains(refusal), "{said}");
    }
    hub.run(&["create", "configmap", "settings", "--from-literal=a=other"])?;
    let said = promote(&["deploy/web"])?.failure()?;
    assert!(said.contains("would overwrite it"), "{said}");
    hub.run(&["delete", "overridepolicy/retag", "configmap/settings"])?;
    member.run(&["autoscale", "deploy/web", "--min=2", "--max=4"])?;
    let said = promote(&["deploy/web", "--dry-run"])?.success()?;
    assert!(
        said.contains("Would create Secret") && !said.contains("hunter2"),
        "{said}"
    );
    hub.absent("deploy", "web")?;
    assert_eq!(hub.list("pp")?.len(), 1);

    for words in [["deploy", "web"], ["deploy", "web"], ["job", "once"]] {
        promote(&words)?.success()?;
    }
    hub.run(&["rollout", "status", "deploy/web", "--timeout=90s"])?;
    has_not_rolled(&app, "cluster2")?;
    assert_eq!((uids()?, pods(&member)?), (before, running));
    assert_eq!(
        hub.object("job", "once")?["spec"]["ttlSecondsAfterFinished"],
        600
    );
    let labels = &hub.object("deploy", "web")?["metadata"]["labels"];
    assert_eq!(
        labels["resourcetemplate.karmada.io/retain-replicas"],
        "true"
    );
    for (kind, name) in objects {
        fleet.await_copies(&app.namespace, kind, name, &["cluster2"]);
    }
    hub.patch("cm", "settings", &json!({"data": {"a": null, "b": "2"}}))?;
    member.await_field("cm", "settings", "/data", json!({"b": "2"}));
    Ok(())
}

#[test]
fn a_copy_that_karmada_left_is_taken_over_in_place() -> Result<()> {
    let fleet = Fleet::shared();
    let (app, split) = (App::new(&fleet, "from-karmada")?, [("cluster1", 2)]);
    let member = app.member("cluster1");
    let mut policy = app.policy(&split);
    policy["spec"]["suspension"] = json!({"dispatching": true});
    app.apply(&[policy, app.deployment(2)])?;
    let work = eventually("its Work and its namespace exist", || {
        member.object("namespace", &app.namespace)?;
        app.work_in("cluster1")
    });

    let mut copy = app.deployment(2);
    copy["spec"]["minReadySeconds"] = 1.into();
    copy["metadata"]["labels"] = json!({
        "karmada.io/managed": "true", "work.karmada.io/permanent-id": "old",
        "propagationpolicy.karmada.io/permanent-id": "old", "resourcebinding.karmada.io/permanent-id": "old",
        "dropped": "since",
    });
    copy["metadata"]["annotations"] = json!({
        "work.karmada.io/name": work["metadata"]["name"], "work.karmada.io/namespace": "karmada-es-old-name",
        "work.karmada.io/conflict-resolution": "abort", "resourcetemplate.karmada.io/uid": "old",
        "resourcetemplate.karmada.io/managed-labels": "dropped,karmada.io/managed",
    });
    let create = [
        "create",
        "--field-manager=karmada-controller-manager",
        "--filename=-",
    ];
    member.output(&create, &copy.to_string())?.success()?;
    member.run(&[
        "label",
        "deploy/web",
        "local=kept",
        "--field-manager=operator",
    ])?;
    app.await_split(&split);
    let before = (app.uid_in("cluster1")?, pods(&member)?);

    app.edit_policy(json!({"suspension": null}))?;
    member.await_field("deploy", "web", "/metadata/labels/dropped", Value::Null);
    has_not_rolled(&app, "cluster1")?;
    assert_eq!((app.uid_in("cluster1")?, pods(&member)?), before);
    let copy = app.copy("cluster1")?;
    assert_eq!(copy["spec"]["minReadySeconds"], Value::Null);
    assert_eq!(copy["metadata"]["labels"]["local"], "kept");
    assert!(
        !copy.to_string().contains("karmada-controller-manager")
            && !copy.to_string().contains("\"old\""),
        "{copy}"
    );

    app.hub().delete("deploy", "web")?;
    eventually("it is deleted like any other copy", || app.is_gone());
    Ok(())
}
