//! Dependencies before their workload, companions with it, and autoscalers that own its count.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, condition, eventually, holds};
use serde_json::{Value, json};

use super::quotas;

const HERE: &[(&str, i64)] = &[("cluster2", 1)];

fn selecting(mut policy: Value, kinds: &[(&str, &str)]) -> Value {
    let selector = |(version, kind): &(&str, &str)| json!({"apiVersion": version, "kind": kind});
    let all = [("apps/v1", "Deployment")].iter().chain(kinds);
    policy["spec"]["resourceSelectors"] = all.map(selector).collect();
    policy
}

fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"k": "v"}})
}

fn service() -> Value {
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 443}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
}

fn with_secret(mut deployment: Value, image: &str, reference: Value) -> Value {
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    (container["image"], container["envFrom"]) = (image.into(), json!([{"secretRef": reference}]));
    deployment
}

/// The sandbox keeps each server's objects in one etcd, where versions only rise.
fn written_at(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.and_then(|it| it.parse().ok()).unwrap_or(u64::MAX)
}

#[test]
fn a_release_waits_for_a_refused_dependency_says_so_and_goes_on_scaling() -> Result<()> {
    let fleet = Fleet::shared();
    let following = App::new(&fleet, "ordered")?;
    let selected = App::new(&fleet, "ordered")?;
    let mut policy = following.policy(HERE);
    policy["spec"]["propagateDeps"] = true.into();
    following.apply(&[policy, following.deployment(1)])?;
    selected.apply(&[
        selecting(selected.policy(HERE), &[("v1", "Secret")]),
        selected.deployment(1),
    ])?;
    let release = |app: &App| with_secret(app.deployment(1), "app:2", json!({"name": "keys"}));
    for app in [&following, &selected] {
        app.await_split(HERE);
        quotas::refuse_secrets(app, "cluster2")?;
        app.apply(&[secret("keys")])?;
    }
    // One watch brings both Secrets. One that comes after its release is tested on a virtual clock.
    let refused = ["False", "exceeded quota"];
    (selected.hub()).await_condition("rb", "keys-secret", "FullyApplied", &refused);
    for app in [&following, &selected] {
        app.apply(&[release(app)])?;
    }
    for app in [&following, &selected] {
        let cause = format!("waits for Secret {}/keys", app.namespace);
        app.await_condition("Rendered", "False", &cause);
        app.await_condition("FullyApplied", "False", "exceeded quota");
        fleet.await_stall(&app.namespace, "deploy/web", &[&cause]);
        assert_eq!(app.image_in("cluster2")?, "app:1");
    }

    let (app, member) = (&following, following.member("cluster2"));
    let mut next = with_secret(app.deployment(1), "app:3", json!({"name": "keys"}));
    next["metadata"]["namespace"] = app.namespace.clone().into();
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(file.path(), next.to_string())?;
    let plan = fleet.flotilla(&["plan", "-f", &file.path().display().to_string()])?;
    let words = plan.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(
        words.contains(&format!("waits for Secret {}/keys", app.namespace)),
        "{plan}"
    );

    app.scale(3)?;
    app.await_split(&[("cluster2", 3)]);
    member.run(&["set", "image", "deploy/web", "app=hotfix"])?;
    member.await_field(
        "deploy",
        "web",
        "/spec/template/spec/containers/0/image",
        "app:1",
    );
    quotas::lift(app, "cluster2")?;
    eventually("the release follows", || {
        holds!(app.image_in("cluster2")? == "app:2")
    });
    member.object("secret", "keys")?;
    eventually("nothing waits", || {
        holds!(condition(&app.binding()?, "Rendered").is_null())
    });

    let optional = json!({"name": "keys", "optional": true});
    selected.apply(&[with_secret(selected.deployment(1), "app:4", optional)])?;
    eventually("an optional one holds nothing", || {
        holds!(selected.image_in("cluster2")? == "app:4")
    });
    Ok(())
}

