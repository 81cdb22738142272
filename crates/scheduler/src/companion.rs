//! Keeps a policy's objects without replicas wherever its workloads are.
//!
//! Where the placement chooses among clusters, the workloads' choice is the object's. Otherwise the
//! object has every cluster that it can get, and a workload only adds those that it could not.

use flotilla_api::{Following, Placement, ResourceBinding, SpreadField};
use flotilla_interpreter::holds_data;
use flotilla_runtime::{Feed, Index, Unknown, View};

use crate::case::{Case, Waits};
use crate::eviction::{self, Cause, Eviction};
use crate::filter::{self, Standing, Survey};
use crate::index;
use crate::place::Placed;
use crate::{Inputs, Rejection};

/// The clusters with a workload of the binding's policy, among those for which that matters. Those
/// of its own namespace count, and for a cluster-scoped object those of all.
pub(crate) fn observe(view: View<'_>, inputs: &Inputs) -> Result<Vec<String>, Unknown> {
    let (binding, view) = (&inputs.binding, view.spec());
    let claim = binding.claim().filter(|_| binding.spec.is_companion());
    let Some((claim, placement)) = claim.zip(binding.spec.placement.as_ref()) else {
        return Ok(Vec::new());
    };
    let (policy, namespace) = (&claim.policy, &binding.spec.resource.namespace);
    let case = &Case::new(inputs, placement);
    let survey = filter::survey(case);
    let mut hosts = Vec::new();
    for index in (0..case.clusters.len()).filter(|it| is_in_doubt(case, &survey, *it)) {
        let cluster = case.name(index);
        let key = index::Workload {
            policy,
            namespace,
            cluster,
        };
        for feed in Feed::of::<ResourceBinding>() {
            if has_any(view, &feed, key)? {
                hosts.push(cluster.to_owned());
                break;
            }
        }
    }
    Ok(hosts)
}

/// Subscribes to one of the objects under an index key, or to the key if there is none. So the
/// other workloads of a large policy come and go without waking each of its objects.
fn has_any(view: View<'_>, feed: &Feed, key: impl Index) -> Result<bool, Unknown> {
    if let Some(first) = view.unwatched().objects_by_index(feed, key)?.first()
        && let Some(watched) = view.object(feed, first.namespace(), first.name())?
        && key.finds(&watched)
    {
        return Ok(true);
    }
    Ok(!view.objects_by_index(feed, key)?.is_empty())
}

/// Whether a workload in a cluster could change what the object does about it.
fn is_in_doubt(case: &Case, survey: &Survey, cluster: usize) -> bool {
    let mut terms = case.placement.cluster_affinities.iter();
    match survey.standings[cluster] {
        Standing::Out(Rejection::Affinity) => terms.any(|it| !it.overflow_affinities.is_empty()),
        Standing::Out(_) | Standing::Frozen(_) => true,
        Standing::Open => {
            case.placement.chooses()
                || case.previous.avoided.contains_key(case.name(cluster))
                || (case.spec.failover.as_ref()).is_some_and(|it| it.application.is_some())
        }
    }
}

/// The clusters in which the object is to be beside a workload, in ascending order.
pub(crate) fn hosts(case: &Case, survey: &Survey) -> Vec<usize> {
    let is_open_to_it = |cluster: &usize| {
        let is_shut = matches!(
            survey.standings[*cluster],
            Standing::Out(Rejection::NamespaceNotAdmitted | Rejection::Evicting)
        );
        !is_shut && case.inputs.binding.may_follow_into(case.clusters[*cluster])
    };
    let found = case
        .inputs
        .workloads_in
        .iter()
        .filter_map(|it| case.find(it));
    let mut hosts: Vec<usize> = found.filter(is_open_to_it).collect();
    hosts.sort_unstable();
    hosts
}

/// A placement that follows from the workloads' alone.
pub(crate) struct Followed {
    pub(crate) placed: Placed,
    pub(crate) evictions: Vec<Eviction>,
    pub(crate) record: Following,
}

