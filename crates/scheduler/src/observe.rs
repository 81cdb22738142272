//! Gathers a decision's inputs from a view. A read is a subscription, so it reads only what counts.

mod copies;
mod left_data;
mod reservations;
mod workloads;

use std::sync::Arc;

use flotilla_api::{Cluster, Placement, ResourceBinding, Revision, Strategy, TaintEffect};
use flotilla_interpreter::{Interpreter, completions, mounts_claim, runs_again_when_recreated};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use k8s_openapi::api::core::v1::Namespace;

pub(crate) use self::reservations::ReservationCache;
use crate::inputs::{Inputs, TemplateFacts};
use crate::notes::after;
use crate::{Outcome, decide, filter, index, spec, taints};

/// A binding that depends on room is not woken when another's reservation ends, so it looks this often.
const RESERVATION_POLL_SECONDS: i64 = 5;

/// Decides about a binding, which need not be stored, in the state that the view shows.
pub fn schedule(view: View<'_>, binding: Arc<ResourceBinding>) -> Result<Outcome, Unknown> {
    schedule_with(view, binding, &ReservationCache::default())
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
    let mut inputs = observe(view, binding, clusters)?;
    // The workloads there are asked the same question.
    inputs.workloads_in.retain(|name| name != supposed.name());
    Ok(decide(&inputs))
}

/// Decides without capacity first. Most decisions need none, and no heartbeat wakes those.
pub(crate) fn schedule_with(
    view: View<'_>,
    binding: Arc<ResourceBinding>,
    reservations: &ReservationCache,
) -> Result<Outcome, Unknown> {
    let mut inputs = observe(view, binding, view.spec().list("")?)?;
    let outcome = decide(&inputs);
    if !outcome.used_capacity {
        return Ok(outcome);
    }
    inputs.clusters = view.list("")?;
    inputs.reservations = reservations.read(view, &inputs.clusters)?;
    let mut outcome = decide(&inputs);
    if !inputs.reservations.is_empty() {
        let poll = after(view.now(), RESERVATION_POLL_SECONDS);
        outcome.recheck = outcome.recheck.into_iter().chain(poll).min();
    }
    Ok(outcome)
}

fn observe(
    view: View<'_>,
    binding: Arc<ResourceBinding>,
    clusters: Vec<Arc<Cluster>>,
) -> Result<Inputs, Unknown> {
    let (spec, resource) = (&binding.spec, &binding.spec.resource);
    let rules = || lookup::rules(view, &resource.api_version, &resource.kind);
    let mut inputs = Inputs {
        peers: peers(view, &binding)?,
        former_shares: left_data::former_shares(view, &binding, &clusters)?,
        now: view.now(),
        ..Inputs::default()
    };
    if !resource.namespace.is_empty() && clusters.iter().any(|it| filter::limits_namespaces(it)) {
        let found = view.spec().get::<Namespace>("", &resource.namespace)?;
        inputs.namespace_labels = found.map(|it| it.metadata.labels.clone().unwrap_or_default());
    }

    let id = resource.id();
    let follows_health =
        runs_again_when_recreated(&id) || spec::application_failover(spec).is_some();
    if follows_health && spec.extensions().rollout.is_some() {
        // Subscribes to the binding's status, which says whether a failing copy is a canary.
        lookup::bindings(view, &id)?;
    }
    let may_move =
        follows_health || may_move(&binding, &clusters) || !inputs.former_shares.is_empty();
    if may_move || binding.decision().is_none() {
        let view = if follows_health { view } else { view.spec() };
        let works = lookup::works(view, &id)?;
        if may_move || !works.is_empty() {
            let interpreter = Interpreter::new(rules()?);
            inputs.template = template_facts(view, &binding, &interpreter)?;
            let reports = (works.iter()).map(|work| copies::report(&binding, work, &interpreter));
            inputs.copies = reports.flatten().collect();
        }
    }
    copies::mark_refused_dependencies(view, &binding, &mut inputs.copies)?;

    let divides = |placement: &Placement| placement.strategy() != Strategy::Duplicated;
    let follows = |placement: &Placement| spec.is_companion() && placement.chooses();
    if (spec.placement.as_ref()).is_some_and(|it| divides(it) || follows(it)) {
        let rules = rules()?;
        inputs.template.is_custom = rules.definition.is_some();
        inputs.template.cannot_idle = !Interpreter::new(rules).can_idle();
    }
    (inputs.binding, inputs.clusters) = (binding, clusters);
    inputs.workloads_in = workloads::clusters(view, &inputs)?;
    Ok(inputs)
}

/// Whether an eviction or a failback is possible or under way.
fn may_move(binding: &ResourceBinding, clusters: &[Arc<Cluster>]) -> bool {
    let spec = &binding.spec;
    let may_evict = |cluster: &Arc<Cluster>| {
        let is_tainted = (cluster.spec.taints.iter()).any(|it| it.effect == TaintEffect::NoExecute);
        let is_in_trouble = is_tainted || (spec.failover.is_some() && !cluster.is_ready());
        // A copy may be held in a cluster that is a target no more.
        (is_in_trouble && spec.places_in(cluster.name()))
            || (spec::has_cluster_failover(spec) && taints::is_down(cluster))
    };
    !spec.graceful_eviction_tasks.is_empty()
        || (spec.placement.as_ref()).is_some_and(|it| !it.cluster_affinities.is_empty())
        || (binding.decision()).is_some_and(|it| !it.avoided.is_empty() || !it.unbraked.is_empty())
        || clusters.iter().any(may_evict)
}

fn peers(view: View<'_>, binding: &ResourceBinding) -> Result<Vec<Arc<ResourceBinding>>, Unknown> {
    let (view, namespace) = (view.spec(), &binding.spec.resource.namespace);
    let groups = binding.spec.workload_affinity_groups.iter();
    let groups = groups.flat_map(|it| [&it.affinity_group, &it.anti_affinity_group]);
    let mut peers = Vec::new();
    for group in groups.filter(|it| !it.is_empty()) {
        peers.extend(view.by_index::<ResourceBinding>(index::Group { namespace, group })?);
    }
    peers.retain(|peer| peer.metadata.name != binding.metadata.name);
    Ok(peers)
}

fn template_facts(
    view: View<'_>,
    binding: &ResourceBinding,
    interpreter: &Interpreter,
) -> Result<TemplateFacts, Unknown> {
    let (id, uid) = (binding.spec.resource.id(), &binding.spec.resource.uid);
    let template = lookup::template(view, &id)?.present();
    let Some(template) = template.filter(|it| uid.is_empty() || it.uid() == uid) else {
        return Ok(TemplateFacts::default());
    };
    let mut template = template.value()?;
    let mut facts = TemplateFacts {
        is_finished: interpreter.is_finished(&template),
        mounts_claim: mounts_claim(&template),
        completions: completions(&template),
        ..TemplateFacts::default()
    };
    if spec::application_failover(&binding.spec).is_some() {
        // Scaling is no new revision. Where the count cannot be taken out, it is left in.
        interpreter.revise_replicas(&mut template, 0).ok();
        facts.revision = Some(Revision::of(&template).content);
    }
    Ok(facts)
}
