//! Spread constraints: which of the candidates are used, and that enough of them get replicas.

mod grouping;
mod minimums;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use flotilla_api::Strategy;

use crate::assignment::{Candidate, Pass, Unmet};
use crate::context::Context;
use crate::spec::Shape;
use grouping::Grouping;
pub(crate) use grouping::missing_group;

pub(crate) struct Spread<'a> {
    cx: &'a Context<'a>,
    pass: Pass,
    /// One for each constraint.
    groupings: Vec<Grouping>,
}

/// How closely a workload is tied to a cluster, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    None,
    /// A target whose share is 0.
    Idle,
    /// Holds through a fresh pass and a lack of room, since only an eviction takes it out.
    Frozen,
    Running,
    ReturnedTo,
}

impl<'a> Spread<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, pass: Pass, candidates: &[Candidate]) -> Self {
        let constraints = cx.placement.spread_constraints.iter();
        let groupings = constraints.map(|constraint| Grouping::new(cx, constraint, candidates));
        Self {
            cx,
            pass,
            groupings: groupings.collect(),
        }
    }

    /// The candidates to use, in the order of their names.
    pub(crate) fn select(&self, candidates: &[Candidate]) -> Result<Vec<Candidate>, Unmet> {
        if self.groupings.is_empty() {
            return Ok(candidates.to_vec());
        }
        let is_short = |it: &&Grouping| it.count(candidates) < it.min;
        if let Some(short) = self.groupings.iter().find(is_short) {
            return Err(short.too_few(short.count(candidates)));
        }
        if let Some(kept) = self.current_if_enough(candidates) {
            return Ok(kept);
        }
        let mut pool = candidates.to_vec();
        // A workload with components that is to run in one cluster must fit there whole.
        if self.cx.shape == Shape::Components && self.most_clusters() == 1 {
            pool.retain(|it| it.share.is_some() || it.free(self.cx) > 0);
        }
        if pool.is_empty() {
            return Err(Unmet::NoRoom);
        }
        for grouping in self.groupings.iter().filter(|it| !it.is_by_cluster) {
            pool = self.select_groups(grouping, &pool)?;
        }
        let mut selected = self.select_clusters(pool)?;
        selected.sort_unstable_by_key(|it| it.cluster);
        Ok(selected)
    }

    fn most_clusters(&self) -> usize {
        let by_cluster = self.groupings.iter().filter(|it| it.is_by_cluster);
        by_cluster.map(|it| it.max).min().unwrap_or(usize::MAX)
    }

    fn meets_minimums(&self, clusters: &[Candidate]) -> bool {
        self.groupings.iter().all(|it| it.count(clusters) >= it.min)
    }

    fn has_room(&self, clusters: &[Candidate]) -> bool {
        let cx = self.cx;
        let is_bounded = cx.shape.is_divided_by_room() || !cx.limits().is_empty();
        !is_bounded
            || cx.replicas == 0
            || clusters.iter().map(|it| it.ceiling(cx)).sum::<i64>() >= cx.replicas.into()
    }

    /// The current targets, if nothing calls for others. That is told without a look at capacity.
    fn current_if_enough(&self, candidates: &[Candidate]) -> Option<Vec<Candidate>> {
        let cx = self.cx;
        if self.pass != Pass::Steady || cx.is_edited() || cx.shape.is_static() {
            return None;
        }
        // The limits may be what changed, and call for clusters that are not in use.
        let may_be_limited_anew = !cx.limits().is_empty()
            && cx.replicas > 0
            && cx.previous.inputs != cx.spec.scheduling_inputs();
        if may_be_limited_anew {
            return None;
        }
        let mut kept = candidates.to_vec();
        kept.retain(|it| it.share.is_some());
        let is_enough = if !cx.shape.is_divided() {
            kept.len() == self.most_clusters() && self.meets_minimums(&kept)
        } else if cx.replicas == 0 {
            return (!kept.is_empty()).then_some(kept);
        } else {
            kept.retain(|it| it.held() > 0);
            let allowed = kept.iter().map(|it| it.limit.cap(it.held()));
            allowed.sum::<i64>() >= cx.replicas.into()
                && (self.groupings.iter()).all(|it| it.count(&kept) >= it.least_for(cx.replicas))
        };
        (is_enough && self.groupings.iter().all(|it| it.count(&kept) <= it.max)).then_some(kept)
    }

    fn tie(&self, candidate: &Candidate) -> Tie {
        match candidate.share {
            _ if candidate.is_returned_to => Tie::ReturnedTo,
            Some(0) if self.cx.shape.is_divided() && self.pass != Pass::Fresh => Tie::Idle,
            Some(share) if candidate.is_frozen && (share > 0 || !self.cx.shape.is_divided()) => {
                Tie::Frozen
            }
            Some(_) if self.pass != Pass::Fresh => Tie::Running,
            _ => Tie::None,
        }
    }

    /// The replicas that a cluster could hold, for a strategy that has a use for that.
    fn capacity(&self, candidate: &Candidate) -> i64 {
        match self.cx.shape {
            Shape::Object => 0,
            Shape::Replicas(_) if self.cx.replicas == 0 => 0,
            Shape::Replicas(Strategy::Static) if self.cx.limits().is_empty() => 0,
            Shape::Replicas(Strategy::Static) => {
                candidate.ceiling(self.cx).min(self.cx.replicas.into())
            }
            Shape::Components | Shape::Replicas(_) => candidate.ceiling(self.cx),
        }
    }

    /// Sorts the best first. Weights differ only under static weights, where they outrank all else
    /// but a maximum of 0.
    fn rank(&self, candidate: &Candidate) -> impl Ord + use<> {
        let tie = self.tie(candidate);
        // A target at 0 that has a minimum was displaced before, and must not displace in its turn.
        let was_displaced = tie == Tie::Idle && candidate.limit.min > 0;
        (
            candidate.limit.max == Some(0),
            Reverse((candidate.weight, tie)),
            was_displaced,
            candidate.tier,
            Reverse(self.capacity(candidate)),
            candidate.cluster,
        )
    }

    /// Keeps the groups that are in use, and adds the fewest and best that make them enough. Static
    /// weights say where replicas are wanted, so under them every group allowed is used.
    fn select_groups(
        &self,
        grouping: &Grouping,
        pool: &[Candidate],
    ) -> Result<Vec<Candidate>, Unmet> {
        let mut groups: BTreeMap<usize, Vec<Candidate>> = BTreeMap::new();
        for candidate in pool {
            let group = groups.entry(grouping.of(candidate)).or_default();
            group.push(*candidate);
        }
        let mut groups: Vec<Vec<Candidate>> = groups.into_values().collect();
        let tie = |group: &[Candidate]| group.iter().map(|it| self.tie(it)).max();
        let mut in_use = groups.clone();
        in_use.retain(|group| tie(group) > Some(Tie::None));
        let most = grouping.max.min(groups.len());
        let least = if self.cx.shape.is_static() {
            most
        } else {
            in_use.len().min(most)
        };
        let is_enough =
            |clusters: &[Candidate]| self.meets_minimums(clusters) && self.has_room(clusters);
        if in_use.len() == least && !self.cx.shape.is_static() && is_enough(&in_use.concat()) {
            return Ok(in_use.concat());
        }

        let mut short_of_room = None;
        for order in [Order::InUse, Order::Room, Order::Size] {
            groups.sort_by_cached_key(|group| {
                let (tie, room) = (tie(group), self.room_of(group));
                let weight = group.iter().map(|it| it.weight).max();
                let tier = Reverse(group.iter().map(|it| it.tier).min());
                let pins = |it: &Candidate| matches!(self.tie(it), Tie::Frozen | Tie::ReturnedTo);
                let is_pinned = group.iter().any(pins);
                Reverse(match order {
                    Order::InUse => (Some((weight, tie, tier)), is_pinned, room),
                    Order::Room => (None, is_pinned, room),
                    Order::Size => (None, is_pinned, group.len() as i64),
                })
            });
            let counts: Vec<usize> = (least..=most).collect();
            let first = counts.partition_point(|count| !is_enough(&groups[..*count].concat()));
            if let Some(count) = counts.get(first) {
                return Ok(groups[..*count].concat());
            }
            short_of_room = short_of_room
                .or(Some(groups[..most].concat()).filter(|all| self.meets_minimums(all)));
        }
        short_of_room.ok_or_else(|| grouping.too_many())
    }

    fn room_of(&self, group: &[Candidate]) -> i64 {
        let replicas = i64::from(self.cx.replicas);
        let room = |candidate: &Candidate| match self.cx.shape {
            Shape::Replicas(Strategy::Duplicated) => (self.capacity(candidate) >= replicas).into(),
            Shape::Object | Shape::Components | Shape::Replicas(_) => self.capacity(candidate),
        };
        let sum: i64 = group.iter().map(room).sum();
        // Under static weights it matters only whether the limits let a group take everything.
        if self.cx.shape.is_static() {
            sum.min(replicas)
        } else {
            sum
        }
    }

    /// The best clusters of the pool, no more than allowed, that span enough groups.
    fn select_clusters(&self, mut pool: Vec<Candidate>) -> Result<Vec<Candidate>, Unmet> {
        let most = self.most_clusters();
        if pool.len() <= most {
            return Ok(pool);
        }
        pool.sort_by_cached_key(|it| self.rank(it));
        if !self.meets_minimums(&pool[..most]) {
            self.bring_groups_forward(&mut pool);
        }
        let (chosen, others) = pool.split_at_mut(most);
        if !self.meets_minimums(chosen) {
            return Err(Unmet::Spread(format!(
                "the spread constraints allow {most} clusters, which cannot span the groups that they ask for"
            )));
        }
        self.trade_for_room(chosen, others);
        pool.truncate(most);
        Ok(pool)
    }

    /// Moves to the front the best clusters that between them span enough groups.
    fn bring_groups_forward(&self, ranked: &mut [Candidate]) {
        for front in 0..ranked.len() {
            let (chosen, others) = ranked.split_at_mut(front);
            let short: Vec<_> = (self.groupings.iter())
                .filter(|it| !it.is_by_cluster && it.count(chosen) < it.min)
                .map(|grouping| (grouping, grouping.tally(chosen)))
                .collect();
            let gain = |it: &Candidate| {
                let unspanned = short.iter().filter(|(by, tally)| tally[by.of(it)] == 0);
                unspanned.count()
            };
            match (0..others.len()).min_by_key(|at| Reverse(gain(&others[*at]))) {
                Some(best) if !short.is_empty() => others[..=best].rotate_right(1),
                _ => return,
            }
        }
    }

    /// While the chosen lack room, trades them, worst first, for the roomiest of the others.
    fn trade_for_room(&self, chosen: &mut [Candidate], others: &mut [Candidate]) {
        for at in (0..chosen.len()).rev() {
            if self.has_room(chosen) {
                return;
            }
            let old = chosen[at];
            if self.tie(&old) == Tie::Frozen {
                continue;
            }
            others.sort_by_key(|it| Reverse(self.capacity(it)));
            let is_roomier = |it: &&mut Candidate| self.capacity(it) > self.capacity(&old);
            for other in others.iter_mut().take_while(is_roomier) {
                chosen[at] = *other;
                if self.meets_minimums(chosen) {
                    *other = old;
                    break;
                }
                chosen[at] = old;
            }
        }
    }
}

/// The orders in which groups are tried, until one gives enough: those in use first, those with the
/// most room first, those with the most clusters first.
#[derive(Clone, Copy)]
enum Order {
    InUse,
    Room,
    Size,
}
