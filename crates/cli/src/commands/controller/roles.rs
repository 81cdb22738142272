//! Which controllers a process runs, and their settings.

use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use flotilla_api::{SkippedNamespaces, names};
use flotilla_cluster::{Monitor, Refusals};
use flotilla_detector::SkippedApis;
use flotilla_runtime::{Controller, Unwind};
use jiff::SignedDuration;

use super::census::Census;

const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Role {
    Detector,
    Scheduler,
    Binding,
    Execution,
    Status,
    Cluster,
}

impl Role {
    fn name(self) -> &'static str {
        names::ROLES[self as usize]
    }
}

#[derive(Clone, clap::Args)]
pub(super) struct Roles {
    /// The roles to run, separated by commas [default: all]
    #[arg(long, value_name = "ROLES", value_delimiter = ',')]
    controllers: Vec<Role>,
    /// APIs never to propagate, separated by ';', each as GROUP, GROUP/VERSION or GROUP/VERSION/KIND,KIND
    #[arg(long, value_name = "APIS")]
    skipped_propagating_apis: Option<SkippedApis>,
    /// Namespaces never to propagate, as regular expressions separated by commas
    #[arg(long, value_name = "PATTERNS", default_value = SkippedNamespaces::DEFAULT_PATTERN)]
    skipped_propagating_namespaces: SkippedNamespaces,
    /// Hold a cluster's indirect removals once they pass this count and --brake-percent
    #[arg(long, value_name = "COUNT", default_value_t = 25)]
    brake_count: usize,
    /// The share of a cluster's copies that they must pass too
    #[arg(long, value_name = "PERCENT", default_value_t = 50, value_parser = clap::value_parser!(u8).range(..=100))]
    brake_percent: u8,
    /// How often each member is probed and its capacity published
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    cluster_status_update_frequency: Duration,
    /// How long probes must fail before a cluster is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    cluster_failure_threshold: Duration,
    /// How long probes must succeed before it is Ready again
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    cluster_success_threshold: Duration,
}

impl Roles {
    /// In a fixed order, each once.
    fn chosen(&self) -> impl Iterator<Item = Role> {
        Role::value_variants()
            .iter()
            .copied()
            .filter(|role| self.controllers.is_empty() || self.controllers.contains(role))
    }

    pub(super) fn names(&self) -> Vec<&'static str> {
        self.chosen().map(Role::name).collect()
    }

    /// The same settings, for the roles that an election has given this process.
    pub(super) fn only(&self, led: &[&str]) -> Self {
        Self {
            controllers: self
                .chosen()
                .filter(|role| led.contains(&role.name()))
                .collect(),
            ..self.clone()
        }
    }

    pub(super) fn census(&self) -> Census {
        let runs = |role| self.chosen().any(|chosen| chosen == role);
        Census {
            readiness: runs(Role::Cluster),
            bindings: runs(Role::Status),
            deletions: runs(Role::Binding),
        }
    }

    pub(super) fn controllers(&self) -> Vec<Arc<dyn Controller>> {
        let unwind: Arc<dyn Controller> = Arc::new(Unwind);
        self.chosen()
            .flat_map(|role| self.controllers_of(role))
            .chain([unwind])
            .collect()
    }

    fn controllers_of(&self, role: Role) -> Vec<Arc<dyn Controller>> {
        let skipped_namespaces = self.skipped_propagating_namespaces.clone();
        let skipped_apis = self.skipped_propagating_apis.clone().unwrap_or_default();
        match role {
            Role::Detector => flotilla_detector::controllers(flotilla_detector::Settings {
                skipped_apis,
                skipped_namespaces,
            }),
            Role::Scheduler => flotilla_scheduler::controllers(),
            Role::Binding => flotilla_binding::controllers(flotilla_binding::Settings {
                skipped_namespaces,
                skipped_kinds: Arc::new(move |kind| skipped_apis.covers(kind)),
                brake_count: self.brake_count,
                brake_percent: self.brake_percent.into(),
            }),
            Role::Execution => {
                let mut controllers = flotilla_execution::controllers();
                controllers.push(Arc::new(Refusals));
                controllers
            }
            Role::Status => flotilla_status::controllers(),
            Role::Cluster => flotilla_cluster::controllers(),
        }
    }

    pub(super) fn monitor(&self) -> Option<Monitor> {
        let settings = flotilla_cluster::Settings {
            update_frequency: self.cluster_status_update_frequency,
            failure_threshold: self.cluster_failure_threshold,
            success_threshold: self.cluster_success_threshold,
        };
        self.chosen()
            .any(|role| role == Role::Cluster)
            .then(|| Monitor::new(settings))
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|duration| *duration <= LONGEST_DURATION)
        .ok_or("write a duration of at most 24h, such as 500ms, 10s or 1m30s")
}

fn period(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|period| *period >= Duration::from_millis(100))
        .ok_or("it must be at least 100ms")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::Args;
    use super::*;

    #[test]
    fn the_lease_is_named_for_the_set_of_roles() {
        let lease = |roles: &str| {
            let args = Args::parse_from(["controller", "--controllers", roles]);
            names::lease(&args.roles.names())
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
    fn durations_are_written_as_in_kubernetes_flags() {
        assert_eq!(
            ["0s", "500ms", "1m30s"].map(|text| duration(text).unwrap().as_millis()),
            [0, 500, 90_000]
        );
        for bad in ["", "10", "-1s", "25h", "0s"] {
            assert!(period(bad).is_err(), "{bad}");
        }
    }
}
