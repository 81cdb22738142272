//! Divides a whole number by weights, with the Webster (Sainte-Laguë) method.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::{Uid, names};

/// The share of each weight, for weights in ascending order of their clusters' names.
///
/// The result is that of handing out one unit at a time to the greatest
/// `weight / (2 × given + 1)`. A tie goes to whoever has fewer, and then by name: ascending if the
/// hash of `template_uid` is even, and descending if it is odd, so that a fleet's spare replicas
/// do not all land in one cluster. A weight below 1 gets nothing.
///
/// The cost depends on the number of weights, not on `total`.
pub fn apportion(total: i32, weights: &[i64], template_uid: &Uid) -> Vec<i32> {
    let total = u64::try_from(total).unwrap_or(0);
    let descending = !template_uid.is_empty() && names::fnv1a(template_uid.as_str()) % 2 == 1;
    let mut bids: Vec<Bid> = (0..)
        .zip(weights)
        .filter(|(_, weight)| **weight > 0)
        .map(|(index, weight)| Bid {
            weight: weight.unsigned_abs(),
            given: 0,
            turn: if descending {
                usize::MAX - index
            } else {
                index
            },
            index,
        })
        .collect();
    let settled = give_what_is_certain(total, &mut bids);

    let mut bids = BinaryHeap::from(bids);
    for _ in settled..total {
        if let Some(mut best) = bids.peek_mut() {
            best.given += 1;
        }
    }
    let mut shares = vec![0; weights.len()];
    for bid in bids {
        shares[bid.index] = i32::try_from(bid.given).unwrap_or(i32::MAX);
    }
    shares
}

/// Hands out every unit whose quotient is above one threshold, which leaves at most about one
/// for each bid, and returns how many are settled.
///
/// That amounts to rounding each exact quota, which adds less than a half to it. So quotas of
/// `total` less a half for each bid cannot add up to too much.
fn give_what_is_certain(total: u64, bids: &mut [Bid]) -> u64 {
    if bids.is_empty() {
        return total;
    }
    let certain = u128::from(total.saturating_sub(bids.len().div_ceil(2) as u64));
    let sum: u128 = bids.iter().map(|bid| u128::from(bid.weight)).sum();
    for bid in bids.iter_mut() {
        let rounded_half_down = (2 * certain * u128::from(bid.weight) + sum - 1) / (2 * sum);
        bid.given = u64::try_from(rounded_half_down).unwrap_or(total);
    }
    bids.iter().map(|bid| bid.given).sum()
}

/// A claim to the next unit. The greatest gets it.
#[derive(PartialEq, Eq)]
struct Bid {
    weight: u64,
    given: u64,
    turn: usize,
    index: usize,
}

impl Ord for Bid {
    fn cmp(&self, other: &Self) -> Ordering {
        // Multiplying by the other's divisor compares the two quotients exactly.
        let key = |bid: &Self, rival: &Self| {
            let scaled = u128::from(bid.weight) * u128::from(2 * rival.given + 1);
            (scaled, Reverse(bid.given), Reverse(bid.turn))
        };
        key(self, other).cmp(&key(other, self))
    }
}

impl PartialOrd for Bid {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
