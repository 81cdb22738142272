//! How long a workload stays away from a cluster that it left or had to pass over.

use std::collections::BTreeMap;

use flotilla_api::{Avoidance, Cluster, Hold, conditions, keys};
use jiff::Timestamp;

use super::application;
use super::eviction::{Cause, Eviction};
use crate::assignment::Assignment;
use crate::context::Context;
use crate::filter::{Eligibility, Filtered};
use crate::notes::{Notes, after};
use crate::rejection::Rejection;
use crate::{spec, taints};

/// The clusters that the workload stays away from. Every list is in ascending order.
#[derive(Default)]
pub(crate) struct Avoided {
    /// As the decision stores them.
    pub(crate) by_name: BTreeMap<String, Avoidance>,
    /// The clusters whose wait ends with this decision.
    pub(crate) ended: Vec<usize>,
    /// Those of them that the workload was evicted from.
    pub(crate) returning: Vec<usize>,
}

impl Avoided {
    /// Those of the last decision, brought up to date.
    pub(crate) fn review(cx: &Context, filtered: &Filtered) -> Self {
        let mut avoided = Self::default();
        for (name, avoidance) in &cx.previous.avoided {
            let cluster = cx.find(name);
            let Some(cluster) = cluster.filter(|it| is_allowed(&filtered.eligibility[*it])) else {
                continue;
            };
            if let Some(avoidance) = renewed(cx, cluster, avoidance) {
                avoided.by_name.insert(name.clone(), avoidance);
                continue;
            }
            avoided.ended.push(cluster);
            let was_evicted = matches!(avoidance, Avoidance::Evicted { .. });
            if was_evicted && filtered.eligibility[cluster] == Eligibility::Open {
                avoided.returning.push(cluster);
            }
        }
        avoided
    }

    pub(crate) fn clusters(&self, cx: &Context) -> Vec<usize> {
        self.by_name.keys().filter_map(|it| cx.find(it)).collect()
    }

    pub(crate) fn rejection(&self, cluster: &str) -> Option<Rejection> {
        Some(match self.by_name.get(cluster)? {
            Avoidance::Failed { .. } => Rejection::FailedThere,
            _ => Rejection::AwaitingFailback,
        })
    }

    /// Takes note of a new placement: the clusters that it leaves, lacks, or had to use after all.
    pub(crate) fn record(
        &mut self,
        cx: &Context,
        filtered: &Filtered,
        evictions: &[Eviction],
        placed: &Assignment,
    ) {
        let gains_nothing = |cluster| placed.share(cluster) <= cx.shares[cluster];
        (self.by_name).retain(|name, _| cx.find(name).is_some_and(gains_nothing));
        for Eviction { cluster, cause } in evictions {
            let avoidance = match cause {
                Cause::Application => Avoidance::Failed {
                    revision: cx.inputs.template.revision.clone().unwrap_or_default(),
                    ran_elsewhere: false,
                },
                Cause::NotReady | Cause::Taint(_) => Avoidance::Evicted { clear_since: None },
            };
            self.by_name.insert(cx.name(*cluster).into(), avoidance);
        }
        let all = 0..cx.clusters.len();
        for cluster in all.filter(|it| is_passed_over(cx, filtered, placed, *it)) {
            let clear_since = is_clear(cx, cx.clusters[cluster]).then(|| cx.this_second());
            let entry = self.by_name.entry(cx.name(cluster).to_owned());
            entry.or_insert(Avoidance::PassedOver { clear_since });
        }
    }

    /// A revision that is healthy somewhere is not to blame for having failed elsewhere.
    pub(crate) fn record_health(&mut self, cx: &Context) {
        for avoidance in self.by_name.values_mut() {
            if let Avoidance::Failed { ran_elsewhere, .. } = avoidance {
                *ran_elsewhere |= application::is_healthy_anywhere(cx);
            }
        }
    }

