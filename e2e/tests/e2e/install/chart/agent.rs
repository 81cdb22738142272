//! The agent's chart, installed as docs/guides/pull-mode.md says and run against the chart's hub.

use std::fs;

use anyhow::Result;
use flotilla_e2e::{LocalPods, Output, eventually, flotilla, holds};
use serde_json::{Value, json};

use super::HOST;
use super::hub::Hub;
use super::release::{NAMESPACE, Release};

/// Turns the host into a Pull member, whose copy then follows the hub through the agent alone.
pub(super) fn takes_over(release: &Release<'_>, hub: &Hub<'_>) -> Result<()> {
    let (host, file) = (
        &release.host,
        release.fleet.scratch().path().join("agent.yaml"),
    );
    let mut join = flotilla()?;
    join.args(["join", HOST, "--mode=pull", "--kubeconfig", &hub.kubeconfig])
        .args([
            "--cluster-kubeconfig",
            &host.kubeconfig(),
            "--agent-kubeconfig",
        ])
        .arg(&file);
    Output::of(&mut join, "")?.success()?;
    let from_file = format!("--from-file=kubeconfig={}", file.display());
    host.run(&[
        "create",
        "secret",
        "generic",
        "flotilla-agent-hub",
        &from_file,
    ])?;
    let install = ["install", "flotilla-agent", "charts/flotilla-agent"];
    release
        .helm
        .run_with(&install, &json!({"clusterName": HOST}))?
        .success()?;
    release.await_pods()?;

    let pod = release.pods("agent")?.remove(0);
    let local = LocalPods::new(release.fleet, HOST, NAMESPACE)?;
    let mut agent = local.start(&pod, &["--cluster-kubeconfig", &account_of(release, &pod)?])?;
    local.probe(&pod, &mut agent)?;
    hub.kubectl(
        &[
            "scale",
            "deployment/web",
            "--namespace=shop",
            "--replicas=2",
        ],
        "",
    )?
    .success()?;
    eventually("the agent scales the copy", || {
        let copy = host.ns("shop").object("deployment", "web")?;
        holds!(copy["spec"]["replicas"] == 2)
    });
    release
        .helm
        .run(&["uninstall", "flotilla-agent"])?
        .success()
        .map(drop)
}

/// A kubeconfig with what the pod's service account would give it.
fn account_of(release: &Release<'_>, pod: &Value) -> Result<String> {
    let account = pod["spec"]["serviceAccountName"]
        .as_str()
        .unwrap_or_default();
    let token = release.host.run(&["create", "token", account])?;
    let mut kubeconfig: Value =
        serde_saphyr::from_str(&fs::read_to_string(release.host.kubeconfig())?)?;
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(NAMESPACE);
    release
        .fleet
        .scratch()
        .write("agent-account.yaml", &kubeconfig.to_string())
}
