//! How long a workload stays away from a cluster that it left or had to pass over.

use std::collections::BTreeMap;

use flotilla_api::{Avoidance, Cluster, conditions, keys};
use jiff::Timestamp;

use crate::case::{Case, Waits, after};
use crate::eviction::{Cause, Eviction, is_down};
use crate::filter::{Standing, Survey, trouble};
use crate::place::Placed;
use crate::{Rejection, application};

/// The last decision's avoidances, brought up to date. Every list is in ascending order.
#[derive(Default)]
pub(crate) struct Absences {
    pub(crate) avoided: BTreeMap<String, Avoidance>,
    /// The clusters whose wait ends with this decision.
    pub(crate) ended: Vec<usize>,
    /// Those of them that the workload was evicted from.
    pub(crate) returning: Vec<usize>,
}

impl Absences {
    pub(crate) fn review(case: &Case, survey: &Survey) -> Self {
        let mut absences = Self::default();
        for (name, avoidance) in &case.previous.avoided {
            let Some(cluster) = case
                .find(name)
                .filter(|it| is_allowed(&survey.standings[*it]))
            else {
                continue;
            };
            if let Some(avoidance) = renewed(case, cluster, avoidance) {
                absences.avoided.insert(name.clone(), avoidance);
                continue;
            }
            absences.ended.push(cluster);
            if matches!(avoidance, Avoidance::Evicted { .. })
                && survey.standings[cluster] == Standing::Open
            {
                absences.returning.push(cluster);
            }
        }
        absences
    }

    pub(crate) fn barred(&self, case: &Case) -> Vec<(usize, Rejection)> {
        let bar = |(name, avoidance): (&String, &Avoidance)| {
            let failed = matches!(avoidance, Avoidance::Failed { .. });
            Some((
                case.find(name)?,
                if failed {
                    Rejection::FailedThere
                } else {
                    Rejection::AwaitingFailback
                },
            ))
        };
        self.avoided.iter().filter_map(bar).collect()
    }

    /// Takes note of a new placement: the clusters that it leaves, lacks, or had to use after all.
    pub(crate) fn record(
        &mut self,
        case: &Case,
        survey: &Survey,
        evictions: &[Eviction],
        placed: &Placed,
    ) {
        self.avoided.retain(|name, _| {
            case.find(name)
                .is_some_and(|it| placed.share(it) <= case.shares[it])
        });
        let clear_since =
            |cluster| is_clear(case, case.clusters[cluster]).then(|| this_second(case));
        for Eviction { cluster, cause } in evictions {
            let revision = case.inputs.template.revision.clone().unwrap_or_default();
            let avoidance = match cause {
                Cause::Application => Avoidance::Failed {
                    revision,
                    ran_elsewhere: false,
                },
                Cause::NotReady | Cause::Taint(_) => Avoidance::Evicted { clear_since: None },
            };
            self.avoided
                .insert(case.name(*cluster).to_owned(), avoidance);
        }
        for cluster in
            (0..case.clusters.len()).filter(|it| is_passed_over(case, survey, placed, *it))
        {
            let avoidance = Avoidance::PassedOver {
                clear_since: clear_since(cluster),
            };
            self.avoided
                .entry(case.name(cluster).to_owned())
                .or_insert(avoidance);
        }
    }

    /// A revision that is healthy somewhere is not to blame for having failed elsewhere.
    pub(crate) fn record_health(&mut self, case: &Case) {
        for avoidance in self.avoided.values_mut() {
            if let Avoidance::Failed { ran_elsewhere, .. } = avoidance {
                *ran_elsewhere |= application::is_healthy_anywhere(case);
            }
        }
    }

    pub(crate) fn explain<'a>(&self, case: &Case<'a>, waits: &mut Waits<'a>) {
        for (name, avoidance) in &self.avoided {
            let Some(cluster) = case.find(name) else {
                continue;
            };
            let note = match (avoidance, clear_since(avoidance)) {
                (Avoidance::Failed { .. }, _) => {
                    "the workload failed there, and returns with a new revision or a WorkloadRebalancer".to_owned()
                }
                (_, None) => continue,
                _ if !case.may_fail_back() => {
                    "usable again, but failback is off, so only a WorkloadRebalancer returns the workload".to_owned()
                }
                (_, Some(since)) => {
                    deadline(case, case.clusters[cluster], since).into_iter().for_each(|time| waits.until(time));
                    let seconds = case.spec.extensions().failback_after();
                    format!("failback waits until it has been Ready and untainted for {seconds} s")
                }
            };
            waits.note(case.name(cluster), note);
        }
    }
}

