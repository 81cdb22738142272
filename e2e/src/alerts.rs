//! Runs the shipped alert rules through the real `promtool`, on what a controller has exposed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use crate::{Metrics, Output, repository};

/// Longer than any rule's `for`.
const MINUTES: u32 = 20;

impl Metrics {
    /// Fails unless, had every scrape been this one for a while, the alerts in `firing` would fire
    /// and those in `silent` would not.
    pub fn check_alerts(&self, firing: &[&str], silent: &[&str]) -> Result<()> {
        let samples = self.text.lines().filter(|line| !line.starts_with('#'));
        let series: Vec<Value> = (samples.filter_map(|line| line.rsplit_once(' ')))
            .map(|(series, value)| {
                let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
                let series = format!(r#"{name}{{job="flotilla",{labels}"#);
                json!({"series": series, "values": format!("{value}+0x{MINUTES}")})
            })
            .collect();
        let names = [firing, silent].concat().join("|");
        let query = format!(
            r#"group by (alertname) (ALERTS{{alertstate="firing", alertname=~"{names}"}})"#
        );
        let sample = |name| json!({"labels": format!(r#"{{alertname="{name}"}}"#), "value": 1});
        let expected: Vec<Value> = firing.iter().map(sample).collect();
        let check =
            json!({"expr": query, "eval_time": format!("{MINUTES}m"), "exp_samples": expected});
        let test = json!({
            "rule_files": [repository().join("charts/flotilla/alerts.yaml")],
            "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}],
        });
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, test.to_string())?;
        run(Command::new(promtool()?)
            .args(["test", "rules"])
            .arg(file.path()))
    }
}

/// From PATH, or else from the distribution's package. That of conda-forge lacks it.
fn promtool() -> Result<&'static Path> {
    static PROGRAM: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| match run(Command::new("promtool").arg("--version")) {
            Ok(()) => Ok("promtool".into()),
            Err(_) => cached().context("promtool is not on PATH, and apt cannot fetch it"),
        });
    PROGRAM.as_deref().map_err(|error| anyhow!("{error:#}"))
}

/// Unpacks the package with lists of its own, which needs no root and installs nothing.
fn cached() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = cache
        .context("there is no home directory")?
        .join("flotilla");
    let program = cache.join("promtool");
    if program.exists() {
        return Ok(program);
    }
    std::fs::create_dir_all(&cache)?;
    let dir = tempfile::tempdir_in(&cache)?;
    std::fs::create_dir_all(dir.path().join("lists/partial"))?;
    let apt = |args: &[&str]| {
        let mut apt = Command::new("apt-get");
        for (option, path) in [("Dir::State::Lists", "lists"), ("Dir::Cache", "")] {
            apt.arg("-o")
                .arg(format!("{option}={}", dir.path().join(path).display()));
        }
        run(apt.args(args).current_dir(&dir))
    };
    apt(&["update"])?;
    // Older releases have it in the server's package.
    apt(&["download", "promtool"]).or_else(|_| apt(&["download", "prometheus"]))?;
    let mut files = dir.path().read_dir()?.flatten().map(|file| file.path());
    let package = files.find(|file| file.extension().is_some_and(|it| it == "deb"));
    let (package, root) = (package.context("no package came")?, dir.path().join("root"));
    run(Command::new("dpkg-deb")
        .arg("--extract")
        .args([&package, &root]))?;
    std::fs::rename(root.join("usr/bin/promtool"), &program)?;
    Ok(program)
}

fn run(command: &mut Command) -> Result<()> {
    Output::of(command, "")?.success().map(drop)
}
