//! The benchmark: what Flotilla costs in time, CPU, memory and writes, on real API servers.

mod baseline;
mod fleet_scale;
mod growth;
mod load;
mod overrides;
mod report;
mod rig;
mod simulated;
mod usage;

use anyhow::Result;

pub use report::Report;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// Latency, a burst, a restart and `explain`, beside the floor
    Baseline,
    /// Bursts of 1, 3 and 10 times as many workloads
    Growth,
    /// Single changes during a burst in another namespace
    Fairness,
    /// Edits in one namespace while another's 1,000 override rules are applied
    Overrides,
    /// A burst in which each workload has a policy of its own
    Policies,
    /// Objects that no policy selects, and a simulated member's pods
    Bystanders,
    /// Members that run their workload controllers, and a status that never rests
    Status,
    /// Simulated members, each workload in a tenth of them
    Fleet,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Size {
    /// The size of a burst
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..))]
    pub workloads: u32,
    /// How many simulated members the fleet scenario has
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..))]
    pub members: u32,
}

/// Runs one scenario on a sandbox of its own.
pub fn run(scenario: Scenario, size: Size, report: &mut Report) -> Result<()> {
    let workloads = size.workloads;
    report.begin(format!("{scenario:?}").to_lowercase());
    match scenario {
        Scenario::Baseline => baseline::run(workloads, report),
        Scenario::Growth => growth::bursts(workloads, report),
        Scenario::Fairness => growth::fairness(workloads, report),
        Scenario::Overrides => overrides::run(report),
        Scenario::Policies => growth::policies(workloads, report),
        Scenario::Bystanders => growth::bystanders(workloads, report),
        Scenario::Status => growth::status(workloads, report),
        Scenario::Fleet => fleet_scale::run(workloads, size.members, report),
    }
}
