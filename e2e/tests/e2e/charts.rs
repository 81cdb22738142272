//! What can be checked of the charts with helm alone. `install::chart` installs and runs them.

use anyhow::{Context, Result};
use flotilla_e2e::{Helm, repository};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(crate) struct Cases {
    pub(crate) accepted: Vec<Case>,
    refused: Vec<Case>,
}

#[derive(Deserialize)]
pub(crate) struct Case {
    pub(crate) chart: String,
    pub(crate) values: Value,
    #[serde(default)]
    says: String,
}

pub(crate) fn cases() -> Result<Cases> {
    Ok(serde_saphyr::from_str(include_str!(
        "../../data/chart-values.yaml"
    ))?)
}

fn read(path: &str) -> Result<String> {
    std::fs::read_to_string(repository().join(path)).context(path.to_owned())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

#[test]
fn the_charts_pass_lint_and_have_the_binary_s_version() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    for Case { chart, values, .. } in cases()?.accepted {
        helm.run_with(&["lint", "--strict", &format!("charts/{chart}")], &values)?
            .success()?;
        let chart: Value = serde_saphyr::from_str(&read(&format!("charts/{chart}/Chart.yaml"))?)?;
        assert_eq!(chart["version"], env!("CARGO_PKG_VERSION"));
        assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
    }
    Ok(())
}

#[test]
fn bad_values_are_refused_by_name() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    for Case {
        chart,
        values,
        says,
    } in cases()?.refused
    {
        let error = helm
            .run_with(&["template", &format!("charts/{chart}")], &values)?
            .failure()?;
        assert!(error.contains(&says), "{values}: {error}");
    }
    Ok(())
}

#[test]
fn every_workload_is_confined_probed_and_budgeted() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    for Case { chart, values, .. } in cases()?.accepted {
        let objects = helm.render("flotilla", &chart, &values)?;
        let servers: Vec<_> = of_kind(&objects, "Deployment")
            .chain(of_kind(&objects, "StatefulSet"))
            .map(|server| &server["spec"])
            .collect();
        assert!(!servers.is_empty());
        for server in &servers {
            let container = &server["template"]["spec"]["containers"][0];
            assert!(container["livenessProbe"].is_object(), "{container}");
            assert!(container["readinessProbe"].is_object(), "{container}");
            assert!(
                of_kind(&objects, "PodDisruptionBudget")
                    .any(|budget| budget["spec"]["selector"] == server["selector"]),
                "{container}"
            );
        }
        let jobs = of_kind(&objects, "CronJob").map(|job| &job["spec"]["jobTemplate"]["spec"]);
        for workload in servers.into_iter().chain(jobs) {
            let pod = &workload["template"]["spec"];
            for container in items(&pod["initContainers"]).chain(items(&pod["containers"])) {
                assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
                assert!(container["resources"]["requests"]["memory"].is_string());
            }
        }
    }
    Ok(())
}

#[test]
fn what_is_external_is_left_out() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    let objects = helm.render(
        "a",
        "flotilla",
        &json!({"externalHub": {"kubeconfigSecret": "hub"}}),
    )?;
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["PodDisruptionBudget", "Deployment"]);

    let etcd = json!({"etcd": {"external": {"endpoints": ["https://a:2379"], "secret": "etcd"}}});
    let objects = helm.render("a", "flotilla", &etcd)?;
    assert_eq!(of_kind(&objects, "StatefulSet").count(), 0);
    assert!(
        json!(objects)
            .to_string()
            .contains("\"--etcd-servers=https://a:2379\"")
    );
    Ok(())
}

#[test]
fn without_generated_certificates_every_rendering_is_the_same() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    let render = |generation: u32| {
        let certificates = json!({"generate": false, "generation": generation});
        helm.render(
            "a",
            "flotilla",
            &json!({"certificates": certificates, "monitoring": {"enabled": true}}),
        )
    };
    let first = render(1)?;
    assert_eq!(of_kind(&first, "Secret").count(), 0);
    assert_eq!(first, render(1)?);
    assert_ne!(first, render(2)?);
    Ok(())
}

#[test]
fn without_a_cluster_every_rendering_is_the_same_and_holds_no_key() -> Result<()> {
    let helm = Helm::without_cluster("hub")?;
    let first = helm.render("a", "flotilla", &json!({}))?;
    assert_eq!(of_kind(&first, "Secret").count(), 0);
    assert_eq!(of_kind(&first, "Job").count(), 1);
    assert_eq!(first, helm.render("a", "flotilla", &json!({}))?);
    Ok(())
}

#[test]
fn the_hub_has_the_flag_that_the_manual_asks_for() -> Result<()> {
    let guide = read("docs/guides/install.md")?;
    let flag = guide
        .split('`')
        .find(|code| code.starts_with("--disable-admission-plugins="))
        .context("the page names no such flag")?;
    let objects = Helm::without_cluster("hub")?.render("a", "flotilla", &json!({}))?;
    assert!(json!(objects).to_string().contains(&format!("\"{flag}\"")));
    Ok(())
}

#[test]
fn alerts_use_documented_metrics_and_are_documented() -> Result<()> {
    let values =
        json!({"monitoring": {"enabled": true}, "etcd": {"snapshots": {"claim": "backups"}}});
    let objects = Helm::without_cluster("hub")?.render("a", "flotilla", &values)?;
    let monitor = of_kind(&objects, "PodMonitor")
        .next()
        .context("no PodMonitor")?;
    let job = format!(
        "{{job=\"hub/{}\"",
        monitor["metadata"]["name"].as_str().unwrap()
    );
    let (manual, operations) = (
        read("docs/reference/metrics.md")?,
        read("docs/guides/monitor.md")?,
    );
    let rules = of_kind(&objects, "PrometheusRule")
        .flat_map(|object| items(&object["spec"]["groups"]))
        .flat_map(|group| items(&group["rules"]));
    let mut metrics = 0;
    for rule in rules {
        let (alert, expression) = (
            rule["alert"].as_str().unwrap(),
            rule["expr"].as_str().unwrap(),
        );
        assert!(operations.contains(&format!("| `{alert}` |")), "{alert}");
        for (at, _) in expression.match_indices("flotilla_") {
            let (metric, _) = expression[at..]
                .split_once(&job)
                .context(expression.to_owned())?;
            let metric = metric.trim_end_matches("_bucket");
            assert!(manual.contains(&format!("| `{metric}` |")), "{metric}");
            metrics += 1;
        }
    }
    assert!(metrics > 0);
    Ok(())
}