/// Whether the policy would still use the cluster, were it well.
fn is_allowed(standing: &Standing) -> bool {
    !matches!(
        standing,
        Standing::Out(Rejection::Terminating | Rejection::Affinity | Rejection::NoWeight)
    )
}

fn is_clear(case: &Case, cluster: &Cluster) -> bool {
    trouble(&case.placement.cluster_tolerations, cluster).is_none()
}

fn this_second(case: &Case) -> Timestamp {
    conditions::whole_seconds(case.inputs.now).0
}

fn clear_since(avoidance: &Avoidance) -> Option<Timestamp> {
    match avoidance {
        Avoidance::Evicted { clear_since } | Avoidance::PassedOver { clear_since } => *clear_since,
        Avoidance::Failed { .. } => None,
    }
}

/// The Ready condition also tells of a relapse that passed while the scheduler was not looking.
fn deadline(case: &Case, cluster: &Cluster, clear_since: Timestamp) -> Option<Timestamp> {
    let ready_since = conditions::find(cluster.conditions(), conditions::READY)?
        .last_transition_time
        .0;
    after(
        clear_since.max(ready_since),
        case.spec.extensions().failback_after().into(),
    )
}

/// `None` once the wait is over.
fn renewed(case: &Case, cluster: usize, avoidance: &Avoidance) -> Option<Avoidance> {
    // A workload that its data kept from leaving has nothing to fail back from.
    let copy = case.inputs.copies.get(case.name(cluster));
    let has_stayed = copy.is_some_and(|it| it.is_held_for_data);
    let cluster = case.clusters[cluster];
    let since =
        is_clear(case, cluster).then(|| clear_since(avoidance).unwrap_or(this_second(case)));
    let has_waited =
        |since| deadline(case, cluster, since).is_some_and(|end| end <= case.inputs.now);
    let is_due = |since| case.may_fail_back() && has_waited(since);
    let is_over = since.is_some_and(|since| has_stayed || case.is_triggered() || is_due(since));
    match avoidance {
        Avoidance::Evicted { .. } => {
            (!is_over).then_some(Avoidance::Evicted { clear_since: since })
        }
        Avoidance::PassedOver { .. } => {
            let is_overruled = since.is_some() && case.is_edited();
            (!is_over && !is_overruled).then_some(Avoidance::PassedOver { clear_since: since })
        }
        Avoidance::Failed { revision, .. } => {
            let is_watched = case
                .spec
                .failover
                .as_ref()
                .is_some_and(|it| it.application.is_some());
            let is_same = case
                .inputs
                .template
                .revision
                .as_ref()
                .is_none_or(|now| now == revision);
            (is_watched && is_same && !case.is_triggered()).then(|| avoidance.clone())
        }
    }
}

/// Whether replicas would move to this cluster the moment that it could take them. A cluster that
/// is only just joining has not been passed over: it gets its share at once.
fn is_passed_over(case: &Case, survey: &Survey, placed: &Placed, cluster: usize) -> bool {
    let is_in = |term: &Vec<Option<usize>>| term[cluster].is_some();
    let is_preferred =
        || survey.terms[..placed.term].iter().any(is_in) && !is_in(&survey.terms[placed.term]);
    match survey.standings[cluster].rejection() {
        None => is_preferred(),
        Some(Rejection::NotReady | Rejection::Taint(_)) if !is_joining(case.clusters[cluster]) => {
            is_preferred() || (case.shape.is_static() && is_in(&survey.terms[placed.term]))
        }
        Some(_) => false,
    }
}

/// Not probed yet, or Ready with only the taint that says otherwise still to be removed.
fn is_joining(cluster: &Cluster) -> bool {
    let mut taints = cluster.spec.taints.iter();
    !is_down(cluster)
        && taints.all(|taint| {
            [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE].contains(&taint.key.as_str())
        })
}
