//! What a kind means: replicas, health, status, dependencies and pruning.
//!
//! For each operation a Lua script wins over the built-in rule, and a custom kind with neither is
//! read by the conventions of its CRD. Nothing here does I/O.

mod data;
mod dependencies;
mod error;
mod health;
mod interpreter;
mod json;
mod json_path;
mod kind;
mod lua;
mod operation;
mod prune;
mod reflect;
mod replicas;
mod retain;
mod script;
mod status;

pub use data::{
    ClaimOutcome, DATA_KINDS, claim_outcome, claim_outcome_of_renumbering, expected_data,
    first_ordinal, holds_data, may_hold_data, mounts_claim, runs_pods,
};
pub use error::Error;
pub use interpreter::Interpreter;
pub use json::{Json, is_empty};
pub use json_path::json_path;
pub use kind::{completions, must_not_run_twice, runs_again_when_recreated, set_completions};
pub use operation::Operation;
pub use prune::{prune, unmark};
pub use replicas::Replicas;
pub use script::check_scripts;
pub use status::{Fleet, Member, Stages};
