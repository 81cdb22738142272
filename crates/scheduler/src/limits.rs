//! Replica limits: what they come to for each cluster, and division within bounds.

use flotilla_api::{DecisionFailure, ScheduleFailure, SelectorError, Uid, apportion};

use crate::case::Case;
use crate::filter::{Standing, Survey, for_each_match};
use crate::place::Placed;
use crate::rejection::{Rejection, some_of};

/// The tightest bounds of all the rules that match a cluster. `min` may be above `max`, which wins.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limit {
    pub(crate) min: i32,
    pub(crate) max: Option<i32>,
}

impl Limit {
    pub(crate) fn cap(self, replicas: i64) -> i64 {
        self.max.map_or(replicas, |max| replicas.min(max.into()))
    }
}

pub(crate) fn validate(case: &Case) -> Result<(), SelectorError> {
    let mut targets = case.limits().iter().flat_map(|rule| &rule.target_cluster);
    targets.try_for_each(|target| target.validate())
}

pub(crate) fn of_each(case: &Case) -> Vec<Limit> {
    let mut limits = vec![Limit::default(); case.clusters.len()];
    for rule in case.limits() {
        // Admission refuses negative numbers in a policy, but not in a binding.
        let (min, max) = (rule.min.unwrap_or(0), rule.max.map(|max| max.max(0)));
        let tighten = |cluster: usize| {
            let limit = &mut limits[cluster];
            limit.min = limit.min.max(min);
            limit.max = limit.max.into_iter().chain(max).min();
        };
        match &rule.target_cluster {
            Some(target) => for_each_match(case, target, tighten),
            None => (0..case.clusters.len()).for_each(tighten),
        }
    }
    limits
}

/// Names the usable clusters that a placement leaves below their minimum.
pub(crate) fn shortfall(
    case: &Case,
    survey: &Survey,
    barred: &[(usize, Rejection)],
    placed: &Placed,
) -> Option<DecisionFailure> {
    if case.limits().is_empty() || case.replicas == 0 {
        return None;
    }
    let share = |cluster: usize| placed.share(cluster).unwrap_or(0);
    // Spread constraints may leave a cluster out, and then no minimum applies to it.
    let is_chosen = |cluster: usize| {
        survey.terms[placed.term][cluster].is_some()
            && (case.placement.spread_constraints.is_empty() || share(cluster) > 0)
    };
    let is_usable = |cluster: usize| {
        survey.standings[cluster] == Standing::Open
            && barred.binary_search_by_key(&cluster, |it| it.0).is_err()
    };
    let (mut short, mut needed, mut is_contradictory) = (Vec::new(), 0_i64, false);
    for (cluster, limit) in survey.limits.iter().enumerate() {
        if !is_chosen(cluster) {
            continue;
        }
        if !is_usable(cluster) {
            needed += i64::from(limit.min.min(share(cluster)));
            continue;
        }
        needed += i64::from(limit.min);
        if share(cluster) < limit.min {
            short.push(case.name(cluster));
            is_contradictory |= limit.max.is_some_and(|max| max < limit.min);
        }
    }
    if short.is_empty() {
        return None;
    }
    let cause = if is_contradictory {
        "one rule's min is above another's max".to_owned()
    } else if needed > case.replicas.into() {
        format!(
            "the minimums add up to {needed}, and there are {} replicas",
            case.replicas
        )
    } else if case.placement.spread_constraints.is_empty() {
        Rejection::NoRoom.to_string()
    } else {
        "too little free room, or minGroups needs the replicas elsewhere".to_owned()
    };
    Some(DecisionFailure {
        reason: ScheduleFailure::Unschedulable,
        message: format!(
            "replicaLimits cannot be met: below the minimum in {} ({cause})",
            some_of(&short)
        ),
    })
}

/// One cluster's claim in a division. With no weight it gets the least.
#[derive(Clone, Copy)]
pub(crate) struct Bid {
    pub(crate) weight: i64,
    pub(crate) least: i64,
    pub(crate) most: i64,
}

/// Divides by weight as much of `total` as the bounds allow. It must cover every `least`.
///
/// A share that breaks a bound is fixed there, and the rest is divided again. Fixing the side that
/// is off by more only pushes the others further that way, so none is fixed in error.
pub(crate) fn apportion_within(total: i64, mut bids: Vec<Bid>, template_uid: &Uid) -> Vec<i64> {
    let mut left = total.min(bids.iter().map(|bid| bid.most).sum());
    let mut fixed = vec![0; bids.len()];
    loop {
        let weights: Vec<i64> = bids.iter().map(|bid| bid.weight).collect();
        let amount = i32::try_from(left).unwrap_or(i32::MAX);
        let shares = apportion(amount, &weights, template_uid);
        let pairs = || shares.iter().map(|share| i64::from(*share)).zip(&bids);
        let excess: i64 = pairs().map(|(share, bid)| (share - bid.most).max(0)).sum();
        let deficit: i64 = pairs().map(|(share, bid)| (bid.least - share).max(0)).sum();
        if excess == 0 && deficit == 0 {
            let shares = shares.into_iter().zip(fixed);
            return shares
                .map(|(share, fixed)| i64::from(share) + fixed)
                .collect();
        }
        for (at, bid) in bids.iter_mut().enumerate() {
            fixed[at] = match i64::from(shares[at]) {
                share if share > bid.most && excess >= deficit => bid.most,
                share if share < bid.least && deficit >= excess => bid.least,
                _ => continue,
            };
            left -= fixed[at];
            (bid.weight, bid.least) = (0, 0);
        }
    }
}
