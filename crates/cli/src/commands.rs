//! The command line. Each command, with its opposite, has a file with its flags and its printing.

mod agent;
mod certificates;
pub(crate) mod completion;
mod controller;
mod deletions;
mod demo;
mod diff;
mod doctor;
mod drain;
mod explain;
mod get;
mod init;
mod join;
mod local_fleet;
mod logs;
mod pause;
mod plan;
mod promote;
mod rollout;
mod status;
mod taint;
mod unjoin;
mod up;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::flags::HubFlags;
use crate::output::COULD_NOT_TELL;

/// Runs one workload across many Kubernetes clusters.
///
/// You apply ordinary objects (templates) and a PropagationPolicy to one API server, the hub.
/// Flotilla keeps copies of them in the member clusters that the policy picks.
#[derive(Parser)]
#[command(name = "flotilla", version)]
#[command(after_help = "Examples:
  flotilla demo
  flotilla status
  flotilla get pods -n shop --kubeconfig hub.yaml")]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) hub: HubFlags,
    #[command(subcommand)]
    command: Command,
}

// In the order of `--help`: trying it out, looking, workloads, clusters, and the hub itself.
#[derive(Subcommand)]
enum Command {
    /// Show a Deployment divided over a local fleet, then clean up
    #[command(after_help = "Examples:
  flotilla demo")]
    Demo,
    /// Run a local hub and members until Ctrl-C or `flotilla down`
    Up(up::Args),
    /// Stop the local fleet
    Down(up::DownArgs),
    /// Show the clusters and workloads on one screen, the stalled ones first
    Status(status::Args),
    /// Say what state a template, a policy or a cluster is in, why, and what helps
    Explain(explain::Args),
    /// List the objects of a type in every member
    Get(get::Args),
    /// Print the logs of a workload's pods in every member
    Logs(logs::Args),
    /// Show what was changed by hand in the copies of a template whose policy has `drift: Report`
    Diff(diff::Args),
    /// Check the hub, the controllers and every member
    Doctor(doctor::Args),
    /// Show what applying or deleting manifests would do in each cluster
    Plan(plan::Args),
    /// Follow, approve, pause or undo a staged rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// List or confirm the deletions that Flotilla holds back, and clean up stray copies
    #[command(subcommand)]
    Deletions(deletions::Command),
    /// Have the hub adopt an object that runs in a member, with its dependencies
    Promote(promote::Args),
    /// Add a member cluster to the fleet, or renew its credentials
    Join(join::Args),
    /// Move a cluster's workloads away, and take it out of the fleet
    Unjoin(unjoin::Args),
    /// Keep new replicas out of a cluster; what runs there stays
    Cordon(taint::CordonArgs),
    /// Let a cluster take replicas again after a cordon or a drain
    Uncordon(taint::CordonArgs),
    /// Add or remove taints of a cluster
    Taint(taint::Args),
    /// Move every workload out of a cluster, and wait for it
    Drain(drain::Args),
    /// Install or upgrade Flotilla's API on a hub; safe to repeat
    Init(init::Args),
    /// Run the controllers against a hub
    Controller(controller::Args),
    /// Run the agent of a Pull cluster, which connects from the member to the hub
    Agent(agent::Args),
    /// Stop all writes to members until `flotilla resume`
    #[command(after_help = "Examples:
  flotilla pause --kubeconfig hub.yaml")]
    Pause,
    /// End a pause. After the hub was restored, list the copies that are newer than it
    Resume(pause::ResumeArgs),
    /// Remove Flotilla from a hub, and leave every member as it is
    #[command(after_help = "Examples:
  flotilla uninstall --kubeconfig hub.yaml")]
    Uninstall,
    /// Make a hub's missing keys and renew its certificates, as the chart's Job does
    #[command(hide = true)]
    Certificates(certificates::Args),
    /// Print a script that completes commands and flags in a shell
    Completion(completion::Args),
}

impl Cli {
    /// Where 1 is an answer, such as that there is a difference, an error needs another code.
    pub(crate) fn code_of_error(&self) -> u8 {
        match self.command {
            Command::Diff(_) | Command::Explain(_) | Command::Plan(_) => COULD_NOT_TELL,
            _ => 1,
        }
    }

    /// Returns the exit code. Most commands have none but 0 and that of an error.
    pub(crate) async fn run(self) -> Result<u8> {
        let Self { hub, command } = self;
        match command {
            Command::Demo => demo::run().await,
            Command::Up(args) => up::up(args).await,
            Command::Down(args) => up::down(args).await,
            Command::Status(args) => status::run(&hub, args).await,
            Command::Explain(args) => return explain::run(&hub, args).await,
            Command::Get(args) => return get::run(&hub, args).await,
            Command::Logs(args) => return logs::run(&hub, args).await,
            Command::Diff(args) => return diff::run(&hub, args).await,
            Command::Doctor(args) => return doctor::run(&hub, args).await,
            Command::Plan(args) => return plan::run(&hub, args).await,
            Command::Rollout(command) => command.run(&hub).await,
            Command::Deletions(command) => command.run(&hub).await,
            Command::Promote(args) => promote::run(&hub, args).await,
            Command::Join(args) => join::run(&hub, args).await,
            Command::Unjoin(args) => unjoin::run(&hub, args).await,
            Command::Cordon(args) => taint::cordon(&hub, args).await,
            Command::Uncordon(args) => taint::uncordon(&hub, args).await,
            Command::Taint(args) => taint::taint(&hub, args).await,
            Command::Drain(args) => drain::run(&hub, args).await,
            Command::Init(args) => init::init(&hub, args).await,
            Command::Controller(args) => controller::run(&hub, args).await,
            Command::Agent(args) => agent::run(&hub, args).await,
            Command::Pause => pause::pause(&hub).await,
            Command::Resume(args) => pause::resume(&hub, args).await,
            Command::Uninstall => init::uninstall(&hub).await,
            Command::Certificates(args) => certificates::run(&hub, args).await,
            Command::Completion(args) => completion::run(&args, Cli::command()),
        }?;
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_never_has_the_code_of_a_difference() {
        for (line, code) in [
            ("diff deploy/web", 2),
            ("explain deploy/web", 2),
            ("plan -f -", 2),
            ("doctor", 1),
            ("get pods", 1),
        ] {
            let cli = Cli::parse_from(["flotilla"].into_iter().chain(line.split(' ')));
            assert_eq!(cli.code_of_error(), code, "{line}");
        }
    }
}
