//! The roles that a controller process can run, and the controllers that make up each.

use std::sync::Arc;

use flotilla_api::{SkippedNamespaces, names};
use flotilla_cluster::WriteProbe;
use flotilla_detector::SkippedApis;
use flotilla_runtime::Controller;

/// What `--controllers` chooses among. Each role has one leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Detector,
    Scheduler,
    Binding,
    Execution,
    Status,
    Cluster,
}

/// The settings of all roles. Each role reads its own.
#[derive(Clone)]
pub struct Settings {
    pub skipped_apis: SkippedApis,
    pub skipped_namespaces: SkippedNamespaces,
    pub brake_count: usize,
    pub brake_percent: u8,
    pub cluster: flotilla_cluster::Settings,
}

impl Role {
    /// In the order of [`names::ROLES`].
    pub const ALL: [Self; 6] = [
        Self::Detector,
        Self::Scheduler,
        Self::Binding,
        Self::Execution,
        Self::Status,
        Self::Cluster,
    ];

    pub fn name(self) -> &'static str {
        names::ROLES[self as usize]
    }

    pub(crate) fn controllers(self, settings: &Settings) -> Vec<Arc<dyn Controller>> {
        let skipped_namespaces = settings.skipped_namespaces.clone();
        let skipped_apis = settings.skipped_apis.clone();
        match self {
            Self::Detector => flotilla_detector::controllers(flotilla_detector::Settings {
                skipped_apis,
                skipped_namespaces,
            }),
            Self::Scheduler => flotilla_scheduler::controllers(),
            // Rollouts share this role, and so its Lease.
            Self::Binding => [
                flotilla_binding::controllers(flotilla_binding::Settings {
                    skipped_namespaces,
                    skipped_kinds: Arc::new(move |kind| skipped_apis.covers(kind)),
                    brake_count: settings.brake_count,
                    brake_percent: settings.brake_percent.into(),
                }),
                flotilla_rollout::controllers(),
            ]
            .concat(),
            Self::Execution => execution(),
            Self::Status => flotilla_status::controllers(),
            Self::Cluster => flotilla_cluster::controllers(),
        }
    }
}

/// What writes to members, on the hub and in an agent alike.
pub(crate) fn execution() -> Vec<Arc<dyn Controller>> {
    let mut controllers = flotilla_execution::controllers();
    controllers.push(Arc::new(WriteProbe));
    controllers
}

pub(crate) fn names(roles: &[Role]) -> Vec<&'static str> {
    roles.iter().map(|role| role.name()).collect()
}