#[test]
fn a_service_follows_a_failover_that_a_refused_dependency_sets_off_and_leaves_last() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "companions")?;
    quotas::refuse_secrets(&app, "cluster2")?;
    let mut policy = selecting(app.policy(HERE), &[("v1", "Service")]);
    let term = |name: &str| json!({"affinityName": name, "clusterNames": [name]});
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [term("cluster2"), term("cluster3")]});
    policy["spec"]["propagateDeps"] = true.into();
    policy["spec"]["failover"] =
        json!({"application": {"decisionConditions": {"tolerationSeconds": 1}}});
    let deployment = with_secret(app.deployment(1), "app:1", json!({"name": "keys"}));
    app.apply(&[secret("keys"), service(), deployment, policy])?;
    app.await_split(&[("cluster3", 1)]);
    fleet.await_copies(&app.namespace, "service", "web", &["cluster3"]);

    // A new revision may try the first cluster again. It goes there once it is asked to.
    let (first, second) = (app.member("cluster2"), app.member("cluster3"));
    quotas::lift(&app, "cluster2")?;
    app.edit_policy(json!({"failover": null}))?;
    eventually("the workload is back, and the Service has left", || {
        let has_service = second.get("service", "web")?.is_some();
        let has_workload = second.get("deploy", "web")?.is_some();
        assert!(has_service || !has_workload, "the Service left first");
        holds!(!has_service)
    });
    app.await_split(HERE);
    let pod = first.list("pods")?.remove(0);
    let sets = first.list("replicasets")?;
    ensure!(
        written_at(&first.object("service", "web")?) < written_at(&pod).min(written_at(&sets[0])),
        "the Service came after its pods"
    );
    Ok(())
}

#[test]
fn a_webhook_arrives_once_what_serves_it_is_ready() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "served")?;
    let (name, kind) = (&app.namespace, "ValidatingWebhookConfiguration");
    let mut deployment = app.deployment(1);
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "app:unpullable".into();
    // With no rules it is never called.
    let webhook = json!({
        "name": "check.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": name, "name": "web"}},
    });
    let version = "admissionregistration.k8s.io/v1";
    let hook = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "webhooks": [webhook]});
    let mut everywhere = app.sibling(name).policy_for(version, kind, HERE);
    everywhere["kind"] = "ClusterPropagationPolicy".into();
    let policy = selecting(app.policy(HERE), &[("v1", "Service")]);
    app.apply(&[service(), deployment, policy])?;
    // Each kind has its own watch, and a server that the controller has not heard of holds nothing.
    for kind in ["service", "deploy"] {
        fleet.await_copies(name, kind, "web", &["cluster2"]);
    }
    app.apply(&[hook, everywhere])?;

    let binding = format!("{name}-{}", kind.to_lowercase());
    let cause = format!("Deployment {name}/web, which serves it, to be ready");
    fleet
        .hub()
        .await_condition("crb", &binding, "Rendered", &[&cause]);
    app.member("cluster2").absent(kind, name)?;
    app.set_image("app:1")?;
    fleet.await_copies("", kind, name, &["cluster2"]);
    fleet.hub().delete(kind, name)?;
    fleet.hub().delete("cpp", name)
}

