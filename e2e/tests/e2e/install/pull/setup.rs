//! The fleet of the test, with what it takes to play the kubelet that would run the agent.

use std::cell::RefCell;

use anyhow::{Context, Result};
use flotilla_e2e::{App, Fleet, Output, eventually, flotilla, says};
use flotilla_sandbox::{Port, Process};
use serde_json::{Value, json};

pub(super) const PULLED: &str = "cluster2";
pub(super) const BOTH: &[(&str, i64)] = &[("cluster1", 1), (PULLED, 2)];
pub(super) const PLANTED: &str = "planted-4f9c1e7a-value";
/// Whole groups of three bytes, so that it also starts the encoding of any longer value.
pub(super) const PLANTED_BASE64: &str = "cGxhbnRlZC00ZjljMWU3YS12YWx1";

pub(super) fn secret(name: &str, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: PLANTED}})
}

/// Keeps every token that it meets, and all that was printed, to look for the one in the other.
pub(super) struct Setup<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) app: App<'a>,
    /// Of the agent, of which one runs at a time.
    pub(super) port: Port,
    pub(super) tokens: RefCell<Vec<String>>,
    pub(super) printed: RefCell<String>,
}

impl Setup<'_> {
    pub(super) fn path(&self, name: &str) -> String {
        self.fleet.scratch().path().join(name).display().to_string()
    }

    pub(super) fn flotilla(&self, line: &str) -> Result<Output> {
        let output = self.fleet.flotilla(&line.split(' ').collect::<Vec<_>>())?;
        self.printed
            .borrow_mut()
            .extend([output.stdout.as_str(), output.stderr.as_str()]);
        Ok(output)
    }

    pub(super) fn join(&self, flags: &str) -> Result<Output> {
        let member = self.fleet.member(PULLED).kubeconfig();
        self.flotilla(format!("join {PULLED} --cluster-kubeconfig={member} {flags}").trim_end())
    }

    /// Does what a kubelet would for the installed pod: mounts its Secret, and its account's token.
    pub(super) fn mount(&self) -> Result<()> {
        let member = self.fleet.member(PULLED).ns("flotilla-system");
        let template = "--template={{.data.kubeconfig | base64decode}}";
        let hub = member.run(&["get", "secret", "flotilla-agent-hub", template])?;
        self.fleet.scratch().write("hub", &hub)?;
        self.note_token("hub")?;
        let mut own: Value = serde_json::from_str(&std::fs::read_to_string(member.kubeconfig())?)?;
        let token = member.run(&["create", "token", "flotilla-agent"])?;
        own["users"][0]["user"] = json!({"token": token.trim()});
        own["contexts"][0]["context"]["namespace"] = "flotilla-system".into();
        self.fleet.scratch().write("member", &own.to_string())?;
        self.note_token("member")
    }

    pub(super) fn note_token(&self, file: &str) -> Result<()> {
        let file: Value = serde_json::from_str(&std::fs::read_to_string(self.path(file))?)?;
        let token = file["users"][0]["user"]["token"]
            .as_str()
            .context("no token")?;
        self.tokens.borrow_mut().push(token.into());
        Ok(())
    }

    /// Runs the installed Deployment's command, with this machine's files.
    pub(super) fn start_agent(&self, flags: &[&str]) -> Result<Process> {
        let member = self.fleet.member(PULLED).ns("flotilla-system");
        let deployment = member.object("deploy", "flotilla-agent")?;
        let args = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        let args: Vec<String> = serde_json::from_value(args.clone())?;
        let mut command = flotilla()?;
        command
            .args(args.iter().map(|arg| match arg.split('=').next() {
                Some("--kubeconfig") => format!("--kubeconfig={}", self.path("hub")),
                Some("--listen") => format!("--listen={}", self.port.address()),
                _ => arg.clone(),
            }))
            .args([
                "--log-level=trace",
                "--cluster-kubeconfig",
                &self.path("member"),
            ])
            .args(flags);
        Ok(Process::spawn(
            "flotilla agent",
            &mut command,
            self.path("agent.log").as_ref(),
        )?)
    }

    pub(super) fn agent_log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.path("agent.log"))?)
    }

    pub(super) fn as_agent(&self, file: &str, args: &[&str]) -> Result<Output> {
        let kubeconfig = format!("--kubeconfig={}", self.path(file));
        self.fleet
            .hub()
            .output(&[args, &[kubeconfig.as_str()]].concat(), "")
    }

    pub(super) fn await_ready(&self, parts: &[&str]) {
        self.fleet
            .hub()
            .await_condition("cluster", PULLED, "Ready", parts);
    }

    /// Stands in for 40 s of silence.
    pub(super) fn shorten_lease(&self) -> Result<()> {
        let hub = self.fleet.hub().ns("karmada-cluster");
        eventually("the cluster is not Ready", || {
            // A renewal that was on its way may undo this.
            hub.patch(
                "lease",
                PULLED,
                &json!({"spec": {"leaseDurationSeconds": 1}}),
            )?;
            says(&hub.object("cluster", PULLED)?, "Ready", "Unknown", "Lease")
        });
        Ok(())
    }

    pub(super) fn pods(&self) -> Result<Vec<Value>> {
        let pods = self.app.member(PULLED).list("pods")?.into_iter();
        let living = pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(living
            .map(|mut pod| pod["metadata"]["uid"].take())
            .collect())
    }
}
