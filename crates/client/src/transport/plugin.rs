//! Runs a kubeconfig's credential plugin as client-go does: once, and again when what it gave
//! expires or is refused.
//!
//! kube would run it for each layer of each pool, and tell it of a terminal that is not there.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::tls::{self, Identity};
use super::token::bearer;

/// Long enough for a person to log in again in a browser.
const LONGEST_RENEWAL: Duration = Duration::from_mins(5);

/// By their settings, so that all of a process's connections share one login.
static PLUGINS: Mutex<BTreeMap<String, Arc<Plugin>>> = Mutex::new(BTreeMap::new());

/// It never quotes the plugin's output or arguments, which may hold a token.
#[derive(Debug, thiserror::Error)]
#[error("its credential plugin {command:?} {problem}")]
pub(crate) struct PluginError {
    command: String,
    problem: String,
}

pub(crate) struct Plugin {
    exec: ExecConfig,
    latest: Mutex<Option<Arc<Credential>>>,
    /// Held while it runs, so that all who wait share its answer.
    running: Arc<tokio::sync::Mutex<()>>,
}

pub(super) struct Credential {
    pub(super) token: Option<HeaderValue>,
    pub(super) identity: Option<Identity>,
    expiry: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    /// As in kubectl, any other credential takes its place.
    pub(crate) fn of(user: &AuthInfo) -> Option<Arc<Self>> {
        let has_another = user.token.is_some()
            || user.token_file.is_some()
            || user.username.is_some()
            || user.client_certificate.is_some()
            || user.client_certificate_data.is_some();
        let exec = user.exec.as_ref().filter(|_| !has_another)?;
        let new = || {
            Arc::new(Self {
                exec: exec.clone(),
                latest: Mutex::default(),
                running: Arc::default(),
            })
        };
        let mut settings = json!([exec, exec.cluster]);
        settings.sort_all_objects();
        let mut plugins = PLUGINS.lock();
        let shared = plugins.entry(settings.to_string()).or_insert_with(new);
        Some(shared.clone())
    }

    /// The first run may wait for a person, so it comes before any request and its deadline.
    pub(crate) fn log_in(&self) -> Result<(), PluginError> {
        if self.valid().is_none() {
            self.take(self.command()?.output())?;
        }
        Ok(())
    }

    pub(super) async fn credential(self: &Arc<Self>) -> Result<Arc<Credential>, PluginError> {
        if let Some(valid) = self.valid() {
            return Ok(valid);
        }
        let turn = self.running.clone().lock_owned().await;
        if let Some(valid) = self.valid() {
            return Ok(valid);
        }
        // In a task of its own, it outlives a request that gives up.
        let plugin = self.clone();
        let renewal = tokio::spawn(async move {
            let _turn = turn;
            let mut command = tokio::process::Command::from(plugin.command()?);
            let run = async { command.kill_on_drop(true).spawn()?.wait_with_output().await };
            let output = timeout(LONGEST_RENEWAL, run).await;
            plugin.take(output.map_err(|_| plugin.error("gave no answer in 5 minutes"))?)
        });
        renewal.await.map_err(|_| self.error("was interrupted"))?
    }

    /// Forgets a credential that a server has refused, unless it has been replaced already.
    pub(super) fn discard(&self, refused: &Arc<Credential>) {
        (self.latest.lock()).take_if(|latest| Arc::ptr_eq(latest, refused));
    }

    fn valid(&self) -> Option<Arc<Credential>> {
        let latest = self.latest.lock().clone();
        latest.filter(|it| it.expiry.is_none_or(|expiry| Timestamp::now() < expiry))
    }

    fn command(&self) -> Result<Command, PluginError> {
        let exec = &self.exec;
        let is_interactive = match (&exec.interactive_mode, io::stdin().is_terminal()) {
            (Some(ExecInteractiveMode::Never), _) => false,
            (Some(ExecInteractiveMode::Always), false) => {
                let problem = "has interactiveMode: Always, and standard input is not a terminal";
                return Err(self.error(problem));
            }
            (_, is_terminal) => is_terminal,
        };
        let mut info = json!({
            "apiVersion": exec.api_version, "kind": "ExecCredential",
            "spec": {"interactive": is_interactive},
        });
        if let Some(cluster) = &exec.cluster {
            info["spec"]["cluster"] = json!(cluster);
        }
        let input = match is_interactive {
            true => Stdio::inherit(),
            false => Stdio::null(),
        };
        let variables = exec.env.iter().flatten();
        let mut command = Command::new(exec.command.as_deref().unwrap_or_default());
        command
            .args(exec.args.iter().flatten())
            .envs(variables.filter_map(|it| it.get("name").zip(it.get("value"))))
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::inherit());
        Ok(command)
    }

    fn take(&self, output: io::Result<Output>) -> Result<Arc<Credential>, PluginError> {
        let output = output.map_err(|cause| {
            let hint = self.exec.install_hint.as_deref().unwrap_or("install it");
            self.error(format!("cannot be run: {cause}; {hint}"))
        })?;
        if !output.status.success() {
            return Err(self.error(format!("ended with {}: log in again", output.status)));
        }
        let credential = parse(&output.stdout)
            .map_err(|why| self.error(format!("printed no usable ExecCredential: {why}")))?;
        Ok(self.latest.lock().insert(Arc::new(credential)).clone())
    }

    fn error(&self, problem: impl Into<String>) -> PluginError {
        PluginError {
            command: self.exec.command.clone().unwrap_or_default(),
            problem: problem.into(),
        }
    }
}

/// client-go takes YAML as well as JSON.
fn parse(printed: &[u8]) -> Result<Credential, &'static str> {
    let ExecCredential { status } =
        serde_saphyr::from_slice(printed).map_err(|_| "it has no well-formed status")?;
    let [token, certificates, key] = [
        status.token,
        status.client_certificate_data,
        status.client_key_data,
    ]
    .map(|text| text.filter(|text| !text.is_empty()));
    let identity = match (certificates, key) {
        (Some(certificates), Some(key)) => {
            Some(tls::identity(certificates.as_bytes(), key.as_bytes())?)
        }
        (None, None) if token.is_some() => None,
        _ => return Err("it needs a token, or a certificate and its key"),
    };
    Ok(Credential {
        token: token.as_deref().map(bearer).transpose()?,
        identity,
        expiry: status.expiration_timestamp,
    })
}
