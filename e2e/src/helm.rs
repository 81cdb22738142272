//! Runs the real helm on the repository's charts, with none of the developer's own settings.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use flotilla_sandbox::ChartTools;
use serde_json::Value;

use crate::{GO_SETTINGS, Kubectl, Output, Scratch};

/// The root of the checkout.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub struct Helm {
    program: PathBuf,
    home: Scratch,
    kubeconfig: String,
    namespace: String,
}

impl Helm {
    pub fn without_cluster(namespace: &str) -> Result<Self> {
        let home = Scratch::new()?;
        Ok(Self {
            program: ChartTools::find()?.helm,
            kubeconfig: home.write("kubeconfig", "")?,
            home,
            namespace: namespace.into(),
        })
    }

    pub fn against(cluster: &Kubectl<'_>, namespace: &str) -> Result<Self> {
        Ok(Self {
            kubeconfig: cluster.kubeconfig(),
            ..Self::without_cluster(namespace)?
        })
    }

    /// Runs it in the root of the checkout, whatever its exit code.
    pub fn run(&self, args: &[&str]) -> Result<Output> {
        Output::of(self.command().args(args), "")
    }

    pub fn run_with(&self, args: &[&str], values: &Value) -> Result<Output> {
        let mut command = self.command();
        Output::of(command.args(args).arg("--values=-"), &values.to_string())
    }

    /// What `helm template` makes of `charts/CHART`.
    pub fn render(&self, release: &str, chart: &str, values: &Value) -> Result<Vec<Value>> {
        let text = self
            .run_with(&["template", release, &format!("charts/{chart}")], values)?
            .success()?;
        Ok(serde_saphyr::from_multiple(&text)?)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(repository())
            .env_clear()
            .envs(GO_SETTINGS.iter().copied())
            .env("HOME", self.home.path())
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HELM_NAMESPACE", &self.namespace);
        command
    }
}
