//! WorkloadRebalancer: asks for a fresh pass for each workload, and reports how it went.
//!
//! The status is the record of progress. A workload that it does not list is yet to be triggered,
//! and one without a result waits for the scheduler.

use std::sync::Arc;

use flotilla_api::{
    ObservedWorkload, RebalanceFailure, RebalanceResult, RebalancerStatus, ResourceBinding, Time,
    WorkloadRebalancer, WorkloadRef, conditions, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Memo, PerObject, Plan, Target, Unknown, View, Write};

use crate::is_ours;
use crate::notes::after;

pub fn rebalancer() -> impl Controller {
    PerObject::new("rebalancer", plan)
}

fn plan(request: &WorkloadRebalancer, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    if request.metadata.deletion_timestamp.is_some() {
        return Ok(Plan::idle());
    }
    let old = request.status.clone().unwrap_or_default();
    let (mut triggers, mut entries) = (Vec::<Write>::new(), Vec::new());
    for workload in workloads(request, &old) {
        let entry = (old.observed_workloads.iter()).find(|it| it.workload == *workload);
        if let Some(finished) = entry.filter(|entry| entry.result.is_some()) {
            entries.push(finished.clone());
            continue;
        }
        let binding = binding_of(view, workload)?;
        match binding.as_deref() {
            Some(binding) if entry.is_none() && !was_triggered(view, request, binding) => {
                let write = trigger(view, request, binding);
                // Two entries may name one workload, in two versions.
                let is_new = |new: &Write| triggers.iter().all(|it| it.target != new.target);
                triggers.extend(write.filter(is_new));
            }
            binding => entries.push(progress(workload, binding)),
        }
    }
    if !triggers.is_empty() {
        return Ok(Plan::of(triggers));
    }
    let status = status(view, request, &old, entries);
    if status != old {
        let updated = WorkloadRebalancer {
            status: Some(status),
            ..request.clone()
        };
        return Ok(Plan::of(Write::status(request, &updated)));
    }
    Ok(expire(view, request, &status))
}

/// Those of the spec, and those that were rebalanced before they were taken out of it.
fn workloads<'a>(
    request: &'a WorkloadRebalancer,
    status: &'a RebalancerStatus,
) -> Vec<&'a WorkloadRef> {
    let observed = status.observed_workloads.iter();
    let done = observed.filter(|it| it.result == Some(RebalanceResult::Successful));
    let mut all: Vec<_> = done.map(|it| &it.workload).collect();
    all.extend(&request.spec.workloads);
    all.sort_by_key(|it| (&it.api_version, &it.kind, &it.namespace, &it.name));
    all.dedup();
    all
}

fn binding_of(
    view: View<'_>,
    workload: &WorkloadRef,
) -> Result<Option<Arc<ResourceBinding>>, Unknown> {
    let mut bindings = lookup::bindings(view.spec(), &workload.id())?.into_iter();
    Ok(bindings.find(|it| !it.is_terminating()))
}

/// When a workload was added by an edit is not on record. Such a one is triggered twice if the
/// process dies before the status is written, which does no harm.
fn was_triggered(view: View<'_>, request: &WorkloadRebalancer, binding: &ResourceBinding) -> bool {
    let target = Target::of(binding);
    let (meta, triggered_at) = (&request.metadata, &binding.spec.reschedule_triggered_at);
    let is_unedited = meta.generation <= Some(1);
    (view.outcomes().iter()).any(|it| it.write.target == target && it.result.is_ok())
        || (is_unedited && *triggered_at >= meta.creation_timestamp)
}

/// Sets `rescheduleTriggeredAt` to the request's creation time, as Karmada does. A workload that an
/// edit added may have been triggered since then, and gets a later time than that.
fn trigger(
    view: View<'_>,
    request: &WorkloadRebalancer,
    binding: &ResourceBinding,
) -> Option<Write> {
    let now = conditions::whole_seconds(view.now());
    let created = request.metadata.creation_timestamp.clone();
    let mut triggered = binding.clone();
    triggered.spec.reschedule_triggered_at = match &binding.spec.reschedule_triggered_at {
        Some(last) if Some(last) >= created.as_ref() => after(last.0, 1).map(Time).max(Some(now)),
        _ => created.or(Some(now)),
    };
    let request = request.metadata.name.as_deref().unwrap_or_default();
    let write = Write::update(binding, &triggered)?;
    Some(write.because(format!(
        "WorkloadRebalancer {request} asks for a fresh placement"
    )))
}

fn progress(workload: &WorkloadRef, binding: Option<&ResourceBinding>) -> ObservedWorkload {
    let failed = |reason| (Some(RebalanceResult::Failed), Some(reason));
    let (result, reason) = match binding {
        None => failed(RebalanceFailure::ReferencedBindingNotFound),
        // What another scheduler makes of the request cannot be seen from here.
        Some(binding) if binding.spec.scheduler() != names::DEFAULT_SCHEDULER => {
            (Some(RebalanceResult::Successful), None)
        }
        Some(binding) if !is_ours(binding) => failed(RebalanceFailure::NotScheduled),
        Some(binding) if !binding.is_decided() => (None, None),
        Some(binding) if binding.decision().is_some_and(|it| it.failure.is_some()) => {
            failed(RebalanceFailure::NotScheduled)
        }
        Some(_) => (Some(RebalanceResult::Successful), None),
    };
    ObservedWorkload {
        workload: workload.clone(),
        result,
        reason,
    }
}

fn status(
    view: View<'_>,
    request: &WorkloadRebalancer,
    old: &RebalancerStatus,
    entries: Vec<ObservedWorkload>,
) -> RebalancerStatus {
    let earlier = (old.finish_time.clone()).filter(|_| entries == old.observed_workloads);
    let is_finished = entries.iter().all(|entry| entry.result.is_some());
    RebalancerStatus {
        finish_time: is_finished.then(|| earlier.unwrap_or(conditions::whole_seconds(view.now()))),
        observed_generation: request.metadata.generation.unwrap_or(0),
        observed_workloads: entries,
    }
}

fn expire(view: View<'_>, request: &WorkloadRebalancer, status: &RebalancerStatus) -> Plan {
    let lifetime = (status.finish_time.as_ref()).zip(request.spec.ttl_seconds_after_finished);
    match lifetime.and_then(|(finished, seconds)| after(finished.0, seconds.into())) {
        Some(end) if end <= view.now() => {
            Plan::of([Write::delete(request).because("its ttlSecondsAfterFinished has passed")])
        }
        recheck => Plan {
            recheck,
            ..Plan::idle()
        },
    }
}
