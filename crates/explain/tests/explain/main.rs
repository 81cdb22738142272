//! Explanations of fleets that the real planners have settled.

mod fleet;
mod objects;
mod templates;
mod verdicts;
