//! Eviction tasks: they tell how an evicted copy is to go, and carry its state to the next.

use std::collections::BTreeMap;

use flotilla_api::{
    EvictionTask, PurgeMode, Reason, StatePreservation, TargetCluster, Time, selector,
};
use serde_json::Value;

use super::eviction::{Cause, Eviction};
use crate::context::Context;
use crate::spec::{self, Handover};

/// The API's bound on a task's message.
const MESSAGE_BYTES: usize = 1024;

/// The tasks that go with these targets. `failed_back` are the clusters that a failback leaves.
pub(crate) fn for_targets(
    cx: &Context,
    evictions: &[Eviction],
    failed_back: &[usize],
    targets: &[TargetCluster],
) -> Vec<EvictionTask> {
    let has_work = |cluster: &str| cx.inputs.copies.contains_key(cluster);
    let goes_on = |task: &EvictionTask| {
        let cluster = task.from_cluster.as_str();
        if targets.iter().any(|target| target.name == cluster) {
            return spec::is_evicted_by_another(cx.spec, cluster);
        }
        let has_state_to_hand_over = !task.preserved_label_state.is_empty()
            && !targets.iter().all(|target| has_work(&target.name));
        has_work(cluster) || has_state_to_hand_over
    };
    let mut new: Vec<_> = (evictions.iter().filter_map(|it| of_eviction(cx, it))).collect();
    if let Some(handover) = spec::handover(cx.spec) {
        let is_evicted = |cluster: usize| evictions.iter().any(|it| it.cluster == cluster);
        let left = failed_back.iter().filter(|cluster| !is_evicted(**cluster));
        let origin = || (Reason::Failback, spec::FAILBACK);
        new.extend(left.map(|it| task(cx, *it, origin(), "left by failback", handover)));
    }
    let mut tasks = cx.spec.graceful_eviction_tasks.clone();
    tasks.retain(|old| new.iter().all(|it| it.from_cluster != old.from_cluster));
    tasks.extend(new);
    tasks.retain(goes_on);
    for task in &mut tasks {
        (task.creation_timestamp).get_or_insert(Time(cx.this_second()));
    }
    tasks
}

/// `None` where an ordinary move will do.
fn of_eviction(cx: &Context, Eviction { cluster, cause }: &Eviction) -> Option<EvictionTask> {
    let task = |origin, why: &str, handover| task(cx, *cluster, origin, why, handover);
    if *cause == Cause::Application {
        let policy = spec::application_failover(cx.spec)?;
        let producer = match cx.spec.resource.namespace.as_str() {
            "" => spec::CLUSTER_APPLICATION_FAILOVER,
            _ => spec::APPLICATION_FAILOVER,
        };
        let origin = (Reason::ApplicationFailure, producer);
        let state = policy.state_preservation.as_ref();
        let handover = (policy.purge_mode.canonical(), state);
        return Some(EvictionTask {
            grace_period_seconds: policy.grace_period(),
            ..task(origin, &cause.to_string(), handover)
        });
    }
    let origin = (Reason::TaintUntolerated, spec::TAINT_MANAGER);
    // Draining a sound cluster is no emergency.
    if cx.clusters[*cluster].is_draining() && cx.clusters[*cluster].is_ready() {
        return Some(task(origin, "drained", spec::handover(cx.spec)?));
    }
    let handover = match (cx.spec.failover.as_ref()).and_then(|it| it.cluster.as_ref()) {
        Some(it) => (it.purge_mode.canonical(), it.state_preservation.as_ref()),
        None => (PurgeMode::Gracefully, None),
    };
    Some(task(origin, &cause.to_string(), handover))
}

fn task(
    cx: &Context,
    cluster: usize,
    (reason, producer): (Reason, &str),
    why: &str,
    (mode, preservation): Handover<'_>,
) -> EvictionTask {
    let status = cx.copy(cluster).and_then(|copy| copy.status.as_ref());
    let (preserved_label_state, losses) = preserve(preservation, status.unwrap_or(&Value::Null));
    let mut message = format!("{}: {why}{}", cx.name(cluster), losses.concat());
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    EvictionTask {
        from_cluster: cx.name(cluster).to_owned(),
        reason: reason.to_string(),
        producer: producer.to_owned(),
        purge_mode: Some(mode),
        replicas: cx.shares[cluster].filter(|share| *share > 0),
        message,
        suppress_deletion: (mode == PurgeMode::Never).then_some(true),
        preserved_label_state,
        clusters_before_failover: cx.targets.iter().map(|it| it.0.to_owned()).collect(),
        ..EvictionTask::default()
    }
}

/// The labels to hand over, and a remark on each that cannot be: lost state never stops a failover.
fn preserve(
    preservation: Option<&StatePreservation>,
    status: &Value,
) -> (BTreeMap<String, String>, Vec<String>) {
    let (mut labels, mut losses) = (BTreeMap::new(), Vec::new());
    for rule in preservation.iter().flat_map(|it| &it.rules) {
        let label = &rule.alias_label_name;
        match flotilla_interpreter::json_path(status, &rule.json_path) {
            Ok(value) if selector::is_label_value(&value) => {
                labels.insert(label.clone(), value);
            }
            Ok(_) => losses.push(format!(
                "; {label} is not preserved: its value is not a valid label value"
            )),
            Err(error) => losses.push(format!("; {label} is not preserved: {error}")),
        }
    }
    (labels, losses)
}
