//! The four strategies that turn selected clusters into shares.

use std::cmp::Reverse;

use flotilla_api::Strategy;

use crate::case::{Case, Shape};
use crate::limits::{Bid, apportion_within};
use crate::place::{Candidate, Pass};

/// The share of each candidate, for candidates in the order of their names. Divided shares add up
/// to less than the replicas when no more fit.
pub(crate) fn divide(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i32> {
    match case.shape {
        Shape::Object => vec![0; selected.len()],
        Shape::Components => vec![case.replicas; selected.len()],
        Shape::Replicas(Strategy::Duplicated) => {
            let share = |it: &Candidate| match it.share {
                Some(share) if it.is_frozen => share.min(case.replicas),
                _ => case.replicas,
            };
            selected.iter().map(share).collect()
        }
        Shape::Replicas(strategy) => {
            let shares = if sum(selected, |it| it.floor(case)) > case.replicas.into() {
                below_the_minimums(case, pass, selected)
            } else if strategy == Strategy::Static {
                by_weight(case, pass, selected)
            } else {
                by_room(case, pass, selected)
            };
            let narrow = |share: i64| i32::try_from(share).unwrap_or(i32::MAX);
            shares.into_iter().map(narrow).collect()
        }
    }
}

fn sum(candidates: &[Candidate], part: impl Fn(&Candidate) -> i64) -> i64 {
    candidates.iter().map(part).sum()
}

/// Too few replicas for every minimum go in proportion to the minimums. Those that are placed
/// stay, so that an edit which cannot be followed moves nothing.
fn below_the_minimums(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    // A spread would pass over the empty clusters next time, and then find other minimums.
    let is_spread = !case.placement.spread_constraints.is_empty();
    let may_stay = |it: &Candidate| {
        it.limit.cap(it.held()) == it.held() && (!is_spread || it.held() > 0 || it.floor(case) == 0)
    };
    if pass == Pass::Steady
        && sum(selected, Candidate::held) == i64::from(case.replicas)
        && selected.iter().all(may_stay)
    {
        return selected.iter().map(Candidate::held).collect();
    }
    let bid = |it: &Candidate| Bid {
        weight: it.floor(case),
        least: 0,
        most: it.floor(case),
    };
    let bids = selected.iter().map(bid).collect();
    apportion_within(case.replicas.into(), bids, &case.spec.resource.uid)
}

/// What a frozen or limited cluster may not take is divided among the others.
fn by_weight(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    let bid = |it: &Candidate| Bid {
        weight: it.weight,
        least: it.floor(case),
        most: it.ceiling(case),
    };
    let uid = &case.spec.resource.uid;
    let usual = |total| apportion_within(total, selected.iter().map(bid).collect(), uid);
    let reversed = |total| {
        let mut shares = apportion_within(total, selected.iter().rev().map(bid).collect(), uid);
        shares.reverse();
        shares
    };
    // A template that was created again has another UID, which may break ties the other way. That
    // is no reason to take a replica from its data.
    let held: Vec<i64> = selected.iter().map(Candidate::held).collect();
    let (shares, total) = (usual(case.replicas.into()), held.iter().sum());
    let is_inherited =
        pass == Pass::Steady && shares != held && usual(total) != held && reversed(total) == held;
    match is_inherited {
        true => reversed(case.replicas.into()),
        false => shares,
    }
}

/// The present share, brought within its limits.
fn kept(case: &Case, candidate: &Candidate) -> i64 {
    candidate
        .limit
        .cap(candidate.held())
        .max(candidate.floor(case))
}

/// Each overflow tier takes what it can of what the tiers before it and the minimums after it left.
fn by_room(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    let replicas = i64::from(case.replicas);
    if pass == Pass::Steady
        && !case.may_fail_back()
        && sum(selected, |it| kept(case, it)) == replicas
    {
        return selected.iter().map(|it| kept(case, it)).collect();
    }
    let mut shares: Vec<i64> = selected.iter().map(|it| it.floor(case)).collect();
    for tier in 0..=selected.iter().map(|it| it.tier).max().unwrap_or(0) {
        let left = replicas - shares.iter().sum::<i64>();
        if left == 0 {
            break;
        }
        let (places, members): (Vec<usize>, Vec<Candidate>) = selected
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, it)| it.tier == tier)
            .unzip();
        let wanted = left + sum(&members, |it| it.floor(case));
        let given = within_tier(case, pass, &members, wanted);
        for (at, share) in places.into_iter().zip(given) {
            shares[at] = share;
        }
    }
    shares
}

fn within_tier(case: &Case, pass: Pass, members: &[Candidate], wanted: i64) -> Vec<i64> {
    let bids = |bid: &dyn Fn(&Candidate) -> Bid| members.iter().map(bid).collect::<Vec<_>>();
    if pass != Pass::Steady {
        let by_capacity = bids(&|it| Bid {
            weight: it.capacity(case),
            least: it.floor(case),
            most: it.ceiling(case),
        });
        return split(case, wanted, by_capacity, |at| members[at].is_returned_to);
    }
    if sum(members, |it| kept(case, it)) >= wanted {
        let by_share = bids(&|it| Bid {
            weight: kept(case, it),
            least: it.floor(case),
            most: kept(case, it),
        });
        return split(case, wanted, by_share, |_| false);
    }
    let held = |it: &Candidate| it.limit.cap(it.held());
    let by_free_room = bids(&|it| Bid {
        weight: it.free(case),
        least: kept(case, it) - held(it),
        most: it.ceiling(case) - held(it),
    });
    let is_in_use = |at: usize| kept(case, &members[at]) > 0;
    let added = split(case, wanted - sum(members, held), by_free_room, is_in_use);
    let grown = |(it, added): (&Candidate, i64)| held(it) + added;
    members.iter().zip(added).map(grown).collect()
}

/// Divides as much of `amount` as there is room for; under Aggregated, among as few as it takes.
fn split(
    case: &Case,
    amount: i64,
    mut bids: Vec<Bid>,
    is_preferred: impl Fn(usize) -> bool,
) -> Vec<i64> {
    if case.shape == Shape::Replicas(Strategy::Aggregated) {
        let mut order: Vec<usize> = (0..bids.len()).collect();
        order.sort_by_key(|at| {
            let Bid { least, most, .. } = bids[*at];
            Reverse((is_preferred(*at), least > 0, most - least))
        });
        let mut covered: i64 = bids.iter().map(|bid| bid.least).sum();
        for at in order {
            let bid = &mut bids[at];
            if covered >= amount {
                (bid.weight, bid.most) = (0, bid.least);
            }
            covered += bid.most - bid.least;
        }
    }
    apportion_within(amount, bids, &case.spec.resource.uid)
}
