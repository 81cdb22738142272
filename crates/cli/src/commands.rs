//! The command line. Each command has a file with its flags and its printing.

mod agent;
mod certificates;
pub(crate) mod completion;
mod controller;
mod deletions;
mod demo;
mod diff;
mod doctor;
mod down;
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
mod uninstall;
mod unjoin;
mod up;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::flags::HubFlags;

/// Runs one workload across many Kubernetes clusters.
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

#[derive(Subcommand)]
enum Command {
    /// Show a Deployment divided over a local fleet, then clean up
    #[command(after_help = "Examples:
  flotilla demo")]
    Demo,
    /// Run a local hub and members until Ctrl-C or `flotilla down`
    Up(up::Args),
    /// Stop the local fleet
    Down(down::Args),
    /// Install or upgrade Flotilla's API on a hub; safe to repeat
    Init(init::Args),
    /// Run the controllers against a hub
    Controller(controller::Args),
    /// Run the agent of a Pull cluster, which connects from the member to the hub
    Agent(agent::Args),
    /// Add a member cluster to the fleet, or renew its credentials
    Join(join::Args),
    /// Say why a template, a policy or a cluster is not as it should be
    Explain(explain::Args),
    /// Move a cluster's workloads away, and take it out of the fleet
    Unjoin(unjoin::Args),
    /// Keep new replicas out of a cluster
    Cordon(taint::CordonArgs),
    /// Open a cluster again after a cordon or a drain
    Uncordon(taint::CordonArgs),
    /// Add or remove taints of a cluster
    Taint(taint::Args),
    /// Move every workload out of a cluster, and wait for it
    Drain(drain::Args),
    /// Have the hub adopt an object that runs in a member, with its dependencies
    Promote(promote::Args),
    /// Show what applying or deleting manifests would do in each cluster
    Plan(plan::Args),
    /// Show what was changed in the copies of a template, under `drift: Report`
    Diff(diff::Args),
    /// Show the clusters and workloads on one screen, the stalled ones first
    Status(status::Args),
    /// List the objects of a type in every member
    Get(get::Args),
    /// Print the logs of a workload's pods in every member
    Logs(logs::Args),
    /// Check the hub, the controllers and every member
    Doctor(doctor::Args),
    /// Stop all writes to members
    #[command(after_help = "Examples:
  flotilla pause --kubeconfig hub.yaml")]
    Pause,
    /// Let writes to members go on, and list what is ahead of the hub
    Resume(pause::ResumeArgs),
    /// Follow, approve, pause or undo a staged rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// List or confirm the deletions that are held
    #[command(subcommand)]
    Deletions(deletions::Command),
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
    pub(crate) async fn run(self) -> Result<()> {
        let Self { hub, command } = self;
        match command {
            Command::Demo => demo::run().await,
            Command::Up(args) => up::run(args).await,
            Command::Down(args) => down::run(args).await,
            Command::Init(args) => init::run(&hub, args).await,
            Command::Controller(args) => controller::run(&hub, args).await,
            Command::Agent(args) => agent::run(&hub, args).await,
            Command::Join(args) => join::run(&hub, args).await,
            Command::Explain(args) => explain::run(&hub, args).await,
            Command::Unjoin(args) => unjoin::run(&hub, args).await,
            Command::Cordon(args) => taint::cordon(&hub, args).await,
            Command::Uncordon(args) => taint::uncordon(&hub, args).await,
            Command::Taint(args) => taint::taint(&hub, args).await,
            Command::Drain(args) => drain::run(&hub, args).await,
            Command::Promote(args) => promote::run(&hub, args).await,
            Command::Plan(args) => plan::run(&hub, args).await,
            Command::Diff(args) => diff::run(&hub, args).await,
            Command::Status(args) => status::run(&hub, args).await,
            Command::Get(args) => get::run(&hub, args).await,
            Command::Logs(args) => logs::run(&hub, args).await,
            Command::Doctor(args) => doctor::run(&hub, args).await,
            Command::Certificates(args) => certificates::run(&hub, args).await,
            Command::Completion(args) => completion::run(&args, Cli::command()),
            Command::Pause => pause::pause(&hub).await,
            Command::Resume(args) => pause::resume(&hub, args).await,
            Command::Rollout(command) => command.run(&hub).await,
            Command::Deletions(command) => command.run(&hub).await,
            Command::Uninstall => uninstall::run(&hub).await,
        }
    }
}
