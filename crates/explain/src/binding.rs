//! What a binding alone says of its template, which is all that a tenant may read.

use flotilla_api::conditions::{
    self, FLAPPING, FULLY_APPLIED, HEALTHY, MOVING, RENDERED, SCHEDULED, WAITING,
};
use flotilla_api::{Condition, Health, ResourceBinding};
use flotilla_execution::Ailment;
use flotilla_scheduler::{Rejection, is_ours};

use crate::Verdict::{Degraded, Progressing, Stalled};
use crate::draft::{Draft, UNDER_WAY};
use crate::liveness::OVERDUE;
use crate::observed::reported_at;
use crate::remedy::{
    DEPENDENCY_MISSING, KIND_NOT_SERVED, NOT_PROPAGATED, SUSPENDED, next_step, reason_of_refusal,
};
use crate::{CopyState, Source, Verdict};

pub(crate) fn condition<'a>(binding: &'a ResourceBinding, type_: &str) -> Option<&'a Condition> {
    conditions::find(&binding.status.as_ref()?.conditions, type_)
}

fn when<'a>(binding: &'a ResourceBinding, type_: &str, status: &str) -> Option<&'a Condition> {
    condition(binding, type_).filter(|found| found.status == status)
}

/// The clusters that are to have a copy, each once.
pub(crate) fn targets(binding: &ResourceBinding) -> Vec<&str> {
    let required = binding.spec.required_by.iter().flat_map(|it| &it.clusters);
    let all = binding.spec.clusters.iter().chain(required);
    let mut names: Vec<&str> = all.map(|target| target.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// What the detector waits for.
pub(crate) fn waiting(binding: &ResourceBinding, draft: &mut Draft) {
    let Some(wait) = condition(binding, WAITING) else {
        return;
    };
    let verdict = match wait.reason.as_str() {
        "LazyActivation" | NOT_PROPAGATED => return draft.note(format!("{}.", wait.message)),
        conditions::POLICY_DELETED => {
            let release = binding.command_to_end_vacancy();
            draft.find(Degraded, &wait.reason, &wait.message).next_step =
                format!("Create the deleted policy again, or wait, or run `{release}`.");
            return;
        }
        conditions::RESERVED => {
            let release = binding.command_to_end_vacancy();
            draft.find(Stalled, &wait.reason, &wait.message).next_step =
                format!("Select it in a ClusterPropagationPolicy, or run `{release}`.");
            return;
        }
        "PriorityClassMissing" => Degraded,
        DEPENDENCY_MISSING => lacking_a_dependency(binding),
        _ => Stalled,
    };
    draft.find(verdict, &wait.reason, &wait.message);
}

/// A member may have an object of its own that the hub lacks.
pub(crate) fn lacking_a_dependency(binding: &ResourceBinding) -> Verdict {
    when(binding, HEALTHY, "True").map_or(Stalled, |_| Degraded)
}

pub(crate) fn awaited_dependency(binding: &ResourceBinding) -> Option<&Condition> {
    condition(binding, RENDERED).filter(|it| it.reason == conditions::AWAITS_DEPENDENCY)
}

/// What keeps its Works from being built as its policy asks.
pub(crate) fn before_the_works(binding: &ResourceBinding, draft: &mut Draft) {
    if !is_ours(binding) {
        if let Some(other) = when(binding, SCHEDULED, "False") {
            draft.find(Stalled, &other.reason, &other.message);
        }
    } else if !binding.is_decided() {
        draft.owe("it has yet to be scheduled");
    } else if let Some(failure) = binding.decision().and_then(|decision| decision.failure) {
        let finding = draft.find(Stalled, failure.reason.name(), &failure.message);
        if failure.message.contains(&Rejection::ApiMissing.to_string()) {
            finding.next_step = next_step(Stalled, KIND_NOT_SERVED, None);
        }
    }
    if let Some(failure) = when(binding, RENDERED, "False") {
        draft.find(Stalled, &failure.reason, &failure.message);
    }
    crate::rollout::explain(binding, draft);
    if let Some(wait) = awaited_dependency(binding) {
        let verdict = draft.after(UNDER_WAY, Some(wait.last_transition_time.0));
        draft.find(verdict, &wait.reason, &wait.message);
    } else if let Some(remark) = when(binding, RENDERED, "True") {
        draft.note(format!("{}.", remark.message));
    }
    if let Some(drift) = when(binding, conditions::DRIFTED, "True") {
        draft.note(format!("It has drifted: {}", drift.message));
    }
    let is_suspended = |name: &&str| binding.spec.suspension.iter().any(|it| it.covers(name));
    for cluster in targets(binding).into_iter().filter(is_suspended) {
        let message = "dispatching is suspended by the policy, so nothing is written there";
        draft.find_in(cluster, Stalled, SUSPENDED, message);
    }
    if let Some(flaps) = condition(binding, FLAPPING) {
        draft.find(
            Degraded,
            FLAPPING,
            &format!("it is flapping: {}", flaps.message),
        );
    }
    if let Some(failure) = when(binding, "StatusAggregated", "False") {
        draft.find(Degraded, &failure.reason, &failure.message);
    }
}

/// The copies that wait to shrink or to go.
pub(crate) fn moving(binding: &ResourceBinding, draft: &mut Draft) {
    let Some(moving) = condition(binding, MOVING) else {
        return;
    };
    let message = format!("a move waits in {}", moving.message);
    if condition(binding, conditions::DELETIONS_HELD).is_some() {
        let message = format!("a deletion is held in {}", moving.message);
        draft.find(Degraded, conditions::DELETIONS_HELD, &message);
    } else {
        let verdict = draft.after(UNDER_WAY, Some(moving.last_transition_time.0));
        draft.find(verdict.min(Degraded), MOVING, &message);
    }
}

/// The state of its copies, as the status controller has summed it up.
pub(crate) fn summed_up(binding: &ResourceBinding, draft: &mut Draft) {
    let reports = binding.status.iter().flat_map(|it| &it.aggregated_status);
    draft.told.copies = reports
        .map(|report| CopyState {
            cluster: report.cluster_name.clone(),
            applied: report.applied,
            health: report.health,
            message: report.applied_message.clone(),
            overrides: Vec::new(),
            source: Source::Binding,
            reported_at: reported_at(&binding.metadata),
            unread: None,
        })
        .collect();
    moving(binding, draft);
    if targets(binding).is_empty() || when(binding, RENDERED, "False").is_some() {
        return;
    }
    let current = |type_| {
        condition(binding, type_).filter(|it| it.observed_generation == binding.metadata.generation)
    };
    let (Some(applied), Some(healthy)) = (current(FULLY_APPLIED), current(HEALTHY)) else {
        return draft.owe("its binding's status has yet to be written");
    };
    if applied.status != "True" {
        match reason_of_refusal(&applied.message) {
            Some(SUSPENDED) => {}
            Some(reason) => {
                draft.find(Stalled, reason, &applied.message);
            }
            None if crate::rollout::holds_back(binding) => {}
            None => {
                let verdict = draft.after(OVERDUE, Some(applied.last_transition_time.0));
                draft.find(verdict, "NotApplied", &applied.message);
            }
        }
    }
    let is_diagnosed = Ailment::from_reason(&healthy.reason).is_some();
    let is_unhealthy = |copy: &CopyState| copy.applied && copy.health != Health::Healthy;
    if is_diagnosed || matches!(healthy.reason.as_str(), "ClusterNotReady" | "ScriptFailed") {
        draft.find(Stalled, &healthy.reason, &healthy.message);
    } else if healthy.status != "True" {
        let verdict = match draft.told.copies.iter().any(is_unhealthy) {
            true => draft.after(UNDER_WAY, Some(healthy.last_transition_time.0)),
            false => Progressing,
        };
        draft.find(verdict, "Unhealthy", &healthy.message);
    }
}
