//! `flotilla controller`: runs the controllers against a hub.

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use flotilla_admin::{pause, workload_controllers};
use flotilla_api::{SkippedNamespaces, names};
use flotilla_client::Connection;
use flotilla_detector::SkippedApis;
use flotilla_server::controller::{self, Options};
use flotilla_server::{Role, Settings};
use tokio::net::TcpListener;

use crate::flags::{HubFlags, duration_or_zero};
use crate::logging::Logging;
use crate::signals;

#[derive(Parser)]
#[command(after_help = "Examples:
  flotilla controller --kubeconfig hub.yaml --listen :8080
  flotilla controller --controllers execution --log-format json")]
pub(crate) struct Args {
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    leader_elect: bool,
    /// Serve /healthz, /readyz and /metrics on this address, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Run `flotilla pause` first, as after restoring the hub from a backup
    #[arg(long)]
    paused: bool,
    /// The roles to run, separated by commas [default: all]
    #[arg(long, value_name = "ROLES", value_delimiter = ',', value_parser = PossibleValuesParser::new(names::ROLES))]
    controllers: Vec<String>,
    /// APIs never to propagate, separated by ';', each as GROUP, GROUP/VERSION or GROUP/VERSION/KIND,KIND
    #[arg(long, value_name = "APIS")]
    skipped_propagating_apis: Option<SkippedApis>,
    /// Namespaces never to propagate, as regular expressions separated by commas
    #[arg(long, value_name = "PATTERNS", default_value = SkippedNamespaces::DEFAULT_PATTERN)]
    skipped_propagating_namespaces: SkippedNamespaces,
    /// Hold deletions for `flotilla deletions confirm` when edits would remove more than this many copies from one cluster, and more than --brake-percent
    #[arg(long, value_name = "COUNT", default_value_t = 25)]
    brake_count: usize,
    /// The share of a cluster's copies that must be exceeded as well as --brake-count
    #[arg(long, value_name = "PERCENT", default_value_t = 50, value_parser = clap::value_parser!(u8).range(..=100))]
    brake_percent: u8,
    /// How often each member is probed and its capacity published
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    cluster_status_update_frequency: Duration,
    /// How long probes must fail before a cluster is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = threshold)]
    cluster_failure_threshold: Duration,
    /// How long probes must succeed before it is Ready again
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = threshold)]
    cluster_success_threshold: Duration,
    #[command(flatten)]
    logging: Logging,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<()> {
    let stop = signals::stop_requested()?;
    tokio::pin!(stop);
    let (hub, listener) = tokio::select! {
        prepared = prepare(hub, &args) => prepared?,
        () = &mut stop => return Ok(()),
    };
    controller::run(&hub, &args.options(), listener, stop).await;
    Ok(())
}

/// All that can fail comes before the first log line, so that a failure is one line.
async fn prepare(hub: &HubFlags, args: &Args) -> Result<(Connection, Option<TcpListener>)> {
    let fleet = hub.fleet().await?;
    let listener = flotilla_server::listen(args.listen.as_deref()).await?;
    if args.paused {
        pause::pause(&fleet).await?;
    }
    args.logging.start(None)?;
    let (version, roles) = (env!("CARGO_PKG_VERSION"), args.role_names().join(", "));
    tracing::info!("flotilla {version} runs {roles} for hub {}", fleet.hub_id);
    if args.paused {
        tracing::info!("paused: nothing is written to any member until `flotilla resume`");
    }
    let hub = fleet.hub.clone();
    tokio::spawn(async move {
        if let Some(warning) = workload_controllers::look(&hub).await {
            tracing::warn!("{warning}");
        }
    });
    Ok((fleet.hub, listener))
}

/// Every role with its defaults, logging to a file, for a fleet in this process.
pub(crate) fn embedded(hub: Connection, log: std::fs::File) -> Result<impl Future<Output = ()>> {
    let args = Args::try_parse_from(["controller", "--leader-elect=false"])?;
    args.logging.start(Some(log))?;
    Ok(async move { controller::run(&hub, &args.options(), None, std::future::pending()).await })
}

impl Args {
    fn options(&self) -> Options {
        let is_chosen = |role: &Role| {
            self.controllers.is_empty() || self.controllers.iter().any(|name| name == role.name())
        };
        Options {
            roles: Role::ALL.into_iter().filter(is_chosen).collect(),
            leader_elect: self.leader_elect,
            settings: Settings {
                skipped_apis: self.skipped_propagating_apis.clone().unwrap_or_default(),
                skipped_namespaces: self.skipped_propagating_namespaces.clone(),
                brake_count: self.brake_count,
                brake_percent: self.brake_percent,
                cluster: flotilla_cluster::Settings {
                    update_frequency: self.cluster_status_update_frequency,
                    failure_threshold: self.cluster_failure_threshold,
                    success_threshold: self.cluster_success_threshold,
                },
            },
        }
    }

    fn role_names(&self) -> Vec<&'static str> {
        self.options().roles.into_iter().map(Role::name).collect()
    }
}

fn threshold(text: &str) -> Result<Duration, &'static str> {
    duration_or_zero(text)
        .filter(|duration| *duration <= Duration::from_hours(24))
        .ok_or("write a duration of at most 24h, such as 500ms, 10s or 1m30s")
}

fn period(text: &str) -> Result<Duration, &'static str> {
    Some(threshold(text)?)
        .filter(|period| *period >= Duration::from_millis(100))
        .ok_or("it must be at least 100ms")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lease_is_named_for_the_set_of_roles() {
        let lease = |roles: &str| {
            let args = Args::parse_from(["controller", "--controllers", roles]);
            names::lease(&args.role_names())
        };
        assert_eq!(lease("status,detector,status"), "flotilla-detector-status");
        assert_eq!(
            lease("cluster,status,execution,binding,scheduler,detector"),
            "flotilla-controller"
        );
        for role in names::ROLES {
            assert_eq!(names::roles_of_lease(&lease(role)), [role]);
        }
    }

    #[test]
    fn the_brake_is_on_by_default() {
        let args = Args::parse_from(["controller"]);
        assert_eq!((args.brake_count, args.brake_percent), (25, 50));
    }

    #[test]
    fn durations_are_written_as_in_kubernetes_flags() {
        assert_eq!(
            ["0s", "500ms", "1m30s"].map(|text| threshold(text).unwrap().as_millis()),
            [0, 500, 90_000]
        );
        for bad in ["", "10", "-1s", "25h", "0s"] {
            assert!(period(bad).is_err(), "{bad}");
        }
    }
}
