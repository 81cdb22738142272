//! The real Helm, waiting on the hub for what happens in the members.

use anyhow::{Result, ensure};
use flotilla_e2e::{App, Fleet, Helm, Output, Scratch, UNPULLABLE, eventually, says};
use serde_json::{Value, json};

use super::{MEMBERS, object, workload};

const KINDS: [(&str, &str); 3] = [
    ("Deployment", "web"),
    ("StatefulSet", "db"),
    ("DaemonSet", "agent"),
];

fn chart() -> Result<Scratch> {
    let chart = Scratch::new()?;
    chart.write("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")?;
    std::fs::create_dir(chart.path().join("templates"))?;
    for (kind, name) in KINDS {
        let mut object = workload(kind, name);
        object["spec"]["template"]["spec"]["containers"][0]["image"] = "{{ .Values.image }}".into();
        chart.write(&format!("templates/{name}.yaml"), &object.to_string())?;
    }
    Ok(chart)
}

fn overriding(name: &str, kind: &str, path: &str, value: Value) -> Value {
    let change = json!({"operator": "replace", "path": path, "value": value});
    let rule = json!({"targetCluster": {"clusterNames": ["cluster2"]}, "overriders": {"plaintext": [change]}});
    let spec = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": kind}], "overrideRules": [rule]});
    object("policy.karmada.io/v1alpha1", "OverridePolicy", name, spec)
}

/// Asks once, so it holds only if Helm has waited.
fn runs(app: &App, image: &str, counts: [usize; 2]) -> Result<()> {
    for (member, count) in MEMBERS.into_iter().zip(counts) {
        let mut pods = app.member(member).list("pods")?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let state = |pod: &Value| {
            json!([
                pod["spec"]["containers"][0]["image"],
                pod["status"]["phase"]
            ])
        };
        let found: Vec<_> = pods.iter().map(state).collect();
        let expected = vec![json!([image, "Running"]); count];
        ensure!(found == expected, "{member} has {found:?}");
    }
    Ok(())
}

/// `pods` are those of each member, where an override gives the second 3 of the Deployment's.
fn helm_waits(prefix: &str, scheduling: Value, pods: [usize; 2]) -> Result<()> {
    let fleet = Fleet::shared();
    let app = App::new(&fleet, prefix)?;
    let selectors = KINDS.map(|(kind, _)| json!({"apiVersion": "apps/v1", "kind": kind}));
    let placement =
        json!({"clusterAffinity": {"clusterNames": MEMBERS}, "replicaScheduling": scheduling});
    let spec = json!({"resourceSelectors": selectors, "placement": placement});
    app.apply(&[
        overriding("more", "Deployment", "/spec/replicas", 3.into()),
        object(
            "policy.karmada.io/v1alpha1",
            "PropagationPolicy",
            "all",
            spec,
        ),
    ])?;
    let (helm, chart) = (Helm::against(&fleet.hub(), &app.namespace)?, chart()?);
    let chart = chart.path().display().to_string();
    let release = |verb, image: &str, timeout| {
        let args = [verb, "shop", &chart, "--wait", "--timeout", timeout];
        helm.run_with(&args, &json!({"image": image}))
    };

    let image = "/spec/template/spec/containers/0/image";
    let broken = [overriding("broken", "Deployment", image, UNPULLABLE.into())];
    // An override that the controller has yet to hear of would let a release succeed.
    let break_it = || -> Result<()> {
        app.apply(&broken)?;
        (app.hub()).await_condition("op", "broken", "Ready", &["True"]);
        Ok(())
    };
    let fails_on_web = |output: Output| {
        let error = output.failure()?;
        ensure!(
            error.contains("Deployment") && error.contains("web"),
            "{error}"
        );
        Ok(())
    };
    let uninstall = || {
        let args = [
            "uninstall",
            "shop",
            "--wait",
            "--cascade=foreground",
            "--timeout=90s",
        ];
        helm.run(&args)?.success()
    };
    break_it()?;
    fails_on_web(release("install", "shop:1", "6s")?)?;
    uninstall()?;
    app.hub().delete("op", "broken")?;

    release("install", "shop:1", "90s")?.success()?;
    runs(&app, "shop:1", pods)?;
    release("upgrade", "shop:2", "90s")?.success()?;
    runs(&app, "shop:2", pods)?;
    helm.run(&["rollback", "shop", "1", "--wait", "--timeout=90s"])?
        .success()?;
    runs(&app, "shop:1", pods)?;

    break_it()?;
    fails_on_web(release("upgrade", "shop:3", "6s")?)?;
    fails_on_web(helm.run(&["rollback", "shop", "2", "--wait", "--timeout=6s"])?)?;
    app.hub().await_field(
        "rb",
        "web-deployment",
        "/status/aggregatedStatus/0/health",
        "Healthy",
    );
    eventually("the hub waits for the other cluster", || {
        let web = app.hub().object("deploy", "web")?;
        says(&web, "Progressing", "True", "Waiting for")
    });

    uninstall()?;
    for member in MEMBERS {
        for (kind, name) in KINDS {
            app.member(member).absent(kind, name)?;
        }
    }
    runs(&app, "", [0, 0])
}

#[test]
fn helm_waits_for_every_cluster_under_duplicated() -> Result<()> {
    let scheduling = json!({"replicaSchedulingType": "Duplicated"});
    helm_waits("helm-whole", scheduling, [7, 8])
}

#[test]
fn helm_waits_for_every_cluster_under_divided() -> Result<()> {
    let scheduling =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
    helm_waits("helm-parts", scheduling, [5, 7])
}
