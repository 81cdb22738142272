//! Builds the `flotilla` binary, once.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::Output;

/// The binary under test: `FLOTILLA_BIN` if that is set, or else a build of this workspace.
pub fn binary() -> Result<&'static Path> {
    static BINARY: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| match env::var_os("FLOTILLA_BIN") {
            Some(path) => Ok(std::path::absolute(path)?),
            None => build(),
        });
    BINARY.as_deref().map_err(|error| anyhow!("{error:#}"))
}

/// A `flotilla` command that cannot fall back on the developer's own clusters.
pub fn flotilla() -> Result<Command> {
    let mut command = Command::new(binary()?);
    command.env("KUBECONFIG", "/dev/null");
    for name in ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy"] {
        command.env_remove(name);
    }
    Ok(command)
}

fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `--examples` makes cargo count the features of dev-dependencies, as `cargo test` did.
    // Without it, tokio and everything above it would be built a second time.
    // A release build is the very one that `cargo install` makes.
    let selection = match cfg!(debug_assertions) {
        true => ["--workspace", "--examples"],
        false => ["--package=flotilla", "--release"],
    };
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--bin=flotilla"])
        .args(selection)
        .arg("--message-format=json-render-diagnostics");
    // Cargo sets these for a test, and ring's build script runs again when they change.
    let describes_this_crate = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(describes_this_crate) {
            cargo.env_remove(name);
        }
    }
    // A release build takes minutes, so its progress is shown.
    if !cfg!(debug_assertions) {
        cargo.stderr(Stdio::inherit());
    }
    Output::of(&mut cargo, "")?
        .success()
        .context("cannot build flotilla")?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == "flotilla")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no binary named flotilla")
}
