//! Runs many histories, and shrinks the first that fails.

use std::fmt;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::fleet::Fleet;
use crate::history::{Episode, histories};
use crate::run::{prepare, run};
use crate::sabotage::Sabotage;
use crate::setup::Setup;
use crate::world::World;

/// The smallest failing history that was found, and what happened in it.
#[derive(Debug)]
pub struct Counterexample {
    pub(crate) violation: String,
    setup: Setup,
    episodes: Vec<Episode>,
    trace: Vec<String>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{:?}", self.trace.join("\n"), self.setup)?;
        (self.episodes.iter()).try_for_each(|episode| writeln!(f, "  {episode:?}"))?;
        f.write_str(&self.violation)
    }
}

/// Draws a fleet from `seed`, and runs so many histories in it.
pub fn search(seed: u64, count: u32) -> Result<(), Box<Counterexample>> {
    search_among(Setup::any(), histories, seed, count, Sabotage::None)
}

pub(crate) fn search_among<H: Strategy<Value = Vec<Episode>>>(
    setups: impl Strategy<Value = Setup>,
    histories: impl Fn(Setup) -> H,
    seed: u64,
    count: u32,
    sabotage: Sabotage,
) -> Result<(), Box<Counterexample>> {
    let mut runner = TestRunner::new(Config {
        cases: count,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: if sabotage == Sabotage::None { 60 } else { 0 },
        failure_persistence: None,
        ..Config::default()
    });
    let setup = setups.new_tree(&mut runner).expect("a setup").current();
    let found = |violation, episodes, trace| {
        Box::new(Counterexample {
            violation,
            setup,
            episodes,
            trace,
        })
    };
    let fleet = prepare(setup, sabotage).map_err(|it| found(it, Vec::new(), Vec::new()))?;
    let outcome = runner.run(&histories(setup), |episodes| {
        run(&mut World::new(fleet.clone()), &episodes).map_err(TestCaseError::fail)
    });
    match outcome {
        Ok(()) => Ok(()),
        Err(TestError::Abort(reason)) => unreachable!("no history is ever rejected: {reason}"),
        Err(TestError::Fail(reason, episodes)) => {
            let trace = Some(Vec::new());
            let mut world = World::new(Fleet { trace, ..fleet });
            let violation = run(&mut world, &episodes)
                .err()
                .unwrap_or(reason.to_string());
            Err(found(
                violation,
                episodes,
                world.fleet.trace.unwrap_or_default(),
            ))
        }
    }
}
