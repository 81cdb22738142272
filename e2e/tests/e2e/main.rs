//! The end-to-end tests. They are one binary so that they can share fleets.
//!
//! Tests start in the order of their names. So the longest ones, which install Flotilla themselves,
//! come first, and the tests of `shared` come together, and so can share a fleet.

mod charts;
mod install;
mod manual;
mod released;
mod shared;
mod solo;
