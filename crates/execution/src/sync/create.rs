//! Creates a copy that the member lacks, unless a restored hub or a fight makes that wrong.

use flotilla_api::Cluster;
use flotilla_runtime::Target;

use super::delivery::{Delivery, Step, Stop};
use super::writing::write;
use crate::drift::Repairs;
use crate::wait::Wait;
use crate::{autoscaler, epoch};

pub(super) fn create(
    delivery: Delivery<'_>,
    target: Target,
    repairs: &mut Repairs,
) -> Result<Step, Stop> {
    let (work, member, view) = (delivery.work, delivery.member, delivery.view);
    let mut body = delivery.wanted();
    if let Some(count) = autoscaler::first_count(work) {
        delivery.interpreter()?.revise_replicas(&mut body, count)?;
    }
    let Some(report) = work.report().filter(|report| !report.copy_uid.is_empty()) else {
        let why = format!("created {target}");
        return write(delivery, target, body, None, true, why);
    };
    // A copy that is gone looks the same after drift and after a restore of the hub. The check before
    // every write trusts a cache that has heard from the hub, which a late event can feign.
    let cluster = view.live_get::<Cluster>("", member.cluster.name())?;
    let cluster = cluster.ok_or(Stop::Unknown)?;
    if epoch::lead_of_member(&cluster, &member.hub, view)?.is_some() {
        view.get::<Cluster>("", cluster.name())?;
        return Err(Wait::HubBehind(None).into());
    }
    let complaint = || format!("{target} is deleted again and again by someone in the member");
    if !repairs.allow(report.copy_uid.as_str(), view.now(), complaint) {
        return Err(Wait::Other(complaint()).into());
    }
    let why = format!("created {target} again: it was deleted in the member");
    write(delivery, target, body, None, true, why)
}
