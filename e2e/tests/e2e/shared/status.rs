//! The status that each built-in kind gets on the hub, past the API server's own validation.

mod custom;
mod helm;

use anyhow::{Result, ensure};
use flotilla_e2e::{Fleet, Kubectl, OUTCOME_ANNOTATION, UNPULLABLE, condition, eventually, holds};
use serde_json::{Value, json};

const MEMBERS: [&str; 2] = ["cluster1", "cluster2"];

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn pod(name: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": "nginx"}]}})
}

/// Two replicas, for a kind that has any.
fn workload(kind: &str, name: &str) -> Value {
    let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": pod(name)});
    if kind != "DaemonSet" {
        spec["replicas"] = 2.into();
    }
    object("apps/v1", kind, name, spec)
}

fn job(name: &str) -> Value {
    let mut template = pod(name);
    template["spec"]["restartPolicy"] = "Never".into();
    object(
        "batch/v1",
        "Job",
        name,
        json!({"backoffLimit": 0, "template": template}),
    )
}

/// Applies the objects with a policy that gives each of two members a whole copy.
fn propagate(hub: &Kubectl, policy_kind: &str, name: &str, objects: &[Value]) -> Result<()> {
    let selectors = objects.iter().map(|object| json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]}));
    let spec = json!({"resourceSelectors": Value::from_iter(selectors), "placement": {"clusterAffinity": {"clusterNames": MEMBERS}}});
    let items = [
        objects,
        &[object(
            "policy.karmada.io/v1alpha1",
            policy_kind,
            name,
            spec,
        )],
    ]
    .concat();
    hub.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

fn start<'a>(fleet: &'a Fleet, objects: &[Value]) -> Result<(Kubectl<'a>, String)> {
    let namespace = fleet.namespace("status")?;
    let hub = fleet.hub().ns(&namespace);
    propagate(&hub, "PropagationPolicy", "all", objects)?;
    Ok((hub, namespace))
}

/// Waits until the status has each of these values, by JSON pointer.
#[track_caller]
fn check(hub: &Kubectl, kind: &str, name: &str, expected: Value) {
    eventually(&format!("{kind} {name} shows {expected}"), || {
        let status = hub.object(kind, name)?["status"].take();
        for (pointer, value) in expected.as_object().into_iter().flatten() {
            ensure!(
                status.pointer(pointer).unwrap_or(&Value::Null) == value,
                "its status is {status}"
            );
        }
        Ok(())
    });
}

/// Stands in for a controller that the sandbox's members do not run.
fn report(member: &Kubectl, kind: &str, name: &str, status: Value) -> Result<()> {
    eventually("the copy exists", || member.object(kind, name));
    let patch = json!({"status": status}).to_string();
    member
        .run(&[
            "patch",
            kind,
            name,
            "--subresource=status",
            "--type=merge",
            "--patch",
            &patch,
        ])
        .map(drop)
}

fn no_status_was_refused(hub: &Kubectl) -> Result<()> {
    let mut events = hub.list("events")?;
    events.retain(|event| event["reason"] == "AggregateStatusFailed");
    ensure!(events.is_empty(), "{events:?}");
    Ok(())
}

