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

#[derive(Clone, Copy)]
enum Dialect {
    Conda,
    Pixi,
}

pub(super) struct Client {
    name: &'static str,
    program: PathBuf,
    dialect: Dialect,
}

impl Client {
    pub(super) fn find(path: &[PathBuf]) -> Option<Self> {
        let known = [
            ("micromamba", Dialect::Conda),
            ("mamba", Dialect::Conda),
            ("conda", Dialect::Conda),
            ("pixi", Dialect::Pixi),
        ];
        known.into_iter().find_map(|(name, dialect)| {
            Some(Self {
                name,
                program: executable(path, name)?,
                dialect,
            })
        })
    }

    /// Makes an environment under `dir`, and links `dir/bin` to its programs.
    pub(super) fn install(&self, dir: &Path, packages: &[String]) -> Result<()> {
        eprintln!(
            "Installing {} from {CHANNEL} with {} (first run only)",
            packages.join(", "),
            self.name
        );
        let command = || Command::new(&self.program);
        let (env, log) = (dir.join("env"), dir.join("install.log"));
        let bin = match self.dialect {
            Dialect::Conda => {
                let create = [
                    "create",
                    "--yes",
                    "--override-channels",
                    "--channel",
                    CHANNEL,
                ];
                self.run(
                    command()
                        .args(create)
                        .arg("--prefix")
                        .arg(&env)
                        .args(packages),
                    &log,
                )?;
                "env/bin"
            }
            Dialect::Pixi => {
                self.run(
                    command().args(["init", "--channel", CHANNEL]).arg(&env),
                    &log,
                )?;
                let manifest = env.join("pixi.toml");
                self.run(
                    command()
                        .args(["add", "--manifest-path"])
                        .arg(manifest)
                        .args(packages),
                    &log,
                )?;
                "env/.pixi/envs/default/bin"
            }
        };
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
