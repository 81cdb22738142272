//! One attempt at a placement: the terms in order, each selected from and then divided.

use flotilla_api::Strategy;

use crate::case::{Case, Shape};
use crate::filter::{Standing, Survey};
use crate::limits::Limit;
use crate::spread::Spread;
use crate::{Rejection, divide, job, tasks};

/// How much regard an attempt has for where the workload runs now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// Moves no more than it has to.
    Steady,
    /// Divides anew, and prefers first the clusters that are returned to, then the current ones.
    Failback,
    Fresh,
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) pass: Pass,
    /// The clusters that are returned to, in ascending order.
    pub(crate) returning: &'a [usize],
    /// Clusters that get nothing new, on top of the survey's, in ascending order.
    pub(crate) barred: &'a [(usize, Rejection)],
    pub(crate) evicted: &'a [usize],
}

/// A cluster that one term may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) cluster: usize,
    pub(crate) share: Option<i32>,
    pub(crate) is_frozen: bool,
    pub(crate) is_returned_to: bool,
    pub(crate) tier: usize,
    pub(crate) weight: i64,
    pub(crate) limit: Limit,
}

impl Candidate {
    pub(crate) fn held(&self) -> i64 {
        self.share.unwrap_or(0).into()
    }

    pub(crate) fn free(&self, case: &Case) -> i64 {
        if self.is_frozen {
            0
        } else {
            case.free(self.cluster)
        }
    }

    pub(crate) fn capacity(&self, case: &Case) -> i64 {
        self.free(case) + self.held()
    }

    /// The largest share that it may get. Static weights disregard room.
    pub(crate) fn ceiling(&self, case: &Case) -> i64 {
        let room = if case.shape.is_static() && !self.is_frozen {
            i32::MAX.into()
        } else {
            self.capacity(case)
        };
        self.limit.cap(room)
    }

