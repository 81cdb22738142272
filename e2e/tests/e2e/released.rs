//! Tests that start from a fleet as commit f3e83b0 left it. `docs/testing.md` says how that was recorded.

mod records;
mod strays;
mod upgrade;

use anyhow::{Context, Result, ensure};
use flotilla_e2e::{App, Fleet, Kubectl, Loan, eventually, flotilla, repository};
use flotilla_sandbox::Process;
use serde_json::{Value, json};

use crate::shared::kubeconfigs::read;

const PUSHED: &str = "cluster1";
const PULLED: &str = "cluster2";

/// The servers with that state in them, and nothing of Flotilla running.
fn load() -> Result<Loan> {
    let fleet = Fleet::empty(2);
    for cluster in fleet.clusters() {
        fill(&cluster)?;
    }
    // Pods are not in the record, so the members make them again.
    for member in fleet.members() {
        eventually("the copies run", || {
            member.ns("shop").object("cm", "kube-root-ca.crt")?;
            let sets = member.ns("shop").list("replicasets")?;
            ensure!(sets.len() == 2 && sets.iter().all(|it| it["status"]["readyReplicas"] == 1));
            for copy in member.ns("shop").list("deployments")? {
                let (status, generation) = (&copy["status"], &copy["metadata"]["generation"]);
                ensure!(status["observedGeneration"] == *generation);
                ensure!(status["availableReplicas"] == 1);
            }
            Ok(())
        });
    }
    let hub = fleet.hub();
    for definition in hub.list("crds")? {
        hub.await_served(definition["metadata"]["name"].as_str().context("no name")?);
    }
    fleet.sandbox().hub().restart_controllers()?;
    Ok(fleet)
}

/// Starts the present build, and returns the agent, which has the rights that it was given then.
fn upgrade(fleet: &Fleet, controller_args: &[&str]) -> Result<Process> {
    fleet.flotilla(&["init"])?.success()?;
    fleet.join(PUSHED)?;
    fleet.controller().restart(controller_args)?;
    fleet.controller().wait_until_ready()?;

    let home = fleet.hub().ns(&format!("karmada-es-{PULLED}"));
    let token = home.run(&["create", "token", "flotilla-agent"])?;
    let mut config = read(&home)?;
    config["users"][0]["user"] = json!({"token": token.trim()});
    let config = fleet.scratch().write("agent.yaml", &config.to_string())?;
    let mut agent = flotilla()?;
    agent
        .args(["agent", "--leader-elect=false", "--cluster-name", PULLED])
        .args(["--kubeconfig", &config])
        .args(["--cluster-kubeconfig", &fleet.member(PULLED).kubeconfig()]);
    let log = fleet.scratch().path().join("controllers/agent.log");
    let agent = Process::spawn("flotilla agent", &mut agent, &log)?;
    eventually("the agent is connected", || {
        ensure!(std::fs::read_to_string(&log)?.contains("connected to the hub"));
        Ok(())
    });
    Ok(agent)
}

/// One of the recorded Deployments: `web` has stages, and `plain` has none.
fn app<'a>(fleet: &'a Fleet, name: &str) -> App<'a> {
    App {
        fleet,
        namespace: "shop".to_owned(),
        name: name.to_owned(),
    }
}

/// An API server would give each object a new UID and generation, so this goes past it.
fn fill(cluster: &Kubectl) -> Result<()> {
    let path = format!("e2e/data/released/f3e83b0/{}.jsonl", cluster.name());
    let text = std::fs::read_to_string(repository().join(&path)).context(path)?;
    let entry = |line: &str| Ok((key_of(&serde_json::from_str(line)?)?, line.to_owned()));
    let objects = text.lines().map(entry).collect::<Result<Vec<_>>>()?;
    cluster.etcd()?.put(&objects)
}

/// Where an API server keeps an object. Only CRDs and their objects are under their group.
fn key_of(object: &Value) -> Result<String> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let group = text("/apiVersion").and_then(|it| Some(it.split_once('/')?.0));
    let group = group.filter(|it| it.ends_with(".karmada.io") || *it == "apiextensions.k8s.io");
    let kind = text("/kind").context("no kind")?.to_lowercase();
    let plural = (kind.strip_suffix('y')).map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
    let parts = [group, Some(&plural), namespace, name];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join("/"))
}