#[test]
fn an_autoscaler_owns_the_count_a_person_does_not_and_a_move_carries_it() -> Result<()> {
    let fleet = Fleet::shared();
    let sent = App::new(&fleet, "autoscaled")?;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"minReplicas": 2, "maxReplicas": 8, "scaleTargetRef": target});
    let kind = ("autoscaling/v2", "HorizontalPodAutoscaler");
    let autoscaler =
        json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": "web"}, "spec": spec});
    sent.apply(&[
        selecting(sent.policy(HERE), &[kind]),
        sent.deployment(1),
        autoscaler.clone(),
    ])?;
    let labelled = App::new(&fleet, "retained")?;
    let mut deployment = labelled.deployment(1);
    deployment["metadata"]["labels"] =
        json!({"resourcetemplate.karmada.io/retain-replicas": "true"});
    labelled.apply(&[
        labelled.policy(&[("cluster2", 9), ("cluster3", 1)]),
        deployment,
    ])?;
    let local = App::running(&fleet, "autoscaled", HERE)?;

    let scale = |app: &App, count: &str| {
        app.member("cluster2")
            .run(&["scale", "deploy/web", "--replicas", count])
    };
    scale(&local, "3")?;
    local.await_split(HERE);
    local.member("cluster2").apply(&autoscaler.to_string())?;
    labelled.await_split(HERE);
    for app in [&sent, &local] {
        app.await_split(&[("cluster2", 2)]);
        app.set_image("app:2")?;
        eventually("the release is there", || {
            holds!(app.image_in("cluster2")? == "app:2")
        });
    }
    for app in [&sent, &local] {
        eventually("the count is known to be the autoscaler's", || {
            holds!(app.work_in("cluster2")?["status"]["flotilla"]["autoscaled"]["replicas"] == 2)
        });
        assert_eq!(app.copy("cluster2")?["spec"]["replicas"], 2);
    }

    // There are no metrics here, so the autoscaler leaves any count within its bounds.
    labelled.scale(10)?;
    labelled
        .member("cluster3")
        .await_field("deploy", "web", "/status/readyReplicas", 1);
    for app in [&sent, &labelled] {
        scale(app, "5")?;
        eventually("the hub knows the count", || {
            let knows = |work: &Value| work["status"]["flotilla"]["autoscaled"]["replicas"] == 5;
            holds!(app.works()?.iter().any(knows))
        });
        app.place(&[("cluster3", 1)])?;
    }
    sent.await_split(&[("cluster3", 5)]);
    fleet.await_copies(&sent.namespace, "hpa", "web", &["cluster3"]);
    labelled.await_split(&[("cluster3", 6)]);
    Ok(())
}

#[test]
fn a_custom_resource_waits_for_the_release_of_its_definition() -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, "defined")?;
    let group = format!("{}.example.com", app.namespace);
    let (name, version) = (format!("lamps.{group}"), format!("{group}/v1"));
    let (api, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let definition = |field: &str| {
        let spec = json!({"type": "object", "properties": {"watts": {"type": "integer"}, field: {"type": "string"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({
            "apiVersion": api, "kind": kind, "metadata": {"name": name},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"plural": "lamps", "kind": "Lamp"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        })
    };
    let lamp = |spec: Value| json!({"apiVersion": version, "kind": "Lamp", "metadata": {"name": "web"}, "spec": spec});
    let mut everywhere = app.sibling(&name).policy_for(api, kind, HERE);
    everywhere["kind"] = "ClusterPropagationPolicy".into();
    app.apply(&[
        definition("shade"),
        everywhere,
        app.policy_for(&version, "Lamp", HERE),
    ])?;
    eventually("the hub takes it", || {
        app.apply(&[lamp(json!({"watts": 40}))])
    });
    let (hub, member) = (app.hub(), app.member("cluster2"));
    member.await_field(&name, "web", "/spec/watts", 40);

    let suspend = |is_on: bool| {
        hub.patch(
            "cpp",
            &name,
            &json!({"spec": {"suspension": {"dispatching": is_on}}}),
        )
    };
    suspend(true)?;
    let binding = format!("{name}-customresourcedefinition");
    hub.await_field("crb", &binding, "/spec/suspension/dispatching", true);
    app.apply(&[definition("colour")])?;
    hub.await_condition("crb", &binding, "FullyApplied", &["False", "suspended"]);
    eventually("the hub takes it", || {
        app.apply(&[lamp(json!({"watts": 60, "colour": "red"}))])
    });
    hub.await_condition("rb", "web-lamp", "Rendered", &["AwaitsDependency", &name]);
    assert_eq!(member.object(&name, "web")?["spec"], json!({"watts": 40}));
    suspend(false)?;
    member.await_field(&name, "web", "/spec/colour", "red");

    hub.delete(&name, "web")?;
    eventually("its copy has gone", || member.absent(&name, "web"));
    hub.delete("crd", &name)?;
    hub.delete("cpp", &name)
}
