//! A copy's status on its way to the hub, and the template's status made from all of them.

pub(crate) mod custom;
mod deployment;
mod draft;
mod fleet;
mod job;
mod network;
mod pod;
mod reflect;
mod sets;
mod storage;

use serde_json::Value;

use self::draft::{Draft, Zero};
pub use self::fleet::{Fleet, Member, Stages};
pub(crate) use self::job::is_finished as is_job_finished;
pub(crate) use self::reflect::reflect;
use crate::json::Json;
use crate::kind::Kind;

/// The template's new status, for a kind with a built-in rule.
pub(crate) fn aggregate(kind: Kind, template: &Value, fleet: &Fleet) -> Option<Value> {
    let mut draft = Draft::new(template, fleet);
    match kind {
        Kind::Deployment => deployment::aggregate(&mut draft),
        Kind::ReplicaSet => sets::replica_set(&mut draft),
        Kind::StatefulSet => sets::stateful_set(&mut draft),
        Kind::DaemonSet => sets::daemon_set(&mut draft),
        Kind::Job if job::is_finished(&template["status"]) => return None,
        Kind::Job => job::aggregate(&mut draft),
        Kind::CronJob => job::cron_job(&mut draft),
        Kind::Pod => pod::aggregate(&mut draft),
        Kind::Service if template.text("/spec/type") != "LoadBalancer" => return None,
        Kind::Service | Kind::Ingress => network::aggregate(&mut draft),
        Kind::Claim => storage::claim(&mut draft),
        Kind::Volume => storage::volume(&mut draft),
        Kind::DisruptionBudget => pod::disruption_budget(&mut draft),
        Kind::Autoscaler => {
            draft.sum("currentReplicas", Zero::Omitted, Member::is_present);
            draft.sum("desiredReplicas", Zero::Written, Member::is_present);
        }
        _ => return None,
    }
    Some(draft.finish())
}

/// Whether a reflected status shows a rollout that is under way and within its deadline.
pub(crate) fn is_rolling_out(kind: Kind, reflected: &Value) -> bool {
    !fleet::is_seen(reflected)
        || match kind {
            Kind::Deployment => deployment::is_rolling_out(reflected),
            Kind::StatefulSet => sets::is_stateful_set_updating(reflected),
            Kind::DaemonSet => sets::is_daemon_set_updating(reflected),
            _ => false,
        }
}
