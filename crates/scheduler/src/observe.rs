//! Gathers a decision's inputs from a view. A read is a subscription, so it reads only what counts.

use std::collections::HashMap;
use std::sync::Arc;

use flotilla_api::{
    Cluster, Health, Hold, Placement, ResourceBinding, Revision, Role, Strategy, TaintEffect, Uid,
    Work, conditions, keys, names,
};
use flotilla_interpreter::{Interpreter, completions, mounts_claim, runs_again_when_recreated};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Typed, Unknown, View};
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use serde_json::json;

use crate::case::after;
use crate::index;
use crate::reservation::{LONGEST_SECONDS, Promise};
use crate::{
    CopyReport, CopyState, Inputs, Outcome, Reservations, TemplateFacts, companion, decide,
    dependencies, filter, resumption,
};

/// How often a binding that depends on capacity looks whether reservations have ended.
const RESERVATION_POLL_SECONDS: i64 = 5;
/// The reason of a Work's `Applied=False` when the member refused the manifest.
const APPLY_FAILED: &str = "AppliedFailed";

/// Whether this scheduler decides about a binding.
pub fn is_ours(binding: &ResourceBinding) -> bool {
    let (meta, spec) = (&binding.metadata, &binding.spec);
    let managed_by = meta
        .labels
        .as_ref()
        .and_then(|labels| labels.get(keys::BINDING_MANAGED_BY));
    let is_released = binding.claim().is_none()
        && managed_by.is_none_or(String::is_empty)
        && spec.required_by.is_empty();
    meta.deletion_timestamp.is_none()
        && spec.placement.is_some()
        && spec.resource.namespace == meta.namespace.as_deref().unwrap_or_default()
        && spec.scheduler() == names::DEFAULT_SCHEDULER
        && !spec
            .suspension
            .as_ref()
            .is_some_and(|suspension| suspension.scheduling)
        && !is_released
}

/// Decides about a binding, which need not be stored, in the state that the view shows.
pub fn schedule(view: View<'_>, binding: Arc<ResourceBinding>) -> Result<Outcome, Unknown> {
    schedule_with(view, binding, &Promises::default())
}

/// Like [`schedule`], were one of the Clusters as given.
pub fn schedule_supposing(
    view: View<'_>,
    binding: Arc<ResourceBinding>,
    supposed: &Arc<Cluster>,
) -> Result<Outcome, Unknown> {
    let mut clusters: Vec<Arc<Cluster>> = view.list("")?;
    clusters.retain(|cluster| cluster.name() != supposed.name());
    clusters.push(supposed.clone());
    let mut inputs = observe_among(view, binding, clusters)?;
    // The workloads there are asked the same question.
    inputs.workloads_in.retain(|name| name != supposed.name());
    Ok(decide(&inputs))
}

/// Decides without capacity first. Most decisions need none, and no heartbeat wakes those.
pub(crate) fn schedule_with(
    view: View<'_>,
    binding: Arc<ResourceBinding>,
    promises: &Promises,
) -> Result<Outcome, Unknown> {
    let mut inputs = observe(view, binding)?;
    let outcome = decide(&inputs);
    if !outcome.used_capacity {
        return Ok(outcome);
    }
    inputs.clusters = view.list("")?;
    inputs.reservations = promises.reservations(view, &inputs.clusters)?;
    let mut outcome = decide(&inputs);
    if !inputs.reservations.is_empty() {
        outcome.recheck = outcome
            .recheck
            .into_iter()
            .chain(after(view.now(), RESERVATION_POLL_SECONDS))
            .min();
    }
    Ok(outcome)
}

fn observe(view: View<'_>, binding: Arc<ResourceBinding>) -> Result<Inputs, Unknown> {
    observe_among(view, binding, view.spec().list("")?)
}