#[test]
fn kubectl_follows_rollouts_on_the_hub() -> Result<()> {
    let fleet = Fleet::shared();
    let kinds = [
        ("Deployment", "web"),
        ("StatefulSet", "db"),
        ("DaemonSet", "agent"),
    ];
    let (hub, namespace) = start(&fleet, &kinds.map(|(kind, name)| workload(kind, name)))?;
    let named = kinds.map(|(kind, name)| format!("{kind}/{name}"));
    let wait_for_rollouts = || {
        named.iter().try_for_each(|name| {
            hub.run(&["rollout", "status", name, "--timeout=90s"])
                .map(drop)
        })
    };
    wait_for_rollouts()?;
    hub.run(&[
        "wait",
        "--for=condition=Available",
        "deploy/web",
        "--timeout=90s",
    ])?;
    check(
        &hub,
        "deploy",
        "web",
        json!({"/readyReplicas": 2, "/updatedReplicas": 2}),
    );
    check(
        &hub,
        "rb",
        "web-deployment",
        json!({"/totals/readyReplicas": 4}),
    );
    check(&hub, "sts", "db", json!({"/readyReplicas": 2}));
    check(
        &hub,
        "ds",
        "agent",
        json!({"/numberReady": 3, "/desiredNumberScheduled": 3}),
    );

    hub.run(&[
        "set",
        "image",
        &named[0],
        &named[1],
        &named[2],
        "app=nginx:2",
    ])?;
    wait_for_rollouts()?;
    for member in MEMBERS {
        let pods = fleet.member(member).ns(&namespace).list("pods")?;
        let staying = pods
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let images: Vec<_> = staying
            .map(|pod| &pod["spec"]["containers"][0]["image"])
            .collect();
        assert_eq!(images, ["nginx:2"; 7], "in {member}, when kubectl returned");
    }

    // An override brings no new generation, and this one is a rollout that cannot end.
    let image = json!({"component": "Tag", "operator": "replace", "value": UNPULLABLE});
    let rule = json!({"targetCluster": {"clusterNames": ["cluster2"]}, "overriders": {"imageOverrider": [image]}});
    let spec = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "overrideRules": [rule]});
    hub.apply(
        &object(
            "policy.karmada.io/v1alpha1",
            "OverridePolicy",
            "broken",
            spec,
        )
        .to_string(),
    )?;
    eventually("the copy has changed", || {
        let copy = fleet
            .member("cluster2")
            .ns(&namespace)
            .object("deploy", "web")?;
        holds!(copy["spec"].to_string().contains(UNPULLABLE))
    });
    eventually("the hub takes its status back", || {
        let said = hub.run(&["rollout", "status", "deploy/web", "--watch=false"])?;
        ensure!(said.starts_with("Waiting"), "{said}");
        Ok(())
    });
    no_status_was_refused(&hub)
}

#[test]
fn a_rollout_that_cannot_finish_fails_on_the_hub() -> Result<()> {
    let fleet = Fleet::shared();
    let mut broken = workload("Deployment", "web");
    broken["spec"]["progressDeadlineSeconds"] = 1.into();
    broken["spec"]["template"]["spec"]["containers"][0]["image"] = UNPULLABLE.into();
    let mut refused = workload("Deployment", "refused");
    refused["spec"]["progressDeadlineSeconds"] = 1.into();
    let namespace = fleet.namespace("status")?;
    let (hub, member) = (
        fleet.hub().ns(&namespace),
        fleet.member("cluster2").ns(&namespace),
    );
    eventually("the member has one of its own", || {
        member.apply(&refused.to_string())
    });
    propagate(&hub, "PropagationPolicy", "all", &[broken, refused])?;
    let error = hub
        .output(
            &["rollout", "status", "deploy/refused", "--timeout=90s"],
            "",
        )?
        .failure()?;
    assert!(error.contains("exceeded its progress deadline"), "{error}");
    hub.await_condition(
        "deploy",
        "refused",
        "Progressing",
        &["False", "cluster2: conflict"],
    );

    let error = hub
        .output(&["rollout", "status", "deploy/web", "--timeout=90s"], "")?
        .failure()?;
    assert!(error.contains("exceeded its progress deadline"), "{error}");
    eventually(
        "the binding names the unhealthy clusters and the cause",
        || {
            let binding = hub.object("rb", "web-deployment")?;
            let cause = r#"cluster1, cluster2: container "app" cannot pull image"#;
            flotilla_e2e::says(&binding, "Healthy", "False", cause)?;
            ensure!(
                condition(&binding, "FullyApplied")["status"] == "True",
                "{binding}"
            );
            Ok(())
        },
    );
    Ok(())
}

#[test]
fn jobs_complete_and_fail_on_the_hub() -> Result<()> {
    let fleet = Fleet::shared();
    let mut doomed = job("doomed");
    doomed["spec"]["template"]["metadata"]["annotations"] = json!({OUTCOME_ANNOTATION: "failed"});
    let (hub, _) = start(&fleet, &[job("once"), doomed])?;
    hub.run(&[
        "wait",
        "--for=condition=Complete",
        "job/once",
        "--timeout=90s",
    ])?;
    hub.run(&[
        "wait",
        "--for=condition=Failed",
        "job/doomed",
        "--timeout=90s",
    ])?;
    check(
        &hub,
        "job",
        "once",
        json!({"/succeeded": 1, "/active": null}),
    );
    check(
        &hub,
        "job",
        "doomed",
        json!({"/failed": 1, "/completionTime": null}),
    );
    no_status_was_refused(&hub)
}

