//! The real planners, caches and wake-ups, run against a model of the API server.
//!
//! A [`History`] mixes a user's actions with faults, and its seeds choose the order of everything
//! else: which watch event arrives, which key is planned, which request lands. Safety is checked
//! at every write, and liveness once the faults have stopped.

mod data;
mod history;
mod kinds;
mod liveness;
#[cfg(test)]
mod prediction;
mod process;
mod rollouts;
mod sabotage;
mod safety;
mod surroundings;
mod user;
mod world;

use std::cell::Cell;
use std::fmt;

use flotilla_preview::server;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

pub use history::History;
use world::World;

/// A fault that no controller can survive, to show that the search finds what there is to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    None,
    /// No watch tells of a binding's removal.
    DeafToBindings,
    /// Members report a copy as ready though its new pods never start.
    FalseHealth,
    /// The policy leaves out the soak that the user meant it to have.
    NoSoak,
    /// The policy lets more clusters update at once than the user meant it to.
    NoLimit,
    /// Members list no claims, so that asking them is no better than a list of kinds.
    HiddenClaims,
    /// A gateway's 404 is taken to mean that the object is gone.
    BelievedGateway,
    /// Nothing keeps the templates of a deleted policy for its successor.
    NoVacancy,
    /// The copy that an eviction makes does not wait for the evicted one.
    UnorderedEvictions,
}

/// The smallest failing history that was found, and what happened in it.
#[derive(Debug)]
pub struct Counterexample {
    /// How many histories had run when the first one failed.
    pub after: u32,
    pub violation: String,
    history: History,
    trace: Vec<String>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}", self.trace.join("\n"), self.history)?;
        write!(f, "found in history {}: {}", self.after, self.violation)
    }
}

/// Runs `histories` histories drawn from `seed`, and shrinks the first that fails.
pub fn search(seed: u64, histories: u32, sabotage: Sabotage) -> Result<(), Box<Counterexample>> {
    search_among(&History::with_hazards(), seed, histories, sabotage)
}

/// The same under a policy with stages, among histories that are mostly about rollouts.
pub fn search_rollouts(
    seed: u64,
    histories: u32,
    sabotage: Sabotage,
) -> Result<(), Box<Counterexample>> {
    search_among(&rollouts::histories(), seed, histories, sabotage)
}

fn search_among(
    all: &impl Strategy<Value = History>,
    seed: u64,
    histories: u32,
    sabotage: Sabotage,
) -> Result<(), Box<Counterexample>> {
    let config = Config {
        cases: histories,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: if sabotage == Sabotage::None { 400 } else { 0 },
        failure_persistence: None,
        ..Config::default()
    };
    let (ran, has_failed) = (Cell::new(0), Cell::new(false));
    let outcome = TestRunner::new(config).run(all, |history| {
        ran.set(ran.get() + u32::from(!has_failed.get()));
        let result = World::new(&history, sabotage, false).live(&history);
        has_failed.set(has_failed.get() || result.is_err());
        result.map_err(TestCaseError::fail)
    });
    match outcome {
        Ok(()) => Ok(()),
        Err(TestError::Abort(reason)) => unreachable!("no history is ever rejected: {reason}"),
        Err(TestError::Fail(reason, history)) => {
            let mut world = World::new(&history, sabotage, true);
            let violation = world
                .live(&history)
                .err()
                .unwrap_or_else(|| reason.to_string());
            Err(Box::new(Counterexample {
                after: ran.get(),
                violation,
                trace: world.trace.unwrap_or_default(),
                history,
            }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_history_is_safe_and_converges() {
        if let Err(counterexample) = search(1, 100, Sabotage::None) {
            panic!("{counterexample}");
        }
    }

    #[test]
    fn every_rollout_keeps_to_its_stages_and_ends() {
        if let Err(counterexample) = search_rollouts(1, 40, Sabotage::None) {
            panic!("{counterexample}");
        }
    }

    #[test]
    fn a_revision_that_is_early_or_in_too_many_clusters_is_found() {
        for (sabotage, expected) in [
            (Sabotage::NoSoak, "before its stage"),
            (Sabotage::NoLimit, "maxConcurrent"),
        ] {
            let found = search_rollouts(1, 150, sabotage).unwrap_err();
            assert!(found.violation.contains(expected), "{found}");
        }
    }

    /// Each history begins with an action that puts the rule to use, which shortens the search.
    #[test]
    fn undoing_any_rule_against_harm_is_found() {
        use history::Action::{DeletePolicy, Place, ToggleGateway, ToggleTaint};
        for (sabotage, first, expected) in [
            (Sabotage::HiddenClaims, Place([0, 0, 1]), "data was"),
            (Sabotage::BelievedGateway, ToggleGateway(0), "leak"),
            (Sabotage::NoVacancy, DeletePolicy, "the broad policy took"),
            (Sabotage::UnorderedEvictions, ToggleTaint(0), "runs twice"),
        ] {
            let histories = History::with_hazards().prop_map(|mut history| {
                history.setup.weights = [2, 1, 0];
                history.scenes[0].action = first;
                history.scenes.iter_mut().for_each(|it| it.steps = 250);
                history
            });
            let found = search_among(&histories, 1, 300, sabotage).unwrap_err();
            println!("{sabotage:?}: found in history {}", found.after);
            assert!(found.violation.contains(expected), "{found}");
        }
    }

    #[test]
    fn a_lost_wake_up_is_found() {
        let found = search(1, 150, Sabotage::DeafToBindings).unwrap_err();
        println!("{found}");
        assert!(found.violation.starts_with("stuck"), "{found}");
    }

    #[test]
    fn a_move_that_loses_replicas_is_found() {
        let found = search(1, 150, Sabotage::FalseHealth).unwrap_err();
        assert!(found.violation.contains("healthy replicas"), "{found}");
    }
}
