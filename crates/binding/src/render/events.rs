//! The events that a write to a Work records on it, its binding and its template.

use flotilla_api::{Reason, ResourceBinding, Work, keys};
use flotilla_runtime::Event;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AppliedOverride {
    policy_name: String,
}

/// A Namespace has no binding, and that it goes to every cluster is no news.
pub(crate) fn of(
    binding: Option<&ResourceBinding>,
    before: Option<&Work>,
    after: &Work,
) -> Vec<Event> {
    let (Some(binding), Some(cluster)) = (binding, after.cluster()) else {
        return Vec::new();
    };
    let mut events = Vec::new();
    let on_template = |reason, message: String| Event::on_template_of(binding, reason, message);
    for (key, kind) in [
        (keys::APPLIED_CLUSTER_OVERRIDES, "ClusterOverridePolicy"),
        (keys::APPLIED_OVERRIDES, "OverridePolicy"),
    ] {
        let now = annotation(after, key);
        if let Some(listed) = now.filter(|_| now != before.and_then(|it| annotation(it, key))) {
            let rules: Vec<AppliedOverride> = serde_json::from_str(listed).unwrap_or_default();
            let mut names: Vec<_> = rules.into_iter().map(|it| it.policy_name).collect();
            names.dedup();
            let message = format!("{kind} {} applies in cluster {cluster}", names.join(", "));
            events.push(on_template(Reason::ApplyOverridePolicySucceed, message));
        }
    }
    if before.is_none_or(|before| before.spec.workload != after.spec.workload) {
        let message = "its manifests are written to its Works";
        events.extend(Event::on_both(binding, Reason::SyncWorkSucceed, message));
    }
    let is_suspended = after.spec.suspend_dispatching;
    if is_suspended != before.is_some_and(|it| it.spec.suspend_dispatching) {
        // Scripts written for Karmada tell the two apart by these words.
        let (for_the_work, state) = match is_suspended {
            true => ("Work dispatching is in a suspended state.", "suspended"),
            false => ("Work is being dispatched to member clusters.", "resumed"),
        };
        let message = format!("dispatching to cluster {cluster} is {state}");
        events.push(Event::on(after, Reason::WorkDispatching, for_the_work));
        events.push(on_template(Reason::WorkDispatching, message));
    }
    events
}

fn annotation<'a>(work: &'a Work, key: &str) -> Option<&'a String> {
    work.metadata.annotations.as_ref()?.get(key)
}