fn observe_among(
    view: View<'_>,
    binding: Arc<ResourceBinding>,
    clusters: Vec<Arc<Cluster>>,
) -> Result<Inputs, Unknown> {
    let namespace = &binding.spec.resource.namespace;
    let mut inputs = Inputs {
        peers: peers(view, &binding)?,
        former_shares: resumption::former_shares(view, &binding)?,
        now: view.now(),
        ..Inputs::default()
    };
    if !namespace.is_empty()
        && clusters
            .iter()
            .any(|cluster| filter::limits_namespaces(cluster))
    {
        let found = view.spec().get::<Namespace>("", namespace)?;
        inputs.namespace_labels =
            found.map(|namespace| namespace.metadata.labels.clone().unwrap_or_default());
    }
    let spec = &binding.spec;
    let follows_health = runs_again_when_recreated(&spec.resource.id())
        || spec
            .failover
            .as_ref()
            .is_some_and(|failover| failover.application.is_some());
    if follows_health && spec.extensions().rollout.is_some() {
        // Its status says whether a copy's trouble is a rollout's to judge.
        lookup::bindings(view, &spec.resource.id())?;
    }
    let may_move =
        follows_health || may_move(&binding, &clusters) || !inputs.former_shares.is_empty();
    if may_move || binding.decision().is_none() {
        let view = if follows_health { view } else { view.spec() };
        let works = lookup::works(view, &spec.resource.id())?;
        if may_move || !works.is_empty() {
            let interpreter = Interpreter::new(lookup::rules(
                view,
                &spec.resource.api_version,
                &spec.resource.kind,
            )?);
            inputs.template = template_facts(view, &binding, &interpreter)?;
            let report = |work: &Arc<Work>| {
                Some((
                    work.cluster()?.to_owned(),
                    copy_report(&binding, work, &interpreter)?,
                ))
            };
            inputs.copies = works.iter().filter_map(report).collect();
        }
    }
    dependencies::mark_refusals(view, &binding, &mut inputs.copies)?;
    let divides = |placement: &Placement| placement.strategy() != Strategy::Duplicated;
    let follows = |placement: &Placement| spec.is_companion() && placement.chooses();
    if (spec.placement.as_ref()).is_some_and(|it| divides(it) || follows(it)) {
        let rules = lookup::rules(view, &spec.resource.api_version, &spec.resource.kind)?;
        inputs.template.is_custom = rules.definition.is_some();
        inputs.template.cannot_idle = !Interpreter::new(rules).can_idle();
    }
    (inputs.binding, inputs.clusters) = (binding, clusters);
    inputs.workloads_in = companion::observe(view, &inputs)?;
    Ok(inputs)
}

/// Whether an eviction or a failback is possible or under way.
fn may_move(binding: &ResourceBinding, clusters: &[Arc<Cluster>]) -> bool {
    let spec = &binding.spec;
    let evicts = |cluster: &Arc<Cluster>| {
        let is_in_trouble = cluster
            .spec
            .taints
            .iter()
            .any(|taint| taint.effect == TaintEffect::NoExecute)
            || (spec.failover.is_some() && !cluster.is_ready());
        is_in_trouble
            && spec
                .clusters
                .iter()
                .any(|target| target.name == cluster.name())
    };
    !spec.graceful_eviction_tasks.is_empty()
        || spec
            .placement
            .as_ref()
            .is_some_and(|placement| !placement.cluster_affinities.is_empty())
        || binding
            .decision()
            .is_some_and(|last| !last.avoided.is_empty() || !last.unbraked.is_empty())
        || clusters.iter().any(evicts)
}

fn peers(view: View<'_>, binding: &ResourceBinding) -> Result<Vec<Arc<ResourceBinding>>, Unknown> {
    let namespace = &binding.spec.resource.namespace;
    let groups = binding.spec.workload_affinity_groups.iter();
    let mut peers = Vec::new();
    for group in groups
        .flat_map(|it| [&it.affinity_group, &it.anti_affinity_group])
        .filter(|it| !it.is_empty())
    {
        peers.extend(
            view.spec()
                .by_index::<ResourceBinding>(index::Group { namespace, group })?,
        );
    }
    peers.retain(|peer| peer.metadata.name != binding.metadata.name);
    Ok(peers)
}

fn template_facts(
    view: View<'_>,
    binding: &ResourceBinding,
    interpreter: &Interpreter,
) -> Result<TemplateFacts, Unknown> {
    let resource = &binding.spec.resource;
    let template = lookup::template(view, &resource.id())?.present();
    let Some(template) = template.filter(|it| resource.uid.is_empty() || *it.uid() == resource.uid)
    else {
        return Ok(TemplateFacts::default());
    };
    let mut template = template.value()?;
    let mut facts = TemplateFacts {
        is_finished: interpreter.is_finished(&template),
        mounts_claim: mounts_claim(&template),
        completions: completions(&template),
        ..TemplateFacts::default()
    };
    if binding
        .spec
        .failover
        .as_ref()
        .is_some_and(|failover| failover.application.is_some())
    {
        // Scaling is no new revision. Where the count cannot be taken out, it is left in.
        interpreter.revise_replicas(&mut template, 0).ok();
        facts.revision = Some(Revision::of(&template).content);
    }
    Ok(facts)
}