    /// As much of its minimum as it can take. Capacity is read only for a share that must grow.
    pub(crate) fn floor(&self, case: &Case) -> i64 {
        let min = self.limit.cap(self.limit.min.into());
        if min <= self.held() {
            min
        } else {
            min.min(self.ceiling(case))
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub(crate) term: usize,
    /// Clusters in ascending order, and their shares.
    pub(crate) shares: Vec<(usize, i32)>,
    /// The replicas that found no place.
    pub(crate) missing: i32,
}

impl Placed {
    pub(crate) fn share(&self, cluster: usize) -> Option<i32> {
        share_of(&self.shares, cluster)
    }
}

pub(crate) fn share_of(shares: &[(usize, i32)], cluster: usize) -> Option<i32> {
    let at = shares
        .binary_search_by_key(&cluster, |(cluster, _)| *cluster)
        .ok()?;
    Some(shares[at].1)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unplaced {
    NoFit,
    NoRoom,
    Spread(String),
    Malformed(String),
}

/// The first term that takes the whole workload. Failing that, what the term in use can take.
pub(crate) fn place(case: &Case, survey: &Survey, attempt: Attempt) -> Result<Placed, Unplaced> {
    let active = case.active_term();
    let mut best = Err(Unplaced::NoFit);
    for term in 0..survey.terms.len() {
        let candidates = candidates(case, survey, attempt, term);
        let is_active = active == Some(term);
        // Only an eviction takes a workload out of a cluster that is in trouble.
        let is_tied = is_active && candidates.iter().any(|it| it.is_frozen && it.held() > 0);
        let result = place_in(case, attempt.pass, term, candidates);
        match &result {
            Ok(placed) if placed.missing == 0 || is_tied => return result,
            Err(Unplaced::NoFit) => {}
            _ if is_active || matches!(best, Err(Unplaced::NoFit)) => best = result,
            _ => {}
        }
    }
    best
}

fn candidates(case: &Case, survey: &Survey, attempt: Attempt, term: usize) -> Vec<Candidate> {
    let candidate = |(cluster, tier): (usize, &Option<usize>)| {
        let (tier, share) = ((*tier)?, case.shares[cluster]);
        let is_frozen = match survey.standings[cluster] {
            Standing::Out(_) => return None,
            Standing::Frozen(_) => true,
            Standing::Open => attempt
                .barred
                .binary_search_by_key(&cluster, |(it, _)| *it)
                .is_ok(),
        };
        let is_out = (is_frozen && share.is_none()) || attempt.evicted.contains(&cluster);
        let is_returned_to = attempt.returning.binary_search(&cluster).is_ok();
        let weight = survey.weights[cluster];
        (!is_out).then_some(Candidate {
            cluster,
            share,
            is_frozen,
            is_returned_to,
            tier,
            weight,
            limit: survey.limits[cluster],
        })
    };
    survey.terms[term]
        .iter()
        .enumerate()
        .filter_map(candidate)
        .collect()
}

fn place_in(
    case: &Case,
    pass: Pass,
    term: usize,
    candidates: Vec<Candidate>,
) -> Result<Placed, Unplaced> {
    if candidates.is_empty() {
        return Err(Unplaced::NoFit);
    }
    let spread = Spread::new(case, pass, &candidates);
    let selected = spread.select(&candidates)?;
    let mut given = divide::divide(case, pass, &selected);
    if !case.shape.is_divided() {
        let shares = selected.iter().map(|it| it.cluster).zip(given).collect();
        return Ok(Placed {
            term,
            shares,
            missing: 0,
        });
    }
    let missing = case.replicas - given.iter().sum::<i32>();
    spread.reach_minimums(&selected, &mut given)?;

    // Scaling never deletes, so a target whose share falls to 0 stays listed.
    let mut shares: Vec<(usize, i32)> = (selected.iter().zip(given))
        .filter(|(candidate, given)| *given > 0 || candidate.share.is_some())
        .map(|(candidate, given)| (candidate.cluster, given))
        .collect();
    if pass == Pass::Steady && !case.is_edited() && selected.len() < candidates.len() {
        let displaced = candidates
            .iter()
            .filter(|it| it.share.is_some() && share_of(&shares, it.cluster).is_none());
        let displaced: Vec<_> = displaced.map(|it| (it.cluster, 0)).collect();
        shares.extend(displaced);
        shares.sort_unstable();
    }
    if leaves_no_idle_copy(case, pass) {
        drop_emptied(case, &mut shares);
    }
    if shares.is_empty() && case.replicas == 0 {
        shares = at_zero(case, &selected);
    }
    Ok(Placed {
        term,
        shares,
        missing,
    })
}

/// A Job with divided `completions` is left out: it keeps its shares instead of starting again.
fn leaves_no_idle_copy(case: &Case, pass: Pass) -> bool {
    let hands_over = pass == Pass::Failback && tasks::handover(case.spec).is_some();
    (case.inputs.template.cannot_idle || hands_over) && !job::has_fixed_division(case)
}

/// Drops the targets whose last replicas go to another cluster. In a scale-down none gains.
fn drop_emptied(case: &Case, shares: &mut Vec<(usize, i32)>) {
    let held = |cluster: usize| case.shares[cluster].unwrap_or(0);
    if shares
        .iter()
        .any(|(cluster, share)| *share > held(*cluster))
    {
        shares.retain(|(cluster, share)| *share > 0 || held(*cluster) == 0);
    }
}

/// Where a workload goes that has never had replicas.
fn at_zero(case: &Case, selected: &[Candidate]) -> Vec<(usize, i32)> {
    let first_tier = selected.iter().map(|it| it.tier).min();
    let most = if case.shape == Shape::Replicas(Strategy::Aggregated) {
        1
    } else {
        usize::MAX
    };
    let clusters = selected.iter().filter(|it| Some(it.tier) == first_tier);
    clusters.take(most).map(|it| (it.cluster, 0)).collect()
}