/// `None` where the object is placed by itself.
pub(crate) fn follow(case: &Case, survey: &Survey) -> Option<Followed> {
    if !case.placement.chooses() || case.placement.validate().is_err() {
        return None;
    }
    let mut hosts = hosts(case, survey);
    if hosts.is_empty() && !starts_afresh(case) {
        // A workload that is being created again, or whose binding is, moves nothing.
        let before = case
            .previous
            .following
            .iter()
            .flat_map(|it| &it.workloads_in);
        let before = before.filter_map(|name| case.find(name));
        hosts.extend(before.filter(|it| survey.standings[*it] == Standing::Open));
    }
    let mut terms: Vec<usize> = hosts.iter().map(|it| term_of(case, *it)).collect();
    terms.sort_unstable();
    terms.dedup();
    let term = *terms.first()?;

    let mut evictions = eviction::due(case, survey, &mut Waits::default());
    let cause = |cluster| (evictions.iter().find(|it| it.cluster == cluster)).map(|it| &it.cause);
    let is_usable = |cluster: usize| !matches!(survey.standings[cluster], Standing::Out(_));
    let is_of_a_term = |cluster: usize| {
        case.placement.spread_constraints.is_empty()
            && terms.iter().any(|it| survey.terms[*it][cluster].is_some())
            && is_usable(cluster)
            && !matches!(cause(cluster), Some(Cause::Taint(_)))
    };
    let (mut shares, mut kept) = (Vec::new(), Vec::new());
    for cluster in 0..case.clusters.len() {
        if hosts.contains(&cluster) || is_of_a_term(cluster) {
            shares.push((cluster, 0));
        } else if is_usable(cluster) && cause(cluster).is_none() && stays_alone(case, cluster) {
            shares.push((cluster, 0));
            kept.push(case.name(cluster).to_owned());
        }
    }
    let is_scattered = terms.len() > 1 || hosts.len() > most_clusters(case.placement);
    // A second CronJob would run twice, and a second custom resource may be an empty database.
    let is_unique =
        case.inputs.template.is_custom || case.spec.resource.id().is("batch", "CronJob");
    if is_unique && (is_scattered || !kept.is_empty()) {
        return None;
    }
    let placed = Placed {
        term,
        shares,
        missing: 0,
    };
    evictions.retain(|it| placed.share(it.cluster).is_none());
    let workloads_in = hosts.iter().map(|it| case.name(*it).to_owned()).collect();
    Some(Followed {
        placed,
        evictions,
        record: Following { workloads_in, kept },
    })
}

/// The record of an object that is placed by itself. To have one says that it may yet be moved.
pub(crate) fn record_alone(case: &Case) -> Option<Following> {
    let may_move = case.previous.following.is_some() || case.targets.is_empty();
    let is_a_companion = case.spec.is_companion() && case.placement.chooses();
    (is_a_companion && (may_move || starts_afresh(case))).then(Following::default)
}

/// What the object has by itself, and the clusters of the workloads.
pub(crate) fn beside_workloads(
    case: &Case,
    survey: &Survey,
    own: Option<&Placed>,
) -> Option<Placed> {
    let hosts = hosts(case, survey);
    if hosts.is_empty() || case.placement.chooses() || case.placement.validate().is_err() {
        return None;
    }
    let mut shares = own.map(|it| it.shares.clone()).unwrap_or_default();
    shares.extend(hosts.into_iter().map(|cluster| (cluster, 0)));
    shares.sort_unstable();
    shares.dedup_by_key(|(cluster, _)| *cluster);
    Some(Placed {
        term: 0,
        shares,
        missing: 0,
    })
}

/// Whether it keeps a cluster that the workloads do not have. Data does, and so does an object whose
/// clusters were chosen without regard to them: nothing says that it is not needed there.
fn stays_alone(case: &Case, cluster: usize) -> bool {
    let was_kept = (case.previous.following.as_ref())
        .is_none_or(|it| it.kept.iter().any(|name| name == case.name(cluster)));
    case.shares[cluster].is_some()
        && !starts_afresh(case)
        && (was_kept || holds_data(&case.spec.resource.id()))
}

fn starts_afresh(case: &Case) -> bool {
    case.is_triggered() || (case.applied.is_some() && case.is_edited())
}

fn term_of(case: &Case, cluster: usize) -> usize {
    let mut terms = case.placement.cluster_affinities.iter();
    (terms.position(|term| term.matches(case.clusters[cluster]))).unwrap_or_default()
}

fn most_clusters(placement: &Placement) -> usize {
    let limits = (placement.spread_constraints.iter())
        .filter(|it| it.spread_by_label.is_empty() && it.max_groups > 0)
        .filter(|it| matches!(it.spread_by_field, None | Some(SpreadField::Cluster)));
    let least = limits
        .filter_map(|it| usize::try_from(it.max_groups).ok())
        .min();
    least.unwrap_or(usize::MAX)
}
