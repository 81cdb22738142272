//! Eviction tasks: they tell how an evicted copy is to go, and carry its state to the next.

use std::collections::BTreeMap;

use flotilla_api::{
    BindingSpec, EvictionTask, PurgeMode, StatePreservation, TargetCluster, conditions, selector,
};
use serde_json::Value;

use crate::case::Case;
use crate::eviction::{Cause, Eviction};

const TAINT_MANAGER: &str = "TaintManager";
const APPLICATION_FAILOVER: &str = "resource-binding-application-failover-controller";
const CLUSTER_APPLICATION_FAILOVER: &str =
    "cluster-resource-binding-application-failover-controller";
const FAILBACK: &str = "flotilla-failback";
/// The API's bound on a task's message.
const MESSAGE_BYTES: usize = 1024;

/// Whether a person or another tool has asked for the workload to leave a cluster. The scheduler's
/// own tasks bar nothing: failback decides when their clusters may be used again.
pub(crate) fn is_evicted_by_another(spec: &BindingSpec, cluster: &str) -> bool {
    let ours = [
        TAINT_MANAGER,
        APPLICATION_FAILOVER,
        CLUSTER_APPLICATION_FAILOVER,
        FAILBACK,
    ];
    let mut tasks = spec.graceful_eviction_tasks.iter();
    tasks.any(|task| task.from_cluster == cluster && !ours.contains(&task.producer.as_str()))
}

/// How a copy goes, and what the next one is told.
pub(crate) type Handover<'a> = (PurgeMode, Option<&'a StatePreservation>);

/// What the policy's failover asks of a failback too: never two copies at once, or state carried
/// along. `None` if an ordinary move will do.
pub(crate) fn handover(spec: &BindingSpec) -> Option<Handover<'_>> {
    let failover = spec.failover.as_ref()?;
    let cluster =
        (failover.cluster.iter()).map(|it| (it.purge_mode, it.state_preservation.as_ref()));
    let application =
        (failover.application.iter()).map(|it| (it.purge_mode, it.state_preservation.as_ref()));
    cluster
        .chain(application)
        .find_map(|(mode, state)| match mode.canonical() {
            PurgeMode::Directly => Some((PurgeMode::Directly, state)),
            _ => state.is_some().then_some((PurgeMode::Gracefully, state)),
        })
}

/// The tasks that go with these targets. `failed_back` are the clusters that a failback leaves.
pub(crate) fn after(
    case: &Case,
    evictions: &[Eviction],
    failed_back: &[usize],
    targets: &[TargetCluster],
) -> Vec<EvictionTask> {
    let has_work = |cluster: &str| case.inputs.copies.contains_key(cluster);
    let goes_on = |task: &EvictionTask| {
        let cluster = task.from_cluster.as_str();
        if targets.iter().any(|target| target.name == cluster) {
            return is_evicted_by_another(case.spec, cluster);
        }
        let has_state_to_hand_over = !task.preserved_label_state.is_empty()
            && !targets.iter().all(|target| has_work(&target.name));
        has_work(cluster) || has_state_to_hand_over
    };
    let mut new: Vec<_> = (evictions.iter())
        .filter_map(|it| of_eviction_or_drain(case, it))
        .collect();
    if let Some(handover) = handover(case.spec) {
        let is_evicted = |cluster: usize| evictions.iter().any(|it| it.cluster == cluster);
        let left = failed_back.iter().filter(|cluster| !is_evicted(**cluster));
        new.extend(left.map(|cluster| EvictionTask {
            reason: EvictionTask::FAILBACK.to_owned(),
            producer: FAILBACK.to_owned(),
            ..task(case, *cluster, "left by failback", handover)
        }));
    }
    let is_renewed =
        |task: &&EvictionTask| new.iter().any(|it| it.from_cluster == task.from_cluster);
    let old = case
        .spec
        .graceful_eviction_tasks
        .iter()
        .filter(|task| !is_renewed(task))
        .cloned();
    let mut tasks: Vec<_> = old.chain(new.iter().cloned()).filter(goes_on).collect();
    for task in &mut tasks {
        task.creation_timestamp
            .get_or_insert_with(|| conditions::whole_seconds(case.inputs.now));
    }
    tasks
}

/// Draining a sound cluster is no emergency, so it is an ordinary move, with no grace period.
fn of_eviction_or_drain(case: &Case, eviction: &Eviction) -> Option<EvictionTask> {
    let cluster = case.clusters[eviction.cluster];
    if !(cluster.is_draining() && cluster.is_ready()) || eviction.cause == Cause::Application {
        return Some(of_eviction(case, eviction));
    }
    Some(EvictionTask {
        reason: "TaintUntolerated".to_owned(),
        producer: TAINT_MANAGER.to_owned(),
        ..task(case, eviction.cluster, "drained", handover(case.spec)?)
    })
}

fn of_eviction(case: &Case, Eviction { cluster, cause }: &Eviction) -> EvictionTask {
    let failover = case.spec.failover.as_ref();
    let application = failover
        .and_then(|it| it.application.as_ref())
        .filter(|_| *cause == Cause::Application);
    let handover = match (application, failover.and_then(|it| it.cluster.as_ref())) {
        (Some(policy), _) => (
            policy.purge_mode.canonical(),
            policy.state_preservation.as_ref(),
        ),
        (None, Some(policy)) => (
            policy.purge_mode.canonical(),
            policy.state_preservation.as_ref(),
        ),
        (None, None) => (PurgeMode::Gracefully, None),
    };
    let (reason, producer) = match cause {
        Cause::NotReady | Cause::Taint(_) => ("TaintUntolerated", TAINT_MANAGER),
        Cause::Application if case.spec.resource.namespace.is_empty() => (
            EvictionTask::APPLICATION_FAILURE,
            CLUSTER_APPLICATION_FAILOVER,
        ),
        Cause::Application => (EvictionTask::APPLICATION_FAILURE, APPLICATION_FAILOVER),
    };
    EvictionTask {
        reason: reason.to_owned(),
        producer: producer.to_owned(),
        grace_period_seconds: application.and_then(|policy| policy.grace_period()),
        ..task(case, *cluster, &cause.to_string(), handover)
    }
}

/// A task that has yet to be given its reason and producer.
fn task(
    case: &Case,
    cluster: usize,
    cause: &str,
    (mode, preservation): Handover<'_>,
) -> EvictionTask {
    let name = case.name(cluster);
    let status = case
        .inputs
        .copies
        .get(name)
        .and_then(|copy| copy.status.as_ref());
    let (preserved_label_state, losses) = preserve(preservation, status.unwrap_or(&Value::Null));
    let mut message = format!("{name}: {cause}{}", losses.concat());
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    EvictionTask {
        from_cluster: name.to_owned(),
        purge_mode: Some(mode),
        replicas: case.shares[cluster].filter(|share| *share > 0),
        message,
        suppress_deletion: (mode == PurgeMode::Never).then_some(true),
        preserved_label_state,
        clusters_before_failover: case
            .targets
            .iter()
            .map(|(name, _)| (*name).to_owned())
            .collect(),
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
