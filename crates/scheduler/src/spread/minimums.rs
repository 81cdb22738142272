//! Makes `minGroups` hold for a division, not only for the clusters that it could have used.

use std::cmp::Reverse;

use super::Spread;
use super::grouping::Grouping;
use crate::assignment::{Candidate, Unmet};

impl Spread<'_> {
    /// Moves single replicas into empty groups, as far as there are replicas to move.
    pub(crate) fn reach_minimums(
        &self,
        selected: &[Candidate],
        shares: &mut [i32],
    ) -> Result<(), Unmet> {
        let placed = shares.iter().sum();
        for grouping in &self.groupings {
            loop {
                let running = running(selected, shares);
                if grouping.count(&running) >= grouping.least_for(placed) {
                    break;
                }
                let tally = grouping.tally(&running);
                let takers = (0..selected.len()).filter(|at| {
                    tally[grouping.of(&selected[*at])] == 0 && self.can_take_one(&selected[*at])
                });
                let taker = takers.min_by_key(|at| self.rank(&selected[*at]));
                if !self.move_one(selected, shares, taker.ok_or(Unmet::NoRoom)?, grouping) {
                    break;
                }
            }
        }
        Ok(())
    }

    fn can_take_one(&self, candidate: &Candidate) -> bool {
        candidate.limit.max != Some(0) && (candidate.held() > 0 || candidate.ceiling(self.cx) > 0)
    }

    /// Gives `taker` a replica from the largest share that can spare one: `grouping` must then span
    /// more groups, and no other constraint too few. A share that is at its minimum gives last.
    fn move_one(
        &self,
        selected: &[Candidate],
        shares: &mut [i32],
        taker: usize,
        grouping: &Grouping,
    ) -> bool {
        let before = running(selected, shares);
        let mut givers: Vec<usize> = (0..selected.len()).filter(|at| shares[*at] > 0).collect();
        givers.sort_by_key(|at| Reverse((shares[*at] > selected[*at].limit.min, shares[*at])));
        shares[taker] += 1;
        for giver in givers {
            shares[giver] -= 1;
            let after = running(selected, shares);
            let is_no_worse = |it: &Grouping| it.count(&after) >= it.count(&before).min(it.min);
            let spans_more = grouping.count(&after) > grouping.count(&before);
            if spans_more && self.groupings.iter().all(is_no_worse) {
                return true;
            }
            shares[giver] += 1;
        }
        shares[taker] -= 1;
        false
    }
}

fn running(selected: &[Candidate], shares: &[i32]) -> Vec<Candidate> {
    let running = selected.iter().zip(shares).filter(|(_, share)| **share > 0);
    running.map(|(it, _)| *it).collect()
}