#[test]
fn what_the_members_controllers_report_reads_as_in_one_cluster() -> Result<()> {
    let fleet = Fleet::shared();
    let target = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set"});
    let objects = [
        workload("ReplicaSet", "set"),
        object("v1", "Pod", "lone", pod("lone")["spec"].take()),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "budget",
            json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "set"}}}),
        ),
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "scaler",
            json!({"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2}),
        ),
    ];
    let (hub, _) = start(&fleet, &objects)?;
    check(
        &hub,
        "rs",
        "set",
        json!({"/replicas": 2, "/availableReplicas": 2}),
    );
    check(&hub, "pod", "lone", json!({"/phase": "Running"}));
    check(
        &hub,
        "pdb",
        "budget",
        json!({"/currentHealthy": 2, "/desiredHealthy": 1, "/disruptionsAllowed": 1}),
    );
    check(&hub, "hpa", "scaler", json!({"/currentReplicas": 2}));
    hub.await_condition("hpa", "scaler", "AbleToScale", &["True"]);
    no_status_was_refused(&hub)
}

#[test]
fn addresses_and_schedules_are_merged() -> Result<()> {
    let fleet = Fleet::shared();
    let backend = json!({"service": {"name": "front", "port": {"number": 80}}});
    let objects = [
        object(
            "v1",
            "Service",
            "front",
            json!({"type": "LoadBalancer", "ports": [{"port": 80}]}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            "front",
            json!({"defaultBackend": backend}),
        ),
        object(
            "batch/v1",
            "CronJob",
            "nightly",
            json!({"schedule": "0 0 * * *", "suspend": true, "jobTemplate": {"spec": job("nightly")["spec"]}}),
        ),
    ];
    let (hub, namespace) = start(&fleet, &objects)?;
    for (number, member) in (1..).zip(MEMBERS) {
        let member = fleet.member(member).ns(&namespace);
        let address = json!({"loadBalancer": {"ingress": [{"ip": format!("192.0.2.{number}")}]}});
        report(&member, "service", "front", address.clone())?;
        report(&member, "ingress", "front", address)?;
        report(
            &member,
            "cronjob",
            "nightly",
            json!({"lastScheduleTime": format!("2020-01-0{number}T00:00:00Z")}),
        )?;
    }
    for kind in ["service", "ingress"] {
        check(
            &hub,
            kind,
            "front",
            json!({"/loadBalancer/ingress/0/ip": "192.0.2.1", "/loadBalancer/ingress/1/ip": "192.0.2.2"}),
        );
    }
    check(
        &hub,
        "cronjob",
        "nightly",
        json!({"/lastScheduleTime": "2020-01-02T00:00:00Z"}),
    );
    no_status_was_refused(&hub)
}

#[test]
fn a_volume_and_its_claim_show_their_phase() -> Result<()> {
    let fleet = Fleet::shared();
    let name = fleet.namespace("volume")?;
    let hub = fleet.hub().ns(&name);
    let size = json!({"storage": "1Gi"});
    let volume = json!({"storageClassName": name, "accessModes": ["ReadWriteOnce"], "capacity": size, "hostPath": {"path": "/data"}});
    propagate(
        &hub,
        "ClusterPropagationPolicy",
        &name,
        &[object("v1", "PersistentVolume", &name, volume)],
    )?;
    check(&hub, "pv", &name, json!({"/phase": "Available"}));

    let claim = json!({"storageClassName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
    propagate(
        &hub,
        "PropagationPolicy",
        "claim",
        &[object("v1", "PersistentVolumeClaim", "data", claim)],
    )?;
    check(
        &hub,
        "pvc",
        "data",
        json!({"/phase": "Bound", "/capacity/storage": "1Gi"}),
    );
    check(&hub, "pv", &name, json!({"/phase": "Bound"}));
    hub.delete("pv", &name)?;
    hub.delete("cpp", &name)
}
