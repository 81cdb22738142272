//! `flotilla demo`: divides a Deployment over a local fleet, changes the weights, and cleans up.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use flotilla_admin::wait;
use flotilla_api::{ResourceBinding, TargetCluster};
use flotilla_client::{Connection, Kind, Site, Target};
use flotilla_sandbox::Programs;
use serde_json::json;

use super::local_fleet::{LocalFleet, direct};
use crate::{output, signals};

const EXAMPLE: &str = include_str!("../../../../examples/weighted-deployment.yaml");
const FILE: &str = "weighted-deployment.yaml";
const NAMESPACE: &str = "weighted";
const NAME: &str = "web";
const NEW_WEIGHTS: [i64; 3] = [4, 1, 1];

pub(super) async fn run() -> Result<()> {
    let programs = tokio::task::spawn_blocking(Programs::find).await??;
    let stop = signals::stop_requested()?;
    let dir = tempfile::Builder::new()
        .prefix("flotilla-demo-")
        .tempdir()
        .context("cannot make a temporary directory")?;
    tokio::select! {
        shown = show(dir.path(), &programs) => shown?,
        () = stop => bail!("the demo was interrupted"),
    }
    output::result("\nThe fleet is stopped and removed. `flotilla up` starts one that stays.")
}

async fn show(dir: &Path, programs: &Programs) -> Result<()> {
    let fleet = LocalFleet::start(&dir.join("sandbox"), 3, programs).await?;
    std::fs::write(dir.join(FILE), EXAMPLE).context("cannot write the example")?;
    let demo = Demo { fleet: &fleet, dir };
    demo.kubectl("get clusters").await?;

    output::result("\n# One Deployment on the hub, and a policy with the weights 1:2:3.")?;
    demo.kubectl(&format!("apply -f {FILE}")).await?;
    let first = demo.show_replicas(&[]).await?;

    output::result(format_args!(
        "\n# The weights change to {}, and replicas move.",
        NEW_WEIGHTS.map(|weight| weight.to_string()).join(":")
    ))?;
    demo.reweigh().await?;
    demo.show_replicas(&first).await.map(drop)
}

struct Demo<'a> {
    fleet: &'a LocalFleet,
    dir: &'a Path,
}

impl Demo<'_> {
    /// Shows the command, then what it prints.
    async fn kubectl(&self, line: &str) -> Result<()> {
        output::result(format_args!("\n$ kubectl {line}"))?;
        self.run_kubectl(line).await
    }

    async fn run_kubectl(&self, line: &str) -> Result<()> {
        let sandbox = &self.fleet.sandbox;
        let mut command = tokio::process::Command::new(&sandbox.programs().kubectl);
        command
            .args(line.split(' '))
            .current_dir(self.dir)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .env("KUBECONFIG", sandbox.hub().kubeconfig())
            .env("KUBECACHEDIR", self.dir)
            .env("KUBERC", "off");
        let printed = command.output().await.context("cannot run kubectl")?;
        let errors = String::from_utf8_lossy(&printed.stderr);
        let succeeded = printed.status.success();
        ensure!(succeeded, "kubectl failed: {}", errors.trim());
        output::result(String::from_utf8_lossy(&printed.stdout).trim_end())
    }

    async fn reweigh(&self) -> Result<()> {
        let list = "/spec/placement/replicaScheduling/weightPreference/staticWeightList";
        let edits = NEW_WEIGHTS.iter().enumerate();
        let edits = edits.map(|(index, weight)| json!({"op": "replace", "path": format!("{list}/{index}/weight"), "value": weight}));
        let patch = serde_json::Value::from_iter(edits);
        let line = format!("patch propagationpolicy {NAME} -n {NAMESPACE} --type=json -p {patch}");
        self.run_kubectl(&line).await
    }

    /// Waits for shares other than `earlier` to be running, and shows them as the members have them.
    async fn show_replicas(&self, earlier: &[TargetCluster]) -> Result<Vec<TargetCluster>> {
        let mut members = Vec::new();
        for member in self.fleet.sandbox.members() {
            let (name, config) = (member.name(), direct(member).await?);
            members.push((name, Connection::new(Site::member(name), config)?));
        }
        let is_settled = || self.settled(&members, earlier);
        let shares = wait::until("the replicas to be Ready", is_settled).await?;
        let rows = shares.iter().map(|TargetCluster { name, replicas, .. }| {
            let pods = vec!["■"; usize::try_from(*replicas).unwrap_or(0)].join(" ");
            [name.clone(), format!("{replicas}/{replicas}"), pods]
        });
        output::result("")?;
        output::table(["MEMBER", "READY", "PODS"], rows)?;
        self.kubectl(&format!("get deploy,rb -n {NAMESPACE}"))
            .await?;
        Ok(shares)
    }

    /// The shares, if they differ from `earlier`, every member runs its own, and the hub knows that.
    async fn settled(
        &self,
        members: &[(&str, Connection)],
        earlier: &[TargetCluster],
    ) -> Result<Option<Vec<TargetCluster>>> {
        let hub = &self.fleet.hub;
        let name = format!("{NAME}-deployment");
        let Some(binding) = hub.find_typed::<ResourceBinding>(NAMESPACE, &name).await? else {
            return Ok(None);
        };
        let (spec, reports) = (&binding.spec, binding.reports());
        for (name, member) in members {
            let share = spec.clusters.iter().find(|it| it.name == *name);
            let share = share.map_or(0, |it| i64::from(it.replicas));
            let report = reports.iter().find(|it| it.cluster_name == *name);
            let reported = report.and_then(|it| it.status.as_ref()?["readyReplicas"].as_i64());
            if replicas(member).await? != (share, share) || reported.unwrap_or(0) != share {
                return Ok(None);
            }
        }
        let (wanted, ready) = replicas(hub).await?;
        Ok(Some(binding.spec.clusters).filter(|shares| shares != earlier && ready == wanted))
    }
}

/// The Deployment's wanted and ready replicas on one server.
async fn replicas(server: &Connection) -> Result<(i64, i64)> {
    let kind = Kind::new("apps/v1", "Deployment", "deployments", true);
    let target = Target::new(server.site().clone(), &kind, NAMESPACE, NAME);
    let found = server.find(&target).await?;
    let deployment = found.map_or(Ok(json!({})), |found| found.value())?;
    let count = |part: &str, field: &str| deployment[part][field].as_i64().unwrap_or(0);
    Ok((count("spec", "replicas"), count("status", "readyReplicas")))
}
