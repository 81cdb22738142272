//! Runs the benchmark's scenarios, and prints their figures.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use flotilla_e2e::bench::{self, Report, Scenario, Size};

/// Measures Flotilla on real API servers. Progress goes to stderr, and a table to stdout.
#[derive(Parser)]
struct Args {
    #[arg(default_value = "baseline")]
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    size: Size,
    /// Also write the figures to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    ensure!(
        !cfg!(debug_assertions),
        "a debug build's figures mean nothing: pass --release to cargo"
    );
    let mut report = Report::default();
    let mut scenarios = args.scenarios.iter();
    let outcome = scenarios.try_for_each(|it| bench::run(*it, args.size, &mut report));
    print!("{report}");
    if let Some(path) = &args.json {
        std::fs::write(path, serde_json::to_string_pretty(&report)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    outcome
}
