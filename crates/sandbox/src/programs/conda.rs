//! Installs the programs from conda-forge, through whichever client the user has.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::sources::executable;
use crate::Process;
use crate::error::{During, Result};

/// By name, so that the user's own mirror settings apply.
const CHANNEL: &str = "conda-forge";

pub(super) struct Client {
    name: &'static str,
    program: PathBuf,
}

impl Client {
    pub(super) fn find(path: &[PathBuf]) -> Option<Self> {
        let mut known = ["micromamba", "mamba", "conda", "pixi"].into_iter();
        known.find_map(|name| executable(path, name).map(|program| Self { name, program }))
    }

    /// Makes an environment under `dir`, and links `dir/bin` to its programs.
    pub(super) fn install(&self, dir: &Path, packages: &[String]) -> Result<()> {
        eprintln!(
            "Installing {} from {CHANNEL} with {} (first run only)",
            packages.join(", "),
            self.name
        );
        let (env, log) = (dir.join("env"), dir.join("install.log"));
        let mut command = Command::new(&self.program);
        let bin = if self.name == "pixi" {
            let mut init = Command::new(&self.program);
            self.run(init.args(["init", "--channel", CHANNEL]).arg(&env), &log)?;
            command.args(["add", "--manifest-path"]);
            command.arg(env.join("pixi.toml"));
            "env/.pixi/envs/default/bin"
        } else {
            command.args(["create", "--yes", "--override-channels"]);
            command.args(["--channel", CHANNEL, "--prefix"]).arg(&env);
            "env/bin"
        };
        self.run(command.args(packages), &log)?;
        std::os::unix::fs::symlink(bin, dir.join("bin")).during("create a link in", dir)
    }

    fn run(&self, command: &mut Command, log: &Path) -> Result<()> {
        let spinner = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed}") {
            spinner.set_style(style);
        }
        spinner.enable_steady_tick(Duration::from_millis(120));
        let mut process = Process::spawn(self.name, command, log)?;
        let status = process.wait()?;
        spinner.finish_and_clear();
        if status.success() {
            Ok(())
        } else {
            Err(process.failure(format!("failed ({status})")))
        }
    }
}