/// `None` for the Work of an earlier template of this name, unless it is there to be adopted.
fn copy_report(
    binding: &ResourceBinding,
    work: &Work,
    interpreter: &Interpreter,
) -> Option<CopyReport> {
    let (origin, removal, uid) = (work.origin()?, work.removal(), &binding.spec.resource.uid);
    let awaits_successor = removal
        .as_ref()
        .is_some_and(|removal| removal.hold == Some(Hold::Successor));
    if !uid.is_empty() && origin.template.uid != *uid && !awaits_successor {
        return None;
    }
    let is_staying =
        work.metadata.deletion_timestamp.is_none() && (removal.is_none() || awaits_successor);
    let reflected = work
        .status
        .as_ref()
        .and_then(|status| status.manifest_statuses.first());
    Some(CopyReport {
        state: copy_state(binding, work, interpreter).unwrap_or_default(),
        inheritable: (is_staying && origin.role == Role::Placed)
            .then(|| origin.share.map_or(0, |it| it.replicas)),
        is_held_for_data: removal.is_some_and(|it| it.hold == Some(Hold::Data)),
        completions: work.spec.workload.manifests.first().and_then(completions),
        status: reflected.and_then(|reflected| reflected.status.clone()),
    })
}

fn copy_state(
    binding: &ResourceBinding,
    work: &Work,
    interpreter: &Interpreter,
) -> Option<CopyState> {
    let (origin, report, status) = (work.origin()?, work.report()?, work.status.as_ref()?);
    let reflected = status
        .manifest_statuses
        .first()
        .filter(|_| report.template_uid == origin.template.uid);
    let member_status = reflected.and_then(|reflected| reflected.status.as_ref());
    if member_status.is_some_and(|status| interpreter.is_finished(&json!({"status": status}))) {
        return Some(CopyState::Finished);
    }
    let is_current = Some(report.observed_generation) == work.metadata.generation
        && (origin.staged.is_some()
            || binding
                .revision()
                .is_none_or(|revision| revision.content == origin.template.revision.content));
    if !is_current || work.spec.suspend_dispatching {
        return None;
    }
    let applied = conditions::find(&status.conditions, conditions::APPLIED)?;
    // Evicting a canary would leave its stage empty, and let a bad revision through to the next.
    let is_on_trial =
        (binding.rollout().zip(origin.staged.as_ref())).is_some_and(|(rollout, staged)| {
            rollout.phase.is_under_way() && staged.revision == rollout.revision
        });
    let failing = if is_on_trial {
        CopyState::RollingOut
    } else {
        CopyState::Failing
    };
    if applied.status != "True" {
        return (applied.reason == APPLY_FAILED).then_some(failing);
    }
    // A rollout's deadline is for a copy that has something to lose.
    let has_served = |status: &serde_json::Value| {
        let is_some = |count| status[count].as_i64().is_some_and(|count| count > 0);
        report.proven_replicas.is_some()
            || is_some("availableReplicas")
            || is_some("numberAvailable")
    };
    match reflected?.health {
        Health::Healthy => Some(CopyState::Healthy),
        Health::Unhealthy
            if member_status.is_some_and(|it| has_served(it) && interpreter.is_rolling_out(it)) =>
        {
            Some(CopyState::RollingOut)
        }
        Health::Unhealthy => Some(failing),
        Health::Unknown => None,
    }
}

/// The promises of the bindings that grew lately, by UID, each with the resource version that it
/// was read from. It only saves decoding every binding of a burst again for each decision.
#[derive(Default)]
pub(crate) struct Promises(Mutex<HashMap<Uid, (String, Arc<Promise>)>>);

impl Promises {
    /// Subscribes to no binding: in a burst, each placement would wake all that wait for room.
    fn reservations(
        &self,
        view: View<'_>,
        clusters: &[Arc<Cluster>],
    ) -> Result<Reservations, Unknown> {
        let now = view.now();
        let minutes =
            (now.as_second() - LONGEST_SECONDS).div_euclid(60)..=now.as_second().div_euclid(60) + 1;
        let mut grown = Vec::new();
        for kind in ResourceBinding::kinds() {
            for minute in minutes.clone() {
                grown.extend(
                    view.unwatched()
                        .objects_by_index(&Feed::hub(kind), index::Grown { minute })?,
                );
            }
        }
        let mut known = self.0.lock();
        let mut earlier = std::mem::take(&mut *known);
        let mut promises = Vec::new();
        for object in &grown {
            let version = object.resource_version();
            let entry = match earlier
                .remove(object.uid())
                .filter(|(read_at, _)| read_at == version)
            {
                Some(entry) => entry,
                None => (
                    version.to_owned(),
                    Arc::new(Promise::of(&*object.typed::<ResourceBinding>()?)),
                ),
            };
            promises.push(Arc::clone(&entry.1));
            known.insert(object.uid().clone(), entry);
        }
        Ok(Reservations::gather(
            promises.iter().map(|promise| &**promise),
            clusters,
            now,
        ))
    }
}
