//! The real planners, caches and queue, run against the model of the API server under faults.
//!
//! A history mixes a user's actions with faults, and its seeds choose the order of everything
//! else: which watch event arrives, which key is planned, which request lands. Safety is checked
//! at every write, and convergence once the faults have stopped. Start at `run`.

mod checks;
mod fleet;
mod history;
mod kubernetes;
mod manifests;
mod network;
mod objects;
#[cfg(test)]
mod prediction;
mod processes;
mod run;
mod sabotage;
mod search;
mod setup;
mod tampering;
#[cfg(test)]
mod tests;
mod user;
mod world;

pub use search::{Counterexample, search};
