//! What must hold of the other workloads: the brake holds a mass removal, and a Job runs once.

use flotilla_api::keys;
use flotilla_runtime::{Action as Verb, Write};

use crate::fleet::Fleet;
use crate::history::Action;
use crate::manifests::is_complete;
use crate::objects::{JOB_CLUSTER, NEIGHBOURS_CLUSTERS};

#[derive(Default)]
pub(crate) struct Neighbours {
    /// The cluster's label has been taken off.
    were_dismissed: bool,
    /// The removals were confirmed, or may no longer be enough to trip the brake.
    may_pass_the_brake: bool,
    has_deleted_one: bool,
}

impl Neighbours {
    pub(crate) fn grant(&mut self, action: Action) {
        match action {
            Action::ToggleClusterLabel => {
                self.may_pass_the_brake |= self.were_dismissed;
                self.were_dismissed = true;
            }
            Action::Confirm(cluster) if cluster == NEIGHBOURS_CLUSTERS[0] => {
                self.may_pass_the_brake |= self.were_dismissed;
            }
            Action::ToggleNeighbour { .. } => self.has_deleted_one = true,
            _ => {}
        }
    }

    pub(crate) fn before_write(&self, write: &Write, fleet: &Fleet) -> Result<(), String> {
        let target = &write.target;
        for neighbour in &fleet.objects.neighbours {
            let (Verb::Delete { .. }, Some(cluster)) =
                (&write.action, neighbour.cluster_of_copy(target))
            else {
                continue;
            };
            let template = fleet
                .get(&neighbour.template)
                .map(|it| &it["metadata"]["uid"]);
            let of_the_copy = fleet
                .get(target)
                .map(|it| &it["metadata"]["annotations"][keys::TEMPLATE_UID]);
            if template.is_none() || template != of_the_copy {
                continue;
            }
            if !self.were_dismissed || cluster != NEIGHBOURS_CLUSTERS[0] {
                return Err(format!("{target} was deleted, and is still wanted"));
            }
            if !self.may_pass_the_brake && !self.has_deleted_one {
                return Err(format!("{target} was deleted past the brake"));
            }
        }
        check_job(write, fleet)
    }
}

/// Once its Work has said that a Job finished, that Job is not created again.
fn check_job(write: &Write, fleet: &Fleet) -> Result<(), String> {
    let (Some(job), Verb::Apply(body) | Verb::Create(body)) = (&fleet.objects.job, &write.action)
    else {
        return Ok(());
    };
    if write.target != job.copies[JOB_CLUSTER] || fleet.get(&write.target).is_some() {
        return Ok(());
    }
    let uid = &body["metadata"]["annotations"][keys::TEMPLATE_UID];
    let mut reports = fleet
        .model
        .history(&job.works[JOB_CLUSTER])
        .map(|it| &it.after.value["status"]);
    match reports.any(|it| {
        it["flotilla"]["templateUid"] == *uid && is_complete(&it["manifestStatuses"][0]["status"])
    }) {
        true => Err(format!("the finished {} runs again", write.target)),
        false => Ok(()),
    }
}
