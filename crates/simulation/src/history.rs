//! What users and bad luck do in a history.

use flotilla_model::Cascade;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::Union;

use crate::objects::NEIGHBOURS;
use crate::setup::{CLUSTERS, Setup, Weights, weights};

/// An action, and then some steps of everything else, in an order drawn from `seed`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Episode {
    pub(crate) action: Action,
    pub(crate) steps: u16,
    pub(crate) seed: u16,
    /// One request in ten, or its response, is lost.
    pub(crate) is_lossy: bool,
}

/// A number is a cluster, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Wait {
        seconds: u8,
    },
    Scale {
        replicas: u8,
    },
    NewImage,
    /// Gives the template a label, or drops it.
    ToggleField,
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
    /// Someone in the member changes one of Flotilla's fields.
    EditCopy(usize),
    /// Someone in the member adds a field of their own.
    AnnotateCopy(usize),
    DeleteCopy(usize),
    /// New pods in this cluster do not become ready, or do again.
    ToggleFull(usize),
    ToggleDown(usize),
    /// A gateway before the member answers every request with a page of its own, or stops that.
    ToggleGateway(usize),
    /// A `NoExecute` taint.
    ToggleTaint(usize),
    /// `flotilla deletions confirm`.
    Confirm(usize),
    Crash,
    ExpireWatches,
    BackUp,
    Rollout(RolloutAction),
    /// Takes off the label by which the neighbours' policy selects cluster `a`, or puts it back.
    ToggleClusterLabel,
    EditNeighbour {
        index: usize,
    },
    /// Deletes it, or creates it.
    ToggleNeighbour {
        index: usize,
    },
    /// The member deletes the Job's copy if that has finished.
    CleanUpJob,
    RecreateJob,
}

/// What only a user with stages does. Each change is a value that was never used before, so a
/// member's objects show which changes they have had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RolloutAction {
    /// Its pods never start.
    BadImage,
    /// Deletes the template, and creates it with a bad image.
    BadSuccessor,
    NewSetting,
    NewOverride,
    Approve,
    Pause,
    Resume,
    Undo,
    /// Takes `rollout` out of the policy, or puts it back.
    ToggleStages,
    /// What a writer of the binding's status does that does not know the field.
    EraseProgress,
}

pub(crate) fn histories(setup: Setup) -> BoxedStrategy<Vec<Episode>> {
    if setup.stages.is_none() {
        return episodes(actions(setup), 250, 1..9).boxed();
    }
    let rest = episodes(rollout_actions(setup), 600, 2..9);
    let both = (rollout_openings(), rest);
    both.prop_map(|(first, rest)| [first, rest].concat())
        .boxed()
}

fn episodes(
    actions: impl Strategy<Value = Action>,
    most_steps: u16,
    count: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<Episode>> {
    let steps = prop_oneof![0..most_steps / 10, 0..most_steps];
    let is_lossy = proptest::bool::weighted(0.15);
    let episode = (actions, steps, any::<u16>().no_shrink(), is_lossy);
    let episode = episode.prop_map(|(action, steps, seed, is_lossy)| Episode {
        action,
        steps,
        seed,
        is_lossy,
    });
    proptest::collection::vec(episode, count)
}

fn actions(setup: Setup) -> impl Strategy<Value = Action> {
    use Action::*;
    let cascade = || prop_oneof![3 => Just(Cascade::Background), 1 => Just(Cascade::Foreground), 1 => Just(Cascade::Orphan)];
    let in_a_cluster = |action: fn(usize) -> Action| (0..CLUSTERS.len()).prop_map(action).boxed();
    let most_replicas = if setup.is_single { 1u8 } else { 6 };
    let when = |applies: bool, weight: u32| u32::from(applies) * weight;
    let is_unstaged = setup.stages.is_none();
    let neighbour = || 0..NEIGHBOURS;
    let mut choices = vec![
        (3, (1..40u8).prop_map(|seconds| Wait { seconds }).boxed()),
        (
            2,
            (0..=most_replicas)
                .prop_map(|replicas| Scale { replicas })
                .boxed(),
        ),
        (2, select(&[NewImage, ToggleField]).boxed()),
        (6, weights().prop_map(Place).boxed()),
        (1, cascade().prop_map(Delete).boxed()),
        (4, cascade().prop_map(Recreate).boxed()),
        (2, Just(DeletePolicy).boxed()),
        (1, any::<bool>().prop_map(Suspend).boxed()),
        (2, select(&[DeleteBinding, HoldBinding]).boxed()),
        (3, select(&[Crash, Crash, ExpireWatches]).boxed()),
        (1, in_a_cluster(DeleteWork)),
        (1, in_a_cluster(EditCopy)),
        (1, in_a_cluster(AnnotateCopy)),
        (1, in_a_cluster(DeleteCopy)),
        (1, in_a_cluster(ToggleFull)),
        (1 + when(setup.fails_over, 6), in_a_cluster(ToggleDown)),
        (when(is_unstaged, 2), in_a_cluster(ToggleGateway)),
        (when(is_unstaged, 3), in_a_cluster(ToggleTaint)),
        (when(is_unstaged, 2), in_a_cluster(Confirm)),
        (when(setup.is_restored, 8), Just(BackUp).boxed()),
        (
            when(setup.has_a_job, 12),
            select(&[CleanUpJob, CleanUpJob, RecreateJob]).boxed(),
        ),
        (
            when(setup.has_neighbours, 10),
            Just(ToggleClusterLabel).boxed(),
        ),
        (
            when(setup.has_neighbours, 3),
            neighbour()
                .prop_map(|index| EditNeighbour { index })
                .boxed(),
        ),
        (
            when(setup.has_neighbours, 3),
            neighbour()
                .prop_map(|index| ToggleNeighbour { index })
                .boxed(),
        ),
    ];
    choices.retain(|(weight, _)| *weight > 0);
    Union::new_weighted(choices)
}

fn rollout_actions(setup: Setup) -> impl Strategy<Value = Action> {
    use RolloutAction::*;
    let one_of = |actions: &'static [RolloutAction]| select(actions).prop_map(Action::Rollout);
    prop_oneof![
        5 => Just(Action::NewImage),
        6 => one_of(&[BadImage, BadImage, NewSetting, NewOverride]),
        5 => one_of(&[Approve]),
        5 => (10..70u8).prop_map(|seconds| Action::Wait { seconds }),
        5 => one_of(&[Pause, Resume, Undo, ToggleStages, BadSuccessor, EraseProgress]),
        2 => Just(Action::Crash),
        8 => actions(setup),
    ]
}

/// Beginnings that chance would seldom come upon, each played to its end.
fn rollout_openings() -> impl Strategy<Value = Vec<Episode>> {
    use RolloutAction::*;
    let [bad, successor, approve, lift, erase] =
        [BadImage, BadSuccessor, Approve, ToggleStages, EraseProgress].map(Action::Rollout);
    let deadline = Action::Wait { seconds: 60 };
    let actions = prop_oneof![
        6 => Just(vec![]),
        1 => Just(vec![successor, approve]),
        1 => Just(vec![Action::Scale { replicas: 0 }, bad, deadline]),
        1 => Just(vec![Action::Place([0, 1, 1]), bad]),
        1 => Just(vec![bad, deadline, lift]),
        1 => Just(vec![bad, deadline, deadline, erase, lift]),
    ];
    (actions, any::<u16>().no_shrink()).prop_map(|(actions, seed)| {
        let episode = |action| Episode {
            action,
            steps: 600,
            seed,
            is_lossy: false,
        };
        actions.into_iter().map(episode).collect()
    })
}
