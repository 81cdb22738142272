//! What a simulated run is made of.

use std::fmt;

use proptest::prelude::*;

use crate::data::Claims;
use crate::rollouts::{Deed, Staging};
use crate::server::Cascade;

pub(crate) const CLUSTERS: [&str; 3] = ["a", "b", "c"];

/// One weight for each cluster. 0 leaves the cluster out, and all 0 is a typo that nothing fits.
pub(crate) type Weights = [u8; 3];

#[derive(Clone, Debug)]
pub struct History {
    pub(crate) setup: Setup,
    pub(crate) scenes: Vec<Scene>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) weights: Weights,
    pub(crate) has_dependency: bool,
    pub(crate) adopts: bool,
    pub(crate) breaks_first: bool,
    /// Each role runs in a process of its own, with its own caches.
    pub(crate) is_split: bool,
    /// Also runs the controllers that no copy depends on, such as those of policy status.
    pub(crate) is_complete: bool,
    pub(crate) staging: Option<Staging>,
    pub(crate) hazards: Hazards,
}

/// What there is to harm.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hazards {
    pub(crate) claims: Claims,
    /// It has one replica at most, which must not run twice.
    pub(crate) is_single: bool,
    /// The policy has `flotilla.move`. Otherwise the order follows from the template.
    pub(crate) asks_for_moves: bool,
    pub(crate) has_a_broad_policy: bool,
}

/// An action, and then some steps of everything else, in an order drawn from `seed`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scene {
    pub(crate) action: Action,
    pub(crate) steps: u16,
    pub(crate) seed: u16,
    /// One request in ten, or its response, is lost.
    pub(crate) is_lossy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Wait {
        seconds: u8,
    },
    Scale(u8),
    NewImage,
    Place(Weights),
    Delete(Cascade),
    /// Deletes the template if it exists, and creates it.
    Recreate(Cascade),
    DeletePolicy,
    Suspend(bool),
    DeleteBinding,
    DeleteWork(usize),
    /// Someone else's finalizer holds the binding until the faults stop.
    HoldBinding,
    EditCopy(usize),
    DeleteCopy(usize),
    /// New pods in this cluster do not become ready, or do again.
    ToggleFull(usize),
    ToggleDown(usize),
    ToggleGateway(usize),
    /// A `NoExecute` taint.
    ToggleTaint(usize),
    Confirm(usize),
    Crash,
    Relist,
    Rollout(Deed),
}

fn weights() -> impl Strategy<Value = Weights> {
    [0..3u8, 0..3u8, 0..3u8]
}

pub(crate) fn action() -> impl Strategy<Value = Action> {
    let cascade = || prop_oneof![3 => Just(Cascade::Background), 1 => Just(Cascade::Foreground), 1 => Just(Cascade::Orphan)];
    let cluster = || 0..CLUSTERS.len();
    prop_oneof![
        3 => (1..40u8).prop_map(|seconds| Action::Wait { seconds }),
        2 => (0..7u8).prop_map(Action::Scale),
        1 => Just(Action::NewImage),
        6 => weights().prop_map(Action::Place),
        1 => cascade().prop_map(Action::Delete),
        4 => cascade().prop_map(Action::Recreate),
        1 => Just(Action::DeletePolicy),
        1 => any::<bool>().prop_map(Action::Suspend),
        1 => Just(Action::DeleteBinding),
        1 => cluster().prop_map(Action::DeleteWork),
        1 => Just(Action::HoldBinding),
        1 => prop_oneof![cluster().prop_map(Action::EditCopy), cluster().prop_map(Action::DeleteCopy)],
        1 => cluster().prop_map(Action::ToggleFull),
        1 => cluster().prop_map(Action::ToggleDown),
        2 => Just(Action::Crash),
        1 => Just(Action::Relist),
    ]
}

fn hazards() -> impl Strategy<Value = Hazards> {
    use Claims::{DeletedWhenScaled, DeletedWithThePod, Owned, Retained};
    let some = proptest::sample::select(&[Retained, DeletedWhenScaled, DeletedWithThePod, Owned]);
    let at_times = || proptest::bool::weighted(0.25);
    (
        prop_oneof![Just(Claims::None), some],
        at_times(),
        at_times(),
        at_times(),
    )
        .prop_map(
            |(claims, is_single, asks_for_moves, has_a_broad_policy)| Hazards {
                claims,
                is_single,
                asks_for_moves,
                has_a_broad_policy,
            },
        )
}

impl History {
    pub(crate) fn with_hazards() -> impl Strategy<Value = Self> {
        let cluster = || 0..CLUSTERS.len();
        let actions = prop_oneof![
            29 => action(),
            2 => cluster().prop_map(Action::ToggleGateway),
            3 => cluster().prop_map(Action::ToggleTaint),
            2 => cluster().prop_map(Action::Confirm),
            1 => Just(Action::DeletePolicy),
        ];
        (Self::among(actions), hazards()).prop_map(|(mut history, hazards)| {
            history.setup.hazards = hazards;
            history.setup.breaks_first |= hazards.is_single;
            history.setup.has_dependency |= hazards.has_a_broad_policy;
            for scene in &mut history.scenes {
                if let (Action::Scale(replicas), true) = (&mut scene.action, hazards.is_single) {
                    *replicas %= 2;
                }
            }
            history
        })
    }

    pub(crate) fn any() -> impl Strategy<Value = Self> {
        Self::among(action())
    }

    fn among(actions: impl Strategy<Value = Action>) -> impl Strategy<Value = Self> {
        let rarely = || proptest::bool::weighted(0.15);
        let weights = weights().prop_map(|weights| {
            if weights == [0; 3] {
                [1, 1, 0]
            } else {
                weights
            }
        });
        let setup = (
            weights,
            rarely(),
            rarely(),
            rarely(),
            rarely(),
            proptest::bool::weighted(0.05),
        )
            .prop_map(
                |(weights, has_dependency, adopts, breaks_first, is_split, is_complete)| Setup {
                    weights,
                    has_dependency,
                    adopts,
                    breaks_first,
                    is_split,
                    is_complete,
                    staging: None,
                    hazards: Hazards::default(),
                },
            );
        let scene = (
            actions,
            prop_oneof![0..25u16, 0..250u16],
            any::<u16>().no_shrink(),
            rarely(),
        )
            .prop_map(|(action, steps, seed, is_lossy)| Scene {
                action,
                steps,
                seed,
                is_lossy,
            });
        (setup, proptest::collection::vec(scene, 1..9))
            .prop_map(|(setup, scenes)| Self { setup, scenes })
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        self.scenes
            .iter()
            .try_for_each(|scene| writeln!(f, "  {scene:?}"))
    }
}
