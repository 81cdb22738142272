//! The fleet and the application with which a history begins.

use proptest::bool::weighted;
use proptest::prelude::*;
use proptest::sample::select;

pub(crate) const CLUSTERS: [&str; 3] = ["a", "b", "c"];

/// One weight for each cluster. 0 leaves the cluster out, and all 0 is a typo that nothing fits.
pub(crate) type Weights = [u8; 3];

/// Most of it is about one workload, `web`, which users edit and move.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Setup {
    pub(crate) workload: Workload,
    pub(crate) weights: Weights,
    pub(crate) claims: Claims,
    pub(crate) has_dependency: bool,
    /// It has one replica at most, which must not run twice.
    pub(crate) is_single: bool,
    /// Its old copy stops before a new one starts.
    pub(crate) breaks_first: bool,
    /// The policy has `flotilla.move`. Otherwise the order follows from the template.
    pub(crate) asks_for_moves: bool,
    pub(crate) adopts: bool,
    pub(crate) fails_over: bool,
    pub(crate) stages: Option<Stages>,
    pub(crate) has_a_broad_policy: bool,
    /// More Deployments share a cluster with it, and are enough to trip the brake.
    pub(crate) has_neighbours: bool,
    pub(crate) has_a_job: bool,
    /// This cluster is in Pull mode.
    pub(crate) pull: Option<usize>,
    /// Each role runs in a process of its own, with its own caches.
    pub(crate) is_split: bool,
    /// The history ends with a restore of the hub. Also runs the controllers that only report.
    pub(crate) is_restored: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Workload {
    #[default]
    Deployment,
    StatefulSet,
    /// A custom resource that only Lua scripts can read.
    Scripted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Claims {
    #[default]
    None,
    /// One for each replica, as are the next two: a StatefulSet's retention policies.
    Retained,
    DeletedWhenScaled,
    DeletedWithThePod,
    /// One claim that the copy owns, as an operator's object does, and no manifest tells of.
    Owned,
}

/// Cluster `a` is the canary, and `b` and `c` follow one at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stages {
    pub(crate) soak_seconds: u8,
    pub(crate) is_manual: bool,
    pub(crate) rolls_back: bool,
}

impl Setup {
    pub(crate) fn any() -> impl Strategy<Value = Self> {
        prop_oneof![
            14 => Self::with_hazards(),
            3 => Self::with_stages(),
            2 => Self::with_neighbours(),
            1 => Self::with_a_restore(),
        ]
    }

    /// A Deployment alone.
    pub(crate) fn plain() -> impl Strategy<Value = Self> {
        let rarely = || weighted(0.15);
        let pull = proptest::option::weighted(0.25, 0..CLUSTERS.len());
        let weights = weights().prop_filter("it fits somewhere", |it| *it != [0; 3]);
        (weights, pull, [rarely(), rarely(), rarely(), rarely()]).prop_map(
            |(weights, pull, [has_dependency, adopts, breaks_first, is_split])| Self {
                weights,
                pull,
                has_dependency,
                adopts,
                breaks_first,
                is_split,
                ..Self::default()
            },
        )
    }

    /// With something to harm: data, or a replica that must not run twice.
    pub(crate) fn with_hazards() -> impl Strategy<Value = Self> {
        use Claims::{DeletedWhenScaled, DeletedWithThePod, Owned, Retained};
        use Workload::{Deployment, Scripted, StatefulSet};
        let kinds = prop_oneof![
            4 => Just((Deployment, Claims::None)),
            3 => (Just(StatefulSet), select(&[Retained, DeletedWhenScaled, DeletedWithThePod])),
            1 => select(&[(Deployment, Owned), (Scripted, Owned), (Scripted, Claims::None)]),
        ];
        let flags = std::array::from_fn::<_, 4, _>(|_| weighted(0.25));
        (Self::plain(), kinds, flags).prop_map(|(plain, (workload, claims), flags)| {
            let [is_single, asks_for_moves, has_a_broad_policy, fails_over] = flags;
            let breaks_first = plain.breaks_first || is_single;
            Self {
                workload,
                claims,
                is_single,
                // A script cannot say that its kind must stop first, so the policy does.
                asks_for_moves: asks_for_moves || (workload == Scripted && breaks_first),
                breaks_first: breaks_first || (workload == StatefulSet && !asks_for_moves),
                fails_over,
                has_a_broad_policy,
                has_dependency: plain.has_dependency || has_a_broad_policy,
                ..plain
            }
        })
    }

    pub(crate) fn with_stages() -> impl Strategy<Value = Self> {
        (Self::plain(), select(&[0, 20]), any::<[bool; 4]>()).prop_map(
            |(plain, soak_seconds, [is_manual, rolls_back, is_even, has_dependency])| Self {
                stages: Some(Stages {
                    soak_seconds,
                    is_manual,
                    rolls_back,
                }),
                weights: if is_even { [1; 3] } else { plain.weights },
                has_dependency,
                ..plain
            },
        )
    }

    pub(crate) fn with_neighbours() -> impl Strategy<Value = Self> {
        (Self::plain(), any::<bool>()).prop_map(|(plain, has_neighbours)| Self {
            has_neighbours,
            has_a_job: !has_neighbours,
            ..plain
        })
    }

    pub(crate) fn with_a_restore() -> impl Strategy<Value = Self> {
        Self::plain().prop_map(|plain| Self {
            is_restored: true,
            ..plain
        })
    }
}

pub(crate) fn weights() -> impl Strategy<Value = Weights> {
    [0..3u8, 0..3u8, 0..3u8]
}
