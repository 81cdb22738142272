//! The four strategies that turn selected clusters into shares.

use std::cmp::Reverse;

use flotilla_api::{Strategy, Uid, apportion};

use crate::assignment::{Candidate, Pass};
use crate::context::Context;
use crate::spec::Shape;

/// The share of each candidate, for candidates in the order of their names. Divided shares add up
/// to less than the replicas when no more fit.
pub(crate) fn divide(cx: &Context, pass: Pass, selected: &[Candidate]) -> Vec<i32> {
    match cx.shape {
        Shape::Object => vec![0; selected.len()],
        Shape::Components => vec![cx.replicas; selected.len()],
        Shape::Replicas(Strategy::Duplicated) => {
            let share = |it: &Candidate| match it.share {
                Some(share) if it.is_frozen => share.min(cx.replicas),
                _ => cx.replicas,
            };
            selected.iter().map(share).collect()
        }
        Shape::Replicas(strategy) => {
            let shares = if sum(selected, |it| it.floor(cx)) > cx.replicas.into() {
                below_the_minimums(cx, pass, selected)
            } else if strategy == Strategy::Static {
                by_weight(cx, pass, selected)
            } else {
                by_room(cx, pass, selected)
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
fn below_the_minimums(cx: &Context, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    // A spread would pass over the empty clusters next time, and then find other minimums.
    let is_spread = !cx.placement.spread_constraints.is_empty();
    let may_stay = |it: &Candidate| {
        it.limit.cap(it.held()) == it.held() && (!is_spread || it.held() > 0 || it.floor(cx) == 0)
    };
    if pass == Pass::Steady
        && sum(selected, Candidate::held) == i64::from(cx.replicas)
        && selected.iter().all(may_stay)
    {
        return selected.iter().map(Candidate::held).collect();
    }
    let part = |it: &Candidate| Part {
        weight: it.floor(cx),
        least: 0,
        most: it.floor(cx),
    };
    let parts = selected.iter().map(part).collect();
    apportion_within(cx.replicas.into(), parts, &cx.spec.resource.uid)
}

/// What a frozen or limited cluster may not take is divided among the others.
fn by_weight(cx: &Context, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    let part = |it: &Candidate| Part {
        weight: it.weight,
        least: it.floor(cx),
        most: it.ceiling(cx),
    };
    let uid = &cx.spec.resource.uid;
    let usual = |total| apportion_within(total, selected.iter().map(part).collect(), uid);
    let reversed = |total| {
        let mut shares = apportion_within(total, selected.iter().rev().map(part).collect(), uid);
        shares.reverse();
        shares
    };
    // A template that was created again has another UID, which may break ties the other way. That
    // is no reason to take a replica from its data.
    let held: Vec<i64> = selected.iter().map(Candidate::held).collect();
    let (shares, total) = (usual(cx.replicas.into()), held.iter().sum());
    let is_inherited =
        pass == Pass::Steady && shares != held && usual(total) != held && reversed(total) == held;
    match is_inherited {
        true => reversed(cx.replicas.into()),
        false => shares,
    }
}

/// The present share, brought within its limits.
fn kept(cx: &Context, candidate: &Candidate) -> i64 {
    let capped = candidate.limit.cap(candidate.held());
    capped.max(candidate.floor(cx))
}

/// Each overflow tier takes what it can of what the tiers before it and the minimums after it left.
fn by_room(cx: &Context, pass: Pass, selected: &[Candidate]) -> Vec<i64> {
    let replicas = i64::from(cx.replicas);
    if pass == Pass::Steady && !cx.may_fail_back() && sum(selected, |it| kept(cx, it)) == replicas {
        return selected.iter().map(|it| kept(cx, it)).collect();
    }
    let mut shares: Vec<i64> = selected.iter().map(|it| it.floor(cx)).collect();
    for tier in 0..=selected.iter().map(|it| it.tier).max().unwrap_or(0) {
        let left = replicas - shares.iter().sum::<i64>();
        if left == 0 {
            break;
        }
        let all = selected.iter().copied().enumerate();
        let (places, members): (Vec<_>, Vec<_>) = all.filter(|(_, it)| it.tier == tier).unzip();
        let wanted = left + sum(&members, |it| it.floor(cx));
        let given = within_tier(cx, pass, &members, wanted);
        for (at, share) in places.into_iter().zip(given) {
            shares[at] = share;
        }
    }
    shares
}

/// A steady pass takes away in proportion to the shares, and adds in proportion to free room. Any
/// other divides everything anew, in proportion to what each cluster could hold.
fn within_tier(cx: &Context, pass: Pass, members: &[Candidate], wanted: i64) -> Vec<i64> {
    let parts = |part: &dyn Fn(&Candidate) -> Part| members.iter().map(part).collect::<Vec<_>>();
    if pass != Pass::Steady {
        let by_capacity = parts(&|it| Part {
            weight: it.capacity(cx),
            least: it.floor(cx),
            most: it.ceiling(cx),
        });
        return split(cx, wanted, by_capacity, |at| members[at].is_returned_to);
    }
    if sum(members, |it| kept(cx, it)) >= wanted {
        let by_share = parts(&|it| Part {
            weight: kept(cx, it),
            least: it.floor(cx),
            most: kept(cx, it),
        });
        return split(cx, wanted, by_share, |_| false);
    }
    let held = |it: &Candidate| it.limit.cap(it.held());
    let by_free_room = parts(&|it| Part {
        weight: it.free(cx),
        least: kept(cx, it) - held(it),
        most: it.ceiling(cx) - held(it),
    });
    let is_in_use = |at: usize| kept(cx, &members[at]) > 0;
    let added = split(cx, wanted - sum(members, held), by_free_room, is_in_use);
    let grown = |(it, added): (&Candidate, i64)| held(it) + added;
    members.iter().zip(added).map(grown).collect()
}

/// Divides as much of `amount` as there is room for; under Aggregated, among as few as it takes.
fn split(
    cx: &Context,
    amount: i64,
    mut parts: Vec<Part>,
    is_preferred: impl Fn(usize) -> bool,
) -> Vec<i64> {
    if cx.shape == Shape::Replicas(Strategy::Aggregated) {
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|at| {
            let Part { least, most, .. } = parts[*at];
            Reverse((is_preferred(*at), least > 0, most - least))
        });
        let mut covered: i64 = parts.iter().map(|part| part.least).sum();
        for at in order {
            let part = &mut parts[at];
            if covered >= amount {
                (part.weight, part.most) = (0, part.least);
            }
            covered += part.most - part.least;
        }
    }
    apportion_within(amount, parts, &cx.spec.resource.uid)
}

/// One cluster's weight in a division, and the bounds on its share. With no weight it gets `least`.
#[derive(Clone, Copy)]
struct Part {
    weight: i64,
    least: i64,
    most: i64,
}

/// Divides by weight as much of `total` as the bounds allow. It must cover every `least`.
///
/// A share that breaks a bound is fixed there, and the rest is divided again. Fixing the side that
/// is off by more only pushes the others further that way, so none is fixed in error.
fn apportion_within(total: i64, mut parts: Vec<Part>, template_uid: &Uid) -> Vec<i64> {
    let mut left = total.min(parts.iter().map(|part| part.most).sum());
    let mut fixed = vec![0; parts.len()];
    loop {
        let weights: Vec<i64> = parts.iter().map(|part| part.weight).collect();
        let amount = i32::try_from(left).unwrap_or(i32::MAX);
        let shares = apportion(amount, &weights, template_uid);
        let pairs = || shares.iter().map(|share| i64::from(*share)).zip(&parts);
        let excess: i64 = pairs()
            .map(|(share, part)| (share - part.most).max(0))
            .sum();
        let deficit: i64 = pairs()
            .map(|(share, part)| (part.least - share).max(0))
            .sum();
        if excess == 0 && deficit == 0 {
            let shares = shares.into_iter().zip(fixed);
            return shares
                .map(|(share, fixed)| i64::from(share) + fixed)
                .collect();
        }
        for (at, part) in parts.iter_mut().enumerate() {
            fixed[at] = match i64::from(shares[at]) {
                share if share > part.most && excess >= deficit => part.most,
                share if share < part.least && deficit >= excess => part.least,
                _ => continue,
            };
            left -= fixed[at];
            (part.weight, part.least) = (0, 0);
        }
    }
}
