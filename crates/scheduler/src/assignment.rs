//! The values that a search for clusters works with: its candidates, and what comes of it.

use crate::context::{Context, Shares};
use crate::limits::Limit;

/// How much regard an attempt has for where the workload runs now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// Moves no more than it has to.
    Steady,
    /// Divides anew, and prefers first the clusters that are returned to, then the current ones.
    Failback,
    /// Divides anew, as if the workload ran nowhere.
    Fresh,
}

/// A cluster that one term may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) cluster: usize,
    /// Its current share, if it is a target.
    pub(crate) share: Option<i32>,
    /// Its share may not grow.
    pub(crate) is_frozen: bool,
    /// The workload was evicted from it, and fails back now.
    pub(crate) is_returned_to: bool,
    pub(crate) tier: usize,
    pub(crate) weight: i64,
    pub(crate) limit: Limit,
}

impl Candidate {
    pub(crate) fn held(&self) -> i64 {
        self.share.unwrap_or(0).into()
    }

    pub(crate) fn free(&self, cx: &Context) -> i64 {
        if self.is_frozen {
            0
        } else {
            cx.free(self.cluster)
        }
    }

    pub(crate) fn capacity(&self, cx: &Context) -> i64 {
        self.free(cx) + self.held()
    }

    /// The largest share that it may get. Static weights disregard room.
    pub(crate) fn ceiling(&self, cx: &Context) -> i64 {
        let room = if cx.shape.is_static() && !self.is_frozen {
            i32::MAX.into()
        } else {
            self.capacity(cx)
        };
        self.limit.cap(room)
    }

    /// As much of its minimum as it can take. Capacity is read only for a share that must grow.
    pub(crate) fn floor(&self, cx: &Context) -> i64 {
        let min = self.limit.cap(self.limit.min.into());
        if min <= self.held() {
            min
        } else {
            min.min(self.ceiling(cx))
        }
    }
}

/// The clusters that a search has found, and the share of each.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    /// The term of `clusterAffinities` that they come from.
    pub(crate) term: usize,
    pub(crate) shares: Shares,
    /// The replicas that found no place.
    pub(crate) missing: i32,
}

impl Assignment {
    /// One that takes the whole workload.
    pub(crate) fn whole(term: usize, shares: Shares) -> Self {
        Self {
            term,
            shares,
            missing: 0,
        }
    }

    pub(crate) fn share(&self, cluster: usize) -> Option<i32> {
        share_of(&self.shares, cluster)
    }
}

pub(crate) fn share_of(shares: &[(usize, i32)], cluster: usize) -> Option<i32> {
    let at = shares.binary_search_by_key(&cluster, |it| it.0).ok()?;
    Some(shares[at].1)
}

/// Why a search has found nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unmet {
    NoFit,
    NoRoom,
    /// The spread constraints cannot be met.
    Spread(String),
    Malformed(String),
}
