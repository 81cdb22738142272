//! Records the hub's count in the member, or says on the Cluster that it cannot.

use flotilla_api::conditions::{self, NO_RESTORE_PROTECTION};
use flotilla_api::{Cluster, Reason, keys};
use flotilla_lookup as lookup;
use flotilla_lookup::Hub;
use flotilla_runtime::{
    Action, Cause, Failure, Memo, PerObject, Plan, Target, Unknown, View, Write,
};
use serde_json::json;

use super::compare::{
    EPOCH, KEPT, NAMESPACES, can_be_counted, kept_epoch, leases, member_epoch, shown_epoch,
};
use crate::wait::POLL;

pub(crate) fn recorder() -> PerObject<Cluster> {
    let mut recorder = PerObject::new("recorder", plan);
    recorder.has_own_pools = true;
    recorder
}

fn plan(cluster: &Cluster, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    if !can_be_counted(cluster, view) {
        return Ok(Plan::idle());
    }
    let hub = lookup::hub(view)?;
    let (recorded, last_place) = match member_epoch(cluster, &hub, view) {
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => {
            return Ok(report(cluster, Some(&failure), view));
        }
        found => found?.map(|it| (it.number, it.at)).unzip(),
    };
    let due = shown_epoch(cluster).min(kept_epoch(cluster, view)?.unwrap_or_default());
    if due == 0 || hub.paused {
        return Ok(Plan::idle());
    }
    if recorded >= Some(due) {
        return Ok(report(cluster, None, view));
    }
    let refusal = |at: &Target| {
        let tried = view.outcomes_of(at).next_back()?;
        tried.result.as_ref().err().filter(|it| !it.is_routine())
    };
    let all = leases(cluster, &hub);
    let mut places = last_place.iter().chain(&all);
    if let Some(at) = places.find(|at| refusal(at).is_none()) {
        return Ok(Plan::of([record(at, cluster, &hub, due)]));
    }
    let mut plan = report(cluster, refusal(&all[0]), view);
    plan.recheck_at(view.now() + POLL);
    Ok(plan)
}

fn record(at: &Target, cluster: &Cluster, hub: &Hub, number: i64) -> Write {
    let uid = cluster.metadata.uid.as_deref().unwrap_or_default();
    let annotations = json!({EPOCH: format!("{uid}/{number}"), KEPT: "true", keys::HUB: hub.id});
    let metadata = json!({"name": at.name, "namespace": at.namespace, "labels": {keys::MANAGED: "true"}, "annotations": annotations});
    let body =
        json!({"apiVersion": at.kind.api_version(), "kind": at.kind.name(), "metadata": metadata});
    Write::new(at.clone(), Action::Apply(body)).if_permitted()
}

fn report(cluster: &Cluster, refusal: Option<&Failure>, view: View<'_>) -> Plan {
    // The first refusal stands, since a later one may differ in its wording alone.
    if refusal.is_some() == conditions::is_true(cluster.conditions(), NO_RESTORE_PROTECTION) {
        return Plan::idle();
    }
    let write = |cause| lookup::write_condition(cluster, NO_RESTORE_PROTECTION, true, cause, view);
    let Some(refusal) = refusal else {
        return Plan::of(write(None));
    };
    let message = format!(
        "A hub that is restored from a backup could create deleted copies in cluster {} again, as \
         the member keeps no record of the hub's changes. Let Flotilla list and watch Leases there, \
         and create and patch one in any of the namespaces {}. The member said: {refusal}",
        cluster.name(),
        NAMESPACES.join(", "),
    );
    let told = write(Some((Reason::RecordRefused, message.clone())));
    Plan::of(told.map(|write| write.because(message)))
}
