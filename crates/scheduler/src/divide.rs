//! The four strategies that turn selected clusters into shares.

use std::cmp::Reverse;

use flotilla_api::{Strategy, apportion};

use crate::case::{Case, Shape};
use crate::place::{Candidate, Pass};

/// The share of each candidate, for candidates in the order of their names. Divided shares add up
/// to less than the replicas when no more fit.
pub(crate) fn divide(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i32> {
    match case.shape {
        Shape::Object => vec![0; selected.len()],
        Shape::Components => vec![case.replicas; selected.len()],
        Shape::Replicas(Strategy::Duplicated) => selected
            .iter()
            .map(|it| case.replicas.min(ceiling(it)))
            .collect(),
        Shape::Replicas(Strategy::Static) => by_weight(case, selected),
        Shape::Replicas(Strategy::Dynamic | Strategy::Aggregated) => by_room(case, pass, selected),
    }
}

fn ceiling(candidate: &Candidate) -> i32 {
    if candidate.is_frozen {
        candidate.share.unwrap_or(0)
    } else {
        i32::MAX
    }
}

/// What a frozen cluster may not take is divided among the others.
fn by_weight(case: &Case, selected: &[Candidate]) -> Vec<i32> {
    let mut weights: Vec<i64> = selected.iter().map(|it| it.weight).collect();
    let mut capped = vec![0; selected.len()];
    loop {
        let rest = case.replicas - capped.iter().sum::<i32>();
        let shares = apportion(rest, &weights, &case.spec.resource.uid);
        let mut is_settled = true;
        for (at, candidate) in selected.iter().enumerate() {
            if shares[at] > ceiling(candidate) {
                (capped[at], weights[at], is_settled) = (ceiling(candidate), 0, false);
            }
        }
        if is_settled {
            return shares
                .iter()
                .zip(capped)
                .map(|(share, capped)| share + capped)
                .collect();
        }
    }
}

/// Each overflow tier takes what it can of what the tiers before it left.
fn by_room(case: &Case, pass: Pass, selected: &[Candidate]) -> Vec<i32> {
    let held: i64 = selected.iter().map(Candidate::held).sum();
    if pass == Pass::Steady && held == i64::from(case.replicas) && !case.may_fail_back() {
        return selected.iter().map(|it| it.share.unwrap_or(0)).collect();
    }
    let mut shares = vec![0; selected.len()];
    let mut left = case.replicas;
    for tier in 0..=selected.iter().map(|it| it.tier).max().unwrap_or(0) {
        if left == 0 {
            break;
        }
        let (places, members): (Vec<usize>, Vec<Candidate>) = selected
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, it)| it.tier == tier)
            .unzip();
        for (at, share) in places
            .into_iter()
            .zip(within_tier(case, pass, &members, left))
        {
            shares[at] = share;
            left -= share;
        }
    }
    shares
}

fn within_tier(case: &Case, pass: Pass, members: &[Candidate], wanted: i32) -> Vec<i32> {
    let weigh = |weight: &dyn Fn(&Candidate) -> i64| members.iter().map(weight).collect::<Vec<_>>();
    if pass != Pass::Steady {
        return split(case, wanted, weigh(&|it| it.capacity(case)), |at| {
            members[at].is_returned_to
        });
    }
    let held: i64 = members.iter().map(Candidate::held).sum();
    match i32::try_from(held) {
        Ok(held) if held < wanted => {
            let added = split(case, wanted - held, weigh(&|it| it.free(case)), |at| {
                members[at].held() > 0
            });
            members
                .iter()
                .zip(added)
                .map(|(it, added)| it.share.unwrap_or(0) + added)
                .collect()
        }
        _ => split(case, wanted, weigh(&Candidate::held), |_| false),
    }
}

/// Divides as much of `amount` as there is room for. No share exceeds its room.
fn split(
    case: &Case,
    amount: i32,
    mut room: Vec<i64>,
    is_preferred: impl Fn(usize) -> bool,
) -> Vec<i32> {
    let amount = i32::try_from(room.iter().sum::<i64>()).map_or(amount, |sum| sum.min(amount));
    if case.shape == Shape::Replicas(Strategy::Aggregated) {
        let mut order: Vec<usize> = (0..room.len()).collect();
        order.sort_by_key(|at| Reverse((is_preferred(*at), room[*at])));
        let mut covered = 0;
        for at in order {
            if covered >= i64::from(amount) {
                room[at] = 0;
            }
            covered += room[at];
        }
    }
    apportion(amount, &room, &case.spec.resource.uid)
}
