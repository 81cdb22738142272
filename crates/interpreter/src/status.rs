//! Makes a template's status from the reflected status of all its copies.

mod autoscaler;
mod builder;
mod conditions;
pub(crate) mod custom;
mod deployment;
mod fleet;
mod job;
mod network;
mod pod;
mod sets;
mod storage;
mod totals;

use jiff::Timestamp;
use serde_json::Value;

use self::builder::StatusBuilder;
pub use self::fleet::{Fleet, Member, Stages};
pub(crate) use self::job::is_finished as is_job_finished;
pub(crate) use self::totals::totals;
use crate::health::wanted;
use crate::json::Json;
use crate::kind::Kind;

/// The template's new status, for a kind with a built-in rule.
pub(crate) fn aggregate<'a>(kind: Kind, template: &Value, fleet: &Fleet<'a>) -> Option<Value> {
    // A copy that is given no share stands for all the replicas, even of a kind that is never divided.
    let whole = i32::try_from(wanted(template)).ok();
    let divided = fleet.divided && kind != Kind::ReplicationController;
    let with_a_share = |member: &Member<'a>| Member {
        share: match kind {
            Kind::Autoscaler => None,
            _ => (member.share).or(whole.filter(|_| member.current && !divided)),
        },
        ..*member
    };
    let members: Vec<_> = fleet.members.iter().map(with_a_share).collect();
    let fleet = Fleet {
        members: &members,
        divided,
        ..*fleet
    };
    let mut status = StatusBuilder::new(kind, template, &fleet);
    match kind {
        Kind::Deployment => deployment::aggregate(&mut status),
        Kind::ReplicaSet | Kind::ReplicationController => sets::replica_set(&mut status),
        Kind::StatefulSet => sets::stateful_set(&mut status),
        Kind::DaemonSet => sets::daemon_set(&mut status),
        Kind::Job if job::is_finished(&template["status"]) => return None,
        Kind::Job => job::aggregate(&mut status),
        Kind::CronJob => job::cron_job(&mut status),
        Kind::Pod => pod::aggregate(&mut status),
        Kind::Service if template.text("/spec/type") != "LoadBalancer" => return None,
        Kind::Service | Kind::Ingress => network::aggregate(&mut status),
        Kind::VolumeClaim => storage::claim(&mut status),
        Kind::Volume => storage::volume(&mut status),
        Kind::DisruptionBudget => pod::disruption_budget(&mut status),
        Kind::Autoscaler => autoscaler::aggregate(&mut status),
        _ => return None,
    }
    Some(status.finish())
}

/// When the template's status will change, even if no report does.
pub(crate) fn deadline(kind: Kind, template: &Value, fleet: &Fleet) -> Option<Timestamp> {
    deployment::deadline(template, fleet).filter(|end| kind == Kind::Deployment && fleet.now < *end)
}

/// Whether a reflected status shows a rollout that is under way and within its deadline.
pub(crate) fn is_rolling_out(kind: Kind, reflected: &Value) -> bool {
    !fleet::is_observed_in_member(reflected)
        || match kind {
            Kind::Deployment => deployment::is_rolling_out(reflected),
            Kind::StatefulSet => sets::is_stateful_set_updating(reflected),
            Kind::DaemonSet => sets::is_daemon_set_updating(reflected),
            _ => false,
        }
}