    /// Notes what would bring the workload back to each cluster that is usable.
    pub(crate) fn explain<'a>(&self, cx: &Context<'a>, notes: &mut Notes<'a>) {
        for (cluster, avoidance) in self.clusters(cx).into_iter().zip(self.by_name.values()) {
            let note = match (avoidance, clear_since(avoidance)) {
                (Avoidance::Failed { .. }, _) => {
                    "the workload failed there, and returns with a new revision or a WorkloadRebalancer".to_owned()
                }
                (_, None) => continue,
                _ if !cx.may_fail_back() => {
                    "usable again, but failback is off, so only a WorkloadRebalancer returns the workload".to_owned()
                }
                (_, Some(since)) => {
                    if let Some(end) = deadline(cx, cx.clusters[cluster], since) {
                        notes.recheck_at(end);
                    }
                    let seconds = cx.spec.extensions().failback_after();
                    format!("failback waits until it has been Ready and untainted for {seconds} s")
                }
            };
            notes.add(cx.name(cluster), note);
        }
    }
}

/// Whether the policy would still use the cluster, were it well.
fn is_allowed(eligibility: &Eligibility) -> bool {
    !matches!(
        eligibility,
        Eligibility::Out(Rejection::Terminating | Rejection::Affinity | Rejection::NoWeight)
    )
}

/// Ready, and with no taint that repels the workload.
fn is_clear(cx: &Context, cluster: &Cluster) -> bool {
    taints::rejection(cx.spec, cluster).is_none()
}

fn clear_since(avoidance: &Avoidance) -> Option<Timestamp> {
    match avoidance {
        Avoidance::Evicted { clear_since } | Avoidance::PassedOver { clear_since } => *clear_since,
        Avoidance::Failed { .. } => None,
    }
}

/// The Ready condition also tells of a relapse that passed while the scheduler was not looking.
fn deadline(cx: &Context, cluster: &Cluster, clear_since: Timestamp) -> Option<Timestamp> {
    let ready = conditions::find(cluster.conditions(), conditions::READY)?;
    let since = clear_since.max(ready.last_transition_time.0);
    after(since, cx.spec.extensions().failback_after().into())
}

/// An avoidance as it stands now. `None` once the wait is over.
fn renewed(cx: &Context, cluster: usize, avoidance: &Avoidance) -> Option<Avoidance> {
    // A workload that its data kept from leaving has nothing to fail back from.
    let has_stayed = cx.copy(cluster).and_then(|it| it.hold) == Some(Hold::Data);
    let cluster = cx.clusters[cluster];
    let since = is_clear(cx, cluster).then(|| clear_since(avoidance).unwrap_or(cx.this_second()));
    let has_waited = |since| deadline(cx, cluster, since).is_some_and(|end| end <= cx.inputs.now);
    let is_due = |since| cx.may_fail_back() && has_waited(since);
    let is_over = since.is_some_and(|since| has_stayed || cx.is_triggered() || is_due(since));
    match avoidance {
        Avoidance::Evicted { .. } => {
            (!is_over).then_some(Avoidance::Evicted { clear_since: since })
        }
        Avoidance::PassedOver { .. } => {
            let is_overruled = since.is_some() && cx.is_edited();
            (!is_over && !is_overruled).then_some(Avoidance::PassedOver { clear_since: since })
        }
        Avoidance::Failed { revision, .. } => {
            let is_watched = spec::application_failover(cx.spec).is_some();
            let is_same = (cx.inputs.template.revision.as_ref()).is_none_or(|it| it == revision);
            (is_watched && is_same && !cx.is_triggered()).then(|| avoidance.clone())
        }
    }
}

/// Whether replicas would move to this cluster the moment that it could take them. A cluster that
/// is only just joining has not been passed over: it gets its share at once.
fn is_passed_over(cx: &Context, filtered: &Filtered, placed: &Assignment, cluster: usize) -> bool {
    let is_in = |term: &Vec<Option<usize>>| term[cluster].is_some();
    let is_preferred =
        || filtered.terms[..placed.term].iter().any(is_in) && !is_in(&filtered.terms[placed.term]);
    match filtered.eligibility[cluster].rejection() {
        None => is_preferred(),
        Some(Rejection::NotReady | Rejection::Taint(_)) if !is_joining(cx.clusters[cluster]) => {
            is_preferred() || (cx.shape.is_static() && is_in(&filtered.terms[placed.term]))
        }
        Some(_) => false,
    }
}

/// Not probed yet, or Ready with only the taint that says otherwise still to be removed.
fn is_joining(cluster: &Cluster) -> bool {
    let mut taints = cluster.spec.taints.iter();
    !taints::is_down(cluster)
        && taints.all(|taint| {
            [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE].contains(&taint.key.as_str())
        })
}
