//! A short search of each kind of history, and the proof that each check can fail.

use flotilla_model::Cascade;
use proptest::strategy::Strategy;

use crate::history::{Action, Episode, RolloutAction, histories};
use crate::sabotage::Sabotage;
use crate::search::search_among;
use crate::setup::{Claims, Setup, Stages, Workload};

fn passes<S: Strategy<Value = Setup>>(setups: fn() -> S, seeds: u64) {
    for seed in 1..=seeds {
        if let Err(found) = search_among(setups(), histories, seed, 3, Sabotage::None) {
            panic!("{found}");
        }
    }
}

#[test]
fn no_history_does_harm_and_each_converges() {
    passes(Setup::with_hazards, 24);
}

#[test]
fn every_rollout_keeps_to_its_stages_and_ends() {
    passes(Setup::with_stages, 8);
}

#[test]
fn the_brake_holds_a_mass_removal_and_a_job_runs_once() {
    passes(Setup::with_neighbours, 4);
}

#[test]
fn a_restored_hub_waits_to_be_accepted_and_then_converges() {
    passes(Setup::with_a_restore, 3);
}

/// The actions put the sabotaged rule to use, and the seeds still choose the order of events.
#[track_caller]
fn is_found(sabotage: Sabotage, setup: Setup, actions: &[Action], expected: &str) {
    let episodes = |_| {
        let actions = actions.to_vec();
        proptest::num::u16::ANY.prop_map(move |seed| {
            let episode = |action: &Action| Episode {
                action: *action,
                // What follows a deletion strikes at any point of it.
                steps: if *action == DELETE { seed % 100 } else { 600 },
                seed,
                is_lossy: false,
            };
            actions.iter().map(episode).collect()
        })
    };
    let setup = proptest::strategy::Just(setup);
    if let Err(found) = search_among(setup, episodes, 1, 1, Sabotage::None) {
        panic!("it fails without the sabotage:\n{found}");
    }
    let found = search_among(setup, episodes, 1, 60, sabotage).expect_err("it goes unnoticed");
    assert!(found.violation.contains(expected), "{found}");
}

fn in_two_clusters(change: impl FnOnce(&mut Setup)) -> Setup {
    let mut setup = Setup {
        weights: [2, 1, 0],
        ..Setup::default()
    };
    change(&mut setup);
    setup
}

const MOVE: Action = Action::Place([0, 0, 1]);
const WAIT: Action = Action::Wait { seconds: 10 };
const DELETE: Action = Action::Delete(Cascade::Background);

#[test]
fn a_lost_wake_up_a_leak_and_a_lossy_move_are_found() {
    let plain = in_two_clusters(|_| {});
    is_found(
        Sabotage::DeafToBindings,
        plain,
        &[Action::HoldBinding, Action::Recreate(Cascade::Background)],
        "stuck",
    );
    is_found(
        Sabotage::BelievedGateway,
        plain,
        &[DELETE, Action::ToggleGateway(0)],
        "leak",
    );
    is_found(
        Sabotage::FalseHealth,
        plain,
        &[MOVE, WAIT],
        "healthy replicas",
    );
}

#[test]
fn undoing_any_rule_against_harm_is_found() {
    let database = in_two_clusters(|it| {
        (it.workload, it.claims, it.breaks_first) = (Workload::StatefulSet, Claims::Retained, true);
    });
    is_found(Sabotage::HiddenClaims, database, &[MOVE], "data was");
    let broad = in_two_clusters(|it| (it.has_a_broad_policy, it.has_dependency) = (true, true));
    is_found(
        Sabotage::NoVacancy,
        broad,
        &[Action::DeletePolicy, WAIT],
        "the broad policy took",
    );
    let single = in_two_clusters(|it| (it.is_single, it.breaks_first) = (true, true));
    is_found(
        Sabotage::UnorderedEvictions,
        single,
        &[Action::ToggleTaint(0)],
        "runs twice",
    );
    let edits = [Action::AnnotateCopy(0), Action::NewImage];
    is_found(
        Sabotage::GreedyApply,
        in_two_clusters(|_| {}),
        &edits,
        "another writer",
    );
}

#[test]
fn a_missing_brake_failover_or_record_is_found() {
    let crowded = in_two_clusters(|it| it.has_neighbours = true);
    is_found(
        Sabotage::NoBrake,
        crowded,
        &[Action::ToggleClusterLabel],
        "past the brake",
    );
    let failover = in_two_clusters(|it| it.fails_over = true);
    is_found(
        Sabotage::NoFailover,
        failover,
        &[Action::ToggleDown(0)],
        "failed over",
    );
    let restored = in_two_clusters(|it| it.is_restored = true);
    is_found(
        Sabotage::NoRecord,
        restored,
        &[DELETE],
        "the restored hub wrote",
    );
    let job = in_two_clusters(|it| it.has_a_job = true);
    is_found(
        Sabotage::ForgottenJob,
        job,
        &[Action::CleanUpJob],
        "runs again",
    );
}

#[test]
fn a_revision_that_is_early_or_in_too_many_clusters_is_found() {
    let staged = in_two_clusters(|it| {
        it.weights = [1; 3];
        it.stages = Some(Stages {
            soak_seconds: 20,
            is_manual: true,
            rolls_back: false,
        });
    });
    let actions = [Action::NewImage, Action::Rollout(RolloutAction::Approve)];
    is_found(Sabotage::NoSoak, staged, &actions, "before its stage");
    is_found(Sabotage::NoLimit, staged, &actions, "maxConcurrent");
}
