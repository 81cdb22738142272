//! Runs the soak on a sandbox of its own.

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use flotilla_e2e::{Fleet, FleetOptions, soak};

/// Churns workloads on real API servers while killing the controller, restarting the hub and
/// freezing members. Fails on a wrong deletion, a leak, or anything stuck.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 10)]
    minutes: u64,
    /// Chooses the user's actions. The timing is never the same twice.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The share of requests that the hub's API server answers with GOAWAY, at most 0.02.
    #[arg(long, default_value_t = 0.0)]
    goaway_chance: f64,
}

fn main() -> Result<()> {
    let Args {
        minutes,
        seed,
        goaway_chance,
    } = Args::parse();
    let fleet = Fleet::start(&FleetOptions {
        hub_flags: vec![format!("--goaway-chance={goaway_chance}")],
        controller_args: &soak::CONTROLLER_ARGS,
        ..FleetOptions::members(3)
    })?;
    eprintln!("soaking for {minutes} minutes");
    let tally = soak::soak(
        &fleet,
        Duration::from_secs(minutes.saturating_mul(60)),
        seed,
    )?;
    println!("{tally}; nothing leaked, nothing stuck");
    Ok(())
}
