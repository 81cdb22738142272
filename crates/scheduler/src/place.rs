//! One attempt at a placement: the terms in order, each selected from and then divided.

use flotilla_api::Strategy;

use crate::assignment::{Assignment, Candidate, Pass, Unmet, share_of};
use crate::context::{Context, Shares};
use crate::filter::{Eligibility, Filtered};
use crate::spec::{self, Shape};
use crate::spread::Spread;
use crate::{divide, job};

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) pass: Pass,
    /// The clusters that are returned to, in ascending order.
    pub(crate) returning: &'a [usize],
    /// Clusters that get nothing new, besides those that the filter rejects, in ascending order.
    pub(crate) barred: &'a [usize],
    pub(crate) evicted: &'a [usize],
}

/// The first term that takes the whole workload. Failing that, what the term in use can take.
pub(crate) fn place(
    cx: &Context,
    filtered: &Filtered,
    attempt: Attempt,
) -> Result<Assignment, Unmet> {
    let active = cx.active_term();
    let mut best = Err(Unmet::NoFit);
    for term in 0..filtered.terms.len() {
        let candidates = candidates(cx, filtered, attempt, term);
        let is_active = active == Some(term);
        // Only an eviction takes a workload out of a cluster that is in trouble.
        let is_tied = is_active && candidates.iter().any(|it| it.is_frozen && it.held() > 0);
        let result = place_in(cx, attempt.pass, term, candidates);
        match &result {
            Ok(placed) if placed.missing == 0 || is_tied => return result,
            Err(Unmet::NoFit) => {}
            _ if is_active || matches!(best, Err(Unmet::NoFit)) => best = result,
            _ => {}
        }
    }
    best
}

fn candidates(cx: &Context, filtered: &Filtered, attempt: Attempt, term: usize) -> Vec<Candidate> {
    let candidate = |(cluster, tier): (usize, &Option<usize>)| {
        let (tier, share) = ((*tier)?, cx.shares[cluster]);
        let is_frozen = match filtered.eligibility[cluster] {
            Eligibility::Out(_) => return None,
            Eligibility::Frozen(_) => true,
            Eligibility::Open => attempt.barred.binary_search(&cluster).is_ok(),
        };
        let is_out = (is_frozen && share.is_none()) || attempt.evicted.contains(&cluster);
        let is_returned_to = attempt.returning.binary_search(&cluster).is_ok();
        (!is_out).then_some(Candidate {
            cluster,
            share,
            is_frozen,
            is_returned_to,
            tier,
            weight: filtered.weights[cluster],
            limit: filtered.limits[cluster],
        })
    };
    let tiers = filtered.terms[term].iter().enumerate();
    tiers.filter_map(candidate).collect()
}

fn place_in(
    cx: &Context,
    pass: Pass,
    term: usize,
    candidates: Vec<Candidate>,
) -> Result<Assignment, Unmet> {
    if candidates.is_empty() {
        return Err(Unmet::NoFit);
    }
    let spread = Spread::new(cx, pass, &candidates);
    let selected = spread.select(&candidates)?;
    let mut given = divide::divide(cx, pass, &selected);
    if !cx.shape.is_divided() {
        let shares = selected.iter().map(|it| it.cluster).zip(given).collect();
        return Ok(Assignment::whole(term, shares));
    }
    let missing = cx.replicas - given.iter().sum::<i32>();
    spread.reach_minimums(&selected, &mut given)?;

    // Scaling never deletes, so a target whose share falls to 0 stays listed.
    let mut shares: Shares = (selected.iter().zip(given))
        .filter(|(candidate, given)| *given > 0 || candidate.share.is_some())
        .map(|(candidate, given)| (candidate.cluster, given))
        .collect();
    if pass == Pass::Steady && !cx.is_edited() && selected.len() < candidates.len() {
        let targets = candidates.iter().filter(|it| it.share.is_some());
        let displaced = targets.filter(|it| share_of(&shares, it.cluster).is_none());
        shares.extend(Vec::from_iter(displaced.map(|it| (it.cluster, 0))));
        shares.sort_unstable();
    }
    if leaves_no_idle_copy(cx, pass) {
        drop_emptied(cx, &mut shares);
    }
    if shares.is_empty() && cx.replicas == 0 {
        shares = at_zero(cx, &selected);
    }
    Ok(Assignment {
        term,
        shares,
        missing,
    })
}

/// Whether a target whose share falls to 0 is dropped: it would run on, or must hand over its state.
/// A Job with divided `completions` keeps its shares instead, so that it does not start again.
fn leaves_no_idle_copy(cx: &Context, pass: Pass) -> bool {
    let hands_over = pass == Pass::Failback && spec::handover(cx.spec).is_some();
    (cx.inputs.template.cannot_idle || hands_over) && !job::has_fixed_division(cx)
}

/// Drops the targets whose last replicas go to another cluster. In a scale-down none gains.
fn drop_emptied(cx: &Context, shares: &mut Shares) {
    let held = |cluster: usize| cx.shares[cluster].unwrap_or(0);
    if shares.iter().any(|(it, share)| *share > held(*it)) {
        shares.retain(|(cluster, share)| *share > 0 || held(*cluster) == 0);
    }
}

/// Where a workload goes that has never had replicas.
fn at_zero(cx: &Context, selected: &[Candidate]) -> Shares {
    let first_tier = selected.iter().map(|it| it.tier).min();
    let most = match cx.shape {
        Shape::Replicas(Strategy::Aggregated) => 1,
        _ => usize::MAX,
    };
    let clusters = selected.iter().filter(|it| Some(it.tier) == first_tier);
    clusters.take(most).map(|it| (it.cluster, 0)).collect()
}
